//! A template import: what a new template version declares, and what it would create.

use super::session::{JobSession, PERSISTENT, Template};
use crate::{
    coder::{
        job_updates::JobUpdates,
        log_batch::storable,
        outcome::{JobFailure, Outcome},
    },
    coder_provider::terms::Terms,
    proto::{
        Config, Metadata, PlanComplete, PlanRequest, VariableValue, WorkspaceTransition,
        coderd::{LogSource, UpdateJobRequest, acquired_job::TemplateImport, completed_job},
    },
};

const EPHEMERAL: &str = "Detecting ephemeral resources";

pub async fn run(updates: &JobUpdates, template: Template<'_>, job: TemplateImport) -> Outcome {
    let mut session = JobSession::open(updates, &template, Config::default(), Terms::default())?;
    let outcome = import(updates, &mut session, job).await;
    session.close().await;
    outcome
}

async fn import(
    updates: &JobUpdates,
    session: &mut JobSession<'_>,
    job: TemplateImport,
) -> Outcome {
    let variable_values = declare(updates, session, job.user_variable_values).await?;
    let given = job.metadata.unwrap_or_default();
    let plan = |transition: WorkspaceTransition| PlanRequest {
        metadata: Some(Metadata {
            workspace_transition: transition.into(),
            coder_url: given.coder_url.clone(),
            workspace_owner_groups: given.workspace_owner_groups.clone(),
            ..Metadata::default()
        }),
        variable_values: variable_values.clone(),
        omit_module_files: transition == WorkspaceTransition::Stop,
        ..PlanRequest::default()
    };
    let start = plan(WorkspaceTransition::Start);
    let start = session
        .plan(start, (LogSource::ProvisionerDaemon, PERSISTENT))
        .await?;
    updates.mark(EPHEMERAL);
    let stop = plan(WorkspaceTransition::Stop);
    let stop = session
        .plan(stop, (LogSource::ProvisionerDaemon, EPHEMERAL))
        .await?;
    Ok(completed_job::Type::TemplateImport(result(start, stop)))
}

/// Tells the server the template's variables, and learns their values.
async fn declare(
    updates: &JobUpdates,
    session: &mut JobSession<'_>,
    user_variable_values: Vec<VariableValue>,
) -> Result<Vec<VariableValue>, JobFailure> {
    updates.mark("Parsing template parameters");
    let parsed = session.parse().await?;
    // The server answers with an empty text for a null default, which only no value gives.
    let optional = parsed.template_variables.iter().filter(|it| !it.required);
    let blank: Vec<_> = optional
        .filter(|it| it.default_value.is_empty())
        .map(|it| it.name.clone())
        .collect();
    let is_needed = |it: &VariableValue| !it.value.is_empty() || !blank.contains(&it.name);
    let update = updates.update(UpdateJobRequest {
        template_variables: parsed.template_variables,
        user_variable_values,
        readme: storable(&String::from_utf8_lossy(&parsed.readme)).into(),
        workspace_tags: parsed.workspace_tags,
        ..UpdateJobRequest::default()
    });
    // The server stores these only once, so a repeat after a lost reply fails the import.
    match updates.cancel.run_until_cancelled(update).await {
        Some(Ok(reply)) => Ok(reply
            .variable_values
            .into_iter()
            .filter(is_needed)
            .collect()),
        Some(Err(error)) => Err(JobFailure::new(format!(
            "cannot store the template's variables: {error}"
        ))),
        None => Err(JobFailure::canceled()),
    }
}

fn result(start: PlanComplete, stop: PlanComplete) -> completed_job::TemplateImport {
    let providers = start.external_auth_providers;
    completed_job::TemplateImport {
        start_resources: start.resources,
        stop_resources: stop.resources,
        rich_parameters: start.parameters,
        external_auth_providers_names: providers.iter().map(|it| it.id.clone()).collect(),
        external_auth_providers: providers,
        start_modules: start.modules,
        presets: start.presets,
        plan: start.plan,
        module_files: start.module_files,
        module_files_hash: Default::default(),
        has_ai_tasks: start.has_ai_tasks,
        has_external_agents: start.has_external_agents,
    }
}
