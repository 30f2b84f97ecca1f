//! A root module's outputs, as text and as JSON.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::value::RawValue;

use super::format::cell;
use crate::{proto::Output, terraform::json::compact};

#[derive(Serialize)]
pub struct Outputs<'a> {
    outputs: BTreeMap<&'a str, Shown<'a>>,
}

#[derive(Serialize)]
struct Shown<'a> {
    sensitive: bool,
    /// As the engine wrote it, since a number may have any size and a value any depth.
    value: Option<&'a RawValue>,
    /// A sensitive object's type would show its keys.
    r#type: Option<&'a RawValue>,
}

impl<'a> Outputs<'a> {
    pub fn without_secrets(all: &'a [Output]) -> Self {
        let outputs = all.iter().map(|it| shown(it, !it.sensitive)).collect();
        Self { outputs }
    }

    pub fn revealing(output: &'a Output) -> Self {
        let outputs = [shown(output, true)].into();
        Self { outputs }
    }

    pub fn to_text(&self) -> String {
        self.lines()
            .iter()
            .map(|line| format!("{line}\n"))
            .collect()
    }

    pub(super) fn lines(&self) -> Vec<String> {
        let line = |(name, output): (_, &Shown)| {
            let value = output.value.map(|value| compact(value.get()));
            cell(&format!(
                "{name} = {}",
                value.as_deref().unwrap_or("(sensitive)")
            ))
        };
        self.outputs.iter().map(line).collect()
    }
}

/// One line of JSON.
pub fn output_value(output: &Output) -> String {
    cell(&compact(&output.value_json))
}

/// JSON text to print as it is. `None` for an empty one.
pub(super) fn raw(json: &str) -> Option<&RawValue> {
    serde_json::from_str(json).ok()
}

fn shown(output: &Output, is_revealed: bool) -> (&str, Shown<'_>) {
    let shown = Shown {
        sensitive: output.sensitive,
        value: raw(&output.value_json).filter(|_| is_revealed),
        r#type: raw(&output.type_json).filter(|_| is_revealed),
    };
    (&output.name, shown)
}
