//! Tells the client which resources a plan replaces, and why.

use crate::{
    proto::{Log, LogLevel, ResourceReplacement},
    secret::printable,
    terraform::plan::{Plan, Replacement, Shown},
};

/// A longer value is left out whole. Cutting it could hide a secret's end from the masker.
const LONGEST_VALUE: usize = 16 * 1024;

pub fn all(plan: &Plan) -> Vec<ResourceReplacement> {
    of_infrastructure(plan)
        .filter(|replacement| !replacement.causes.is_empty())
        .map(|replacement| ResourceReplacement {
            resource: replacement.address.clone(),
            paths: replacement.causes.iter().map(|c| c.path.clone()).collect(),
        })
        .collect()
}

/// Whether the plan destroys and recreates anything but Coder's own resources.
pub fn replaces_anything(plan: &Plan) -> bool {
    of_infrastructure(plan).any(|replacement| replacement.recreates)
}

/// A warning that lists what is destroyed and recreated, or nothing.
pub fn replacement_logs(plan: &Plan) -> Vec<Log> {
    let mut lines = Vec::new();
    for replacement in of_infrastructure(plan).filter(|it| it.recreates) {
        lines.push(format!("  {}", replacement.address));
        let mut causes: Vec<_> = replacement.causes.iter().collect();
        causes.sort_by_key(|cause| &cause.path);
        if causes.is_empty() {
            lines.push("    the engine names no attribute as the reason".to_owned());
        }
        for cause in causes {
            let (before, after) = (describe(&cause.before), describe(&cause.after));
            lines.push(format!("    {}: {before} -> {after}", cause.path));
        }
    }
    if !lines.is_empty() {
        lines.insert(0, "These resources will be replaced:".to_owned());
    }
    let warning = |line: &String| Log::new(LogLevel::Warn, printable(line));
    lines.iter().map(warning).collect()
}

/// Coder's own resources are replaced in most builds, and nothing is lost with them.
fn of_infrastructure(plan: &Plan) -> impl Iterator<Item = &Replacement> {
    let all = plan.replacements.iter();
    all.filter(|replacement| !replacement.type_name.starts_with("coder_"))
}

fn describe(value: &Shown) -> String {
    match value {
        Shown::Json(json) | Shown::Partial(json) if json.len() > LONGEST_VALUE => {
            format!("(a value of {} bytes)", json.len())
        }
        Shown::Json(json) => json.clone(),
        Shown::Partial(json) => format!("{json} (the rest known after apply)"),
        Shown::Unknown => "(known after apply)".to_owned(),
        Shown::Sensitive => "(sensitive value)".to_owned(),
    }
}
