//! Says what a plan changes: as a list, as a diff, as JSON without secrets, and in the log.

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
            details::{ByAddress, Details},
            redact,
        },
        values::FormatError,
    },
};

/// Fills the lists of changes from the plan's JSON, and if the client wants it, the description.
pub async fn fill(
    step: Step<'_>,
    ready: &Initialized,
    complete: &mut PlanComplete,
    is_wanted: bool,
) -> Result<(), BuildError> {
    let json = &complete.plan;
    let changes = blocking(|| Changes::parse(json))?;
    let mut masker = step.reporter().masker();
    let mut details = Details::default();
    if is_wanted {
        let shown = step.show("plan", ready, &[&step.plan_file()]).await?;
        details = blocking(|| {
            complete.redacted_plan = redact::redact(json, &mut masker)?.into();
            complete.rendered = masker.mask(&String::from_utf8_lossy(&shown)).into_owned();
            Details::parse(json)
        })?;
    }
    blocking(|| {
        complete.changes = list(changes.resources, &details.resources, &masker)?;
        complete.drift = list(changes.drift, &details.drift, &masker)?;
        complete.output_changes = list(changes.outputs, &details.outputs, &masker)?;
        Ok(())
    })
}

fn list(
    changes: Vec<Change>,
    details: &ByAddress,
    masker: &Masker,
) -> Result<Vec<proto::Change>, FormatError> {
    let describe = |change: Change| {
        let previous_address = change.previous_address.unwrap_or_default();
        Ok(proto::Change {
            address: redact::masked_address(&change.address, masker),
            action: change.action.name().into(),
            previous_address: redact::masked_address(&previous_address, masker),
            import_id: masker.mask(&change.import_id.unwrap_or_default()).into(),
            reason: change.reason.unwrap_or_default(),
            attributes: match details.get(&(change.address, change.deposed)) {
                Some(detail) => attributes::of(&Json::read(detail)?, masker),
                None => Vec::new(),
            },
        })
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
