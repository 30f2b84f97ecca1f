//! Says what a plan changes: as a list, as a diff, as JSON without secrets, and in the log.

use std::collections::HashMap;

use super::{error::BuildError, initialized::Initialized, step::Step};
use crate::{
    coder_provider::resources,
    proto::{self, Log, LogLevel, PlanComplete, Stage},
    secret::Masker,
    task::blocking,
    terraform::{
        json::Json,
        plan::{
            Plan, attributes,
            changes::{Change, Changes},
            redact,
        },
        values,
    },
};

/// Fills the lists of changes from the plan's JSON, and if the client wants it, the description.
pub async fn fill(
    step: Step<'_>,
    ready: &Initialized,
    complete: &mut PlanComplete,
    is_wanted: bool,
) -> Result<(), BuildError> {
    let changes = blocking(|| Changes::parse(&complete.plan))?;
    let mut masker = step.reporter().masker();
    let mut whole = Json::Null;
    if is_wanted {
        let shown = step.show("plan", ready, &[&step.plan_file()]).await?;
        whole = blocking(|| values::from_json("plan", &complete.plan).map(Json::read))?;
        blocking(|| {
            let mut redacted = whole.clone();
            redact::redact(&mut redacted, &mut masker);
            complete.redacted_plan = redacted.to_string().into();
            complete.rendered = masker.mask(&String::from_utf8_lossy(&shown)).into_owned();
        });
    }
    blocking(|| {
        let details = |section| of_resources(whole.get(section));
        complete.changes = list(changes.resources, details("resource_changes"), &masker);
        complete.drift = list(changes.drift, details("resource_drift"), &masker);
        let outputs = whole.get("output_changes").children().into_iter();
        let outputs = outputs.map(|(name, change)| ((format!("output.{name}"), None), change));
        complete.output_changes = list(changes.outputs, outputs.collect(), &masker);
    });
    Ok(())
}

/// Each change in full, by its address and the key of a deposed object.
type Details<'a> = HashMap<(String, Option<String>), &'a Json>;

fn of_resources(resources: &Json) -> Details<'_> {
    let text = |resource: &Json, name| resource.get(name).text().map(String::from);
    let detail = |(_, it)| {
        Some((
            (text(it, "address")?, text(it, "deposed")),
            Json::get(it, "change"),
        ))
    };
    resources
        .children()
        .into_iter()
        .filter_map(detail)
        .collect()
}

fn list(changes: Vec<Change>, details: Details, masker: &Masker) -> Vec<proto::Change> {
    let describe = |change: Change| proto::Change {
        address: redact::masked_address(&change.address, masker),
        action: change.action.name().into(),
        previous_address: redact::masked_address(
            &change.previous_address.unwrap_or_default(),
            masker,
        ),
        import_id: masker.mask(&change.import_id.unwrap_or_default()).into(),
        reason: change.reason.unwrap_or_default(),
        attributes: details
            .get(&(change.address, change.deposed))
            .map(|it| attributes::of(it, masker))
            .unwrap_or_default(),
    };
    changes.into_iter().map(describe).collect()
}

/// Says what the plan replaces. For a claim that defeats the prebuild, so the whole plan is shown.
pub async fn log_replacements(step: Step<'_>, ready: &Initialized, plan: &Plan, claims: bool) {
    let mut logs = Vec::new();
    if !claims {
        logs = resources::replacement_logs(plan);
    } else if resources::replaces_anything(plan) {
        let shown = step.show("plan", ready, &[&step.plan_file()]).await;
        let shown =
            shown.unwrap_or_else(|failure| format!("Cannot show the plan: {failure}").into());
        logs.extend(
            String::from_utf8_lossy(&shown)
                .lines()
                .filter(|line| !line.trim().is_empty())
                .map(|line| {
                    Log::new(
                        if line.contains("# forces replacement") {
                            LogLevel::Warn
                        } else {
                            LogLevel::Info
                        },
                        line,
                    )
                }),
        );
    }
    for log in logs {
        step.reporter().log(Log {
            stage: Stage::Plan.into(),
            ..log
        });
    }
}
