//! What a Coder server adds to a workspace build: its scripts, and a limit on the state.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::env::Scripts;
use crate::terraform::{plan::Plan, values::Instance};

/// The default adds nothing.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Terms {
    pub scripts: Scripts,
    /// The most bytes of state that can be reported.
    pub largest_state: Option<usize>,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "nothing was applied, as the state would have {least} bytes or more and Coder accepts at most \
     {most}; keep large values out of resources and outputs, or use a remote backend"
)]
pub struct StateTooLarge {
    least: usize,
    most: usize,
}

impl Terms {
    /// Refuses a plan whose known values alone are more than can be reported.
    pub fn check_size(&self, plan: &Plan, show_json: &[u8]) -> Result<(), StateTooLarge> {
        // The plan's JSON has each of those values at least as often as the state will.
        let Some(most) = self.largest_state.filter(|&most| show_json.len() > most) else {
            return Ok(());
        };
        let instances: usize = plan.instances.as_slice().iter().map(known_bytes).sum();
        match instances + output_bytes(show_json).unwrap_or(0) {
            least if least > most => Err(StateTooLarge { least, most }),
            _ => Ok(()),
        }
    }
}

fn known_bytes(instance: &Instance) -> usize {
    let values = instance.values.as_deref().map_or("", RawValue::get);
    if instance.type_name != "terraform_data" {
        return values.len();
    }
    // Its `output` is planned as unknown, but becomes a copy of its `input`.
    let members: HashMap<String, &RawValue> = serde_json::from_str(values).unwrap_or_default();
    match (members.get("input"), members.get("output")) {
        (Some(input), None) => values.len() + input.get().len(),
        _ => values.len(),
    }
}

fn output_bytes(show_json: &[u8]) -> Option<usize> {
    #[derive(Deserialize)]
    struct Document<'a> {
        #[serde(borrow)]
        planned_values: Values<'a>,
    }
    #[derive(Deserialize)]
    struct Values<'a> {
        #[serde(borrow)]
        outputs: &'a RawValue,
    }
    let document: Document = serde_json::from_slice(show_json).ok()?;
    Some(document.planned_values.outputs.get().len())
}
