//! Each change of a plan in full, as the text that the engine wrote.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::terraform::{
    json::texts,
    values::{self, FormatError},
};

/// By address, and the key of a deposed object.
pub type ByAddress<'a> = HashMap<(String, Option<String>), &'a RawValue>;

#[derive(Default)]
pub struct Details<'a> {
    pub resources: ByAddress<'a>,
    pub drift: ByAddress<'a>,
    pub outputs: ByAddress<'a>,
}

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    resource_changes: Option<Vec<Resource<'a>>>,
    resource_drift: Option<Vec<Resource<'a>>>,
    output_changes: Option<HashMap<String, &'a RawValue>>,
}

#[derive(Deserialize)]
struct Resource<'a> {
    address: String,
    deposed: Option<String>,
    #[serde(borrow)]
    change: &'a RawValue,
}

#[derive(Deserialize)]
struct Outcome<'a> {
    actions: Vec<String>,
    #[serde(borrow)]
    after: Option<&'a RawValue>,
}

impl<'a> Details<'a> {
    pub fn parse(show_json: &'a [u8]) -> Result<Self, FormatError> {
        let document: Document = values::from_json("plan", show_json)?;
        let by_address = |resources: Option<Vec<Resource<'a>>>| {
            let all = resources.into_iter().flatten();
            all.map(|it| ((it.address, it.deposed), it.change))
                .collect()
        };
        let outputs = document.output_changes.into_iter().flatten();
        Ok(Self {
            resources: by_address(document.resource_changes),
            drift: by_address(document.resource_drift),
            outputs: outputs
                .map(|(name, change)| ((format!("output.{name}"), None), change))
                .collect(),
        })
    }

    /// Whether a resource that the plan changes is to have this text among its values.
    pub fn mention(&self, text: &str) -> Result<bool, FormatError> {
        for change in self.resources.values() {
            let Outcome { actions, after } = values::from_json("plan", change.get().as_bytes())?;
            let mut values = after.into_iter().flat_map(texts);
            if actions != ["no-op"] && values.any(|value| value.contains(text)) {
                return Ok(true);
            }
        }
        Ok(false)
    }
}
