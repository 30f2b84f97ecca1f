//! The root module's outputs, read from a raw state or from `show -json`.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    json::Json,
    values::{FormatError, from_json},
};
use crate::proto::Output;

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow)]
    outputs: Option<BTreeMap<String, &'a RawValue>>,
    /// `show` has them one level down.
    values: Option<Box<Document<'a>>>,
}

/// By name. An empty state has none.
pub fn read(state: &[u8]) -> Result<Vec<Output>, FormatError> {
    if state.is_empty() {
        return Ok(Vec::new());
    }
    let Document { outputs, values } = from_json("state", state)?;
    let outputs = outputs.or_else(|| values?.outputs).unwrap_or_default();
    let output = |(name, raw)| {
        let stored = Json::read(raw);
        Output {
            name,
            value_json: stored.get("value").to_string(),
            type_json: stored.get("type").to_string(),
            sensitive: stored.get("sensitive").is_true(),
        }
    };
    Ok(outputs.into_iter().map(output).collect())
}
