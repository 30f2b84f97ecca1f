//! A plan's changes as text: a line for each, and their counts.

use super::format::{DIM, GREEN, RED, YELLOW, cell};
use crate::terraform::plan::changes::{Action, Change, Changes};

/// What is counted, in order, with the word for it once it is done.
const COUNTED: [(Action, &str); 7] = [
    (Action::Import, "imported"),
    (Action::Move, "moved"),
    (Action::Create, "created"),
    (Action::Update, "updated"),
    (Action::Replace, "replaced"),
    (Action::Delete, "deleted"),
    (Action::Forget, "forgotten"),
];

pub fn line(change: &Change) -> String {
    let (style, sign) = match change.action {
        Action::Create => (GREEN, "+"),
        Action::Delete => (RED, "-"),
        Action::Replace => (RED, "±"),
        _ => (YELLOW, "~"),
    };
    let mut detail = change.action.name().to_owned();
    if let Some(previous) = &change.previous_address {
        detail += &format!(", was {previous}");
    }
    if let Some(id) = change.import_id.as_ref().filter(|id| !id.is_empty()) {
        detail += &format!(", from id {id}");
    }
    let (address, detail) = (cell(&change.address), cell(&detail));
    format!("{style}{sign}{style:#} {address} {DIM}{detail}{DIM:#}")
}

/// Such as "1 to import, 2 to create. 1 output to change".
pub fn counts(changes: &Changes, done: bool) -> String {
    let resources = COUNTED.iter().filter_map(|&(action, past)| {
        let includes = |change: &&Change| match action {
            Action::Import => change.import_id.is_some(),
            Action::Move => change.previous_address.is_some(),
            _ => change.action == action,
        };
        match changes.resources.iter().filter(includes).count() {
            0 => None,
            count if done => Some(format!("{count} {past}")),
            count => Some(format!("{count} to {}", action.name())),
        }
    });
    let resources = Vec::from_iter(resources).join(", ");
    let change = if done { "changed" } else { "to change" };
    let outputs = match changes.outputs.len() {
        0 if resources.is_empty() => return "no changes".to_owned(),
        0 => return resources,
        1 => format!("1 output {change}"),
        count => format!("{count} outputs {change}"),
    };
    if resources.is_empty() {
        outputs
    } else {
        format!("{resources}. {outputs}")
    }
}
