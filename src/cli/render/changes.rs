//! A plan's changes as text: a line for each, and their counts.

use super::format::{DIM, GREEN, RED, YELLOW, cell};
use crate::proto::{Change, PlanComplete};

/// The actions that are counted, in order, each with the word for it once it is done.
const COUNTED: [(&str, &str); 7] = [
    ("import", "imported"),
    ("move", "moved"),
    ("create", "created"),
    ("update", "updated"),
    ("replace", "replaced"),
    ("delete", "deleted"),
    ("forget", "forgotten"),
];

pub fn line(change: &Change) -> String {
    let (style, sign) = match change.action.as_str() {
        "create" => (GREEN, "+"),
        "delete" => (RED, "-"),
        "replace" => (RED, "±"),
        _ => (YELLOW, "~"),
    };
    let mut detail = change.action.clone();
    if !change.previous_address.is_empty() {
        detail += &format!(", was {}", change.previous_address);
    }
    if !change.import_id.is_empty() {
        detail += &format!(", from id {}", change.import_id);
    }
    let (address, detail) = (cell(&change.address), cell(&detail));
    format!("{style}{sign}{style:#} {address} {DIM}{detail}{DIM:#}")
}

/// Such as "1 to import, 2 to create. 1 output to change".
pub fn counts(plan: &PlanComplete, done: bool) -> String {
    let resources = COUNTED.iter().filter_map(|&(action, past)| {
        match plan
            .changes
            .iter()
            .filter(|it| includes(it, action))
            .count()
        {
            0 => None,
            count if done => Some(format!("{count} {past}")),
            count => Some(format!("{count} to {action}")),
        }
    });
    let resources = Vec::from_iter(resources).join(", ");
    let change = if done { "changed" } else { "to change" };
    let outputs = match plan.output_changes.len() {
        0 if !resources.is_empty() => return resources,
        // As in a plan that only refreshes.
        0 if plan.has_changes && !plan.drift.is_empty() => {
            return format!("only the state {change}");
        }
        0 => return "no changes".to_owned(),
        1 => format!("1 output {change}"),
        count => format!("{count} outputs {change}"),
    };
    if resources.is_empty() {
        outputs
    } else {
        format!("{resources}. {outputs}")
    }
}

/// What is imported or moved may have another action too.
fn includes(change: &Change, action: &str) -> bool {
    change.action == action
        || (action == "import" && !change.import_id.is_empty())
        || (action == "move" && !change.previous_address.is_empty())
}
