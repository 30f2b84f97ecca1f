//! Where the daemon must do as the plain engine does, and the parity corpus cannot express it.

mod init;
mod parse;
mod repository;
mod secrets;
mod variables;

use serde_json::Value;

use crate::support::*;

/// The value of the output `o`.
fn output(built: &Built) -> Value {
    let state: Value = serde_json::from_slice(&built.apply.state).unwrap();
    state["outputs"]["o"]["value"].clone()
}

fn with_values(values: &[(&str, &str)]) -> PlanRequest {
    PlanRequest {
        variable_values: values
            .iter()
            .map(|(name, value)| variable(name, value))
            .collect(),
        ..start("w")
    }
}

fn file(name: &str, content: impl Into<Vec<u8>>) -> VariableFile {
    VariableFile {
        name: name.into(),
        content: Some(content.into().into()),
    }
}
