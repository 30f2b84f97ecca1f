//! A dry run: what a workspace with given parameters would consist of.

use uuid::Uuid;

use super::session::{JobSession, PERSISTENT, Template};
use crate::{
    coder::{job_updates::JobUpdates, outcome::Outcome},
    coder_provider::terms::Terms,
    proto::{
        Config, Metadata, PlanRequest, WorkspaceTransition,
        coderd::{LogSource, acquired_job::TemplateDryRun, completed_job},
    },
};

pub async fn run(
    updates: &JobUpdates,
    template: Template<'_>,
    job: TemplateDryRun,
    user_name: String,
) -> Outcome {
    let plan = PlanRequest {
        metadata: Some(pretend(job.metadata.unwrap_or_default(), user_name)),
        rich_parameter_values: job.rich_parameter_values,
        variable_values: job.variable_values,
        omit_module_files: true,
        ..PlanRequest::default()
    };
    let mut session = JobSession::open(updates, &template, Config::default(), Terms::default())?;
    let planned = session
        .plan(plan, (LogSource::Provisioner, PERSISTENT))
        .await;
    session.close().await;
    planned.map(|planned| {
        completed_job::Type::TemplateDryRun(completed_job::TemplateDryRun {
            resources: planned.resources,
            modules: planned.modules,
        })
    })
}

/// Makes up the workspace that does not exist yet.
fn pretend(mut metadata: Metadata, user_name: String) -> Metadata {
    metadata.set_workspace_transition(WorkspaceTransition::Start);
    metadata.workspace_owner = user_name;
    for (field, stand_in) in [
        (&mut metadata.workspace_owner, "dryrunner".to_owned()),
        (&mut metadata.workspace_name, "dryrun".to_owned()),
        (&mut metadata.coder_url, "http://localhost:3000".to_owned()),
        (&mut metadata.workspace_id, Uuid::new_v4().to_string()),
        (&mut metadata.workspace_owner_id, Uuid::new_v4().to_string()),
    ] {
        if field.is_empty() {
            *field = stand_in;
        }
    }
    metadata
}
