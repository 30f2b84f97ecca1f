//! The root module's outputs, read from a raw state or from `show -json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    json::compact,
    values::{FormatError, from_json},
};
use crate::proto::Output;

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    outputs: Option<BTreeMap<String, Stored<'a>>>,
    /// `show` has them one level down.
    values: Option<Box<Document<'a>>>,
}

#[derive(Deserialize)]
struct Stored<'a> {
    #[serde(borrow)]
    value: Option<&'a RawValue>,
    r#type: Option<&'a RawValue>,
    sensitive: Option<bool>,
}

/// By name. An empty state has none.
pub fn read(state: &[u8]) -> Result<Vec<Output>, FormatError> {
    if state.is_empty() {
        return Ok(Vec::new());
    }
    let Document { outputs, values } = from_json("state", state)?;
    let outputs = outputs.or_else(|| values?.outputs).unwrap_or_default();
    let output = |(name, stored): (_, Stored)| Output {
        name,
        value_json: compact(stored.value.unwrap_or(RawValue::NULL).get()),
        type_json: compact(stored.r#type.unwrap_or(RawValue::NULL).get()),
        sensitive: stored.sensitive.unwrap_or_default(),
    };
    Ok(outputs.into_iter().map(output).collect())
}
