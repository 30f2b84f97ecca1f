//! Runs, as a table, as text and as JSON.

use serde_json::Value;

use super::{
    format::{age, cell, rfc3339, workspace},
    json::{error_kind, members},
    table::Table,
};
use crate::proto::runs::Run;

pub fn run_table(runs: &[Run]) -> String {
    let mut table = Table::new(["ID", "WORKSPACE", "AGE", "STATUS", "PHASE", "ERROR"]);
    for run in runs {
        table.row([
            run.id.clone(),
            workspace("", &run.workspace_name, &run.workspace_id),
            age(run.created),
            run.status.clone(),
            match &*run.owner {
                "" => run.phase.clone(),
                owner => format!("{} (on {owner})", run.phase).trim_start().into(),
            },
            run.error.chars().take(80).collect(),
        ]);
    }
    table.to_string()
}

pub fn run_text(run: &Run) -> String {
    let fields = [
        ("Run", run.id.clone()),
        ("Status", run.status.clone()),
        ("Phase", run.phase.clone()),
        (
            "Workspace",
            workspace("", &run.workspace_name, &run.workspace_id),
        ),
        ("Build", run.build_id.clone()),
        ("Session", run.session_id.clone()),
        ("Replica", run.owner.clone()),
        ("Created", rfc3339(run.created).unwrap_or_default()),
        ("Ended", rfc3339(run.ended).unwrap_or_default()),
        ("Responses", run.last_sequence.to_string()),
        ("Error", run.error.clone()),
    ];
    let known = fields.iter().filter(|(_, value)| !value.is_empty());
    String::from_iter(known.map(|(name, value)| format!("{name:<10} {}\n", cell(value))))
}

pub fn run_json(run: &Run) -> Value {
    members!(run: id, session_id, workspace_id, workspace_name, build_id, status, phase, last_sequence, requests, error, state_sha256;
        "error_kind": error_kind(run.error_kind()),
        "transition": (!run.workspace_id.is_empty()).then(|| run.transition().as_str_name().to_lowercase()),
        "owner": Some(&run.owner).filter(|owner| !owner.is_empty()),
        "created": rfc3339(run.created),
        "ended": rfc3339(run.ended),
    )
}
