//! A workspace build: plan, quota, apply.

use std::{fmt::Display, pin::pin};

use bytes::Bytes;

use super::{
    Outcome,
    session::{Steps, Template},
};
use crate::{
    coder::{job_updates::Reporter, outcome::Failure, pending_jobs::Progress},
    proto::{
        ApplyComplete, ApplyRequest, Config, LogLevel, Metadata, PlanRequest, WorkspaceTransition,
        coderd::{CommitQuotaRequest, LogSource, acquired_job, completed_job},
    },
    session::Sessions,
};

/// The result as far as the plan tells it.
type Planned = completed_job::WorkspaceBuild;

pub async fn run(
    reporter: &Reporter<'_>,
    template: Template<'_>,
    job: acquired_job::WorkspaceBuild,
) -> Outcome {
    let metadata = job.metadata.unwrap_or_default();
    let config = Config {
        state: job.state,
        provisioner_log_level: job.log_level,
        module_files: modules(reporter, &metadata.template_version_modules_file).await?,
        ..Config::default()
    };
    let plan = PlanRequest {
        metadata: Some(metadata.clone()),
        rich_parameter_values: job.rich_parameter_values,
        previous_parameter_values: job.previous_parameter_values,
        variable_values: job.variable_values,
        external_auth_providers: job.external_auth_providers,
        omit_module_files: true,
    };
    let mut steps = Steps::open(reporter, &template, config)?;
    let planned = match prepare(reporter, &mut steps, plan, &metadata).await {
        Ok(planned) => planned,
        Err(failure) => {
            steps.close().await;
            return Err(failure);
        }
    };
    let applied = apply(reporter, &mut steps, metadata).await;
    steps.close().await;
    match applied {
        Ok(applied) => finish(reporter, planned, applied),
        Err(failure) => recover(template.sessions, reporter, planned, failure.error).await,
    }
}

/// Finds out what became of an apply that gave no answer, because of `cause`.
pub async fn recover(
    sessions: &Sessions,
    reporter: &Reporter<'_>,
    planned: Planned,
    cause: impl Display,
) -> Outcome {
    let build_id = reporter.entry.record().build_id.clone();
    if build_id.is_empty() {
        return Err(Failure::new(cause));
    }
    let mut ended = pin!(sessions.result_of_build(&build_id));
    let result = match reporter.cancel.run_until_cancelled(&mut ended).await {
        Some(result) => result,
        None => {
            sessions.interrupt_build(&build_id);
            ended.await
        }
    };
    match result {
        Ok(Some(applied)) => finish(reporter, planned, applied),
        Ok(None) => Err(Failure::new(cause)),
        Err(error) => Err(Failure::new(format!(
            "{cause}, and the apply's state cannot be read: {error}"
        ))),
    }
}

/// The modules as they were when the template version was imported.
async fn modules(reporter: &Reporter<'_>, file_id: &str) -> Result<Bytes, Failure> {
    if file_id.is_empty() {
        return Ok(Bytes::new());
    }
    let download = (reporter.link).retry(|server| server.download_modules(file_id));
    let downloaded = reporter.cancel.run_until_cancelled(download).await;
    downloaded
        .ok_or_else(Failure::canceled)?
        .map_err(|error| Failure::new(format!("cannot download the template's modules: {error}")))
}

/// Everything up to the point of no return.
async fn prepare(
    reporter: &Reporter<'_>,
    steps: &mut Steps<'_>,
    plan: PlanRequest,
    metadata: &Metadata,
) -> Result<Planned, Failure> {
    let plan = steps.plan(plan, "Planning Infrastructure").await?;
    if plan.ai_tasks.len() > 1 {
        let count = plan.ai_tasks.len();
        let error = format!("the plan has {count} coder_ai_task resources; Coder allows one");
        return Err(Failure::new(error));
    }
    if metadata.workspace_transition() != WorkspaceTransition::Destroy {
        commit_quota(reporter, plan.daily_cost).await?;
    }
    // A newer build of the workspace may be running elsewhere by now.
    if reporter.has_lapsed() {
        let error = "nothing was applied, as the provisioner was out of touch with Coder for 5 \
                     minutes or more";
        return Err(Failure::new(error));
    }
    let planned = Planned {
        modules: plan.modules,
        resource_replacements: plan.resource_replacements,
        timings: plan.timings,
        ..Planned::default()
    };
    let recorded = reporter.entry.advance(Progress::Applying(planned.clone()));
    recorded.await.map_err(Failure::unrecorded)?;
    Ok(planned)
}

async fn commit_quota(reporter: &Reporter<'_>, daily_cost: i32) -> Result<(), Failure> {
    if daily_cost == 0 {
        return Ok(());
    }
    let request = CommitQuotaRequest {
        job_id: reporter.job_id.clone(),
        daily_cost,
    };
    let commit = reporter.link.retry(|server| server.commit_quota(&request));
    let quota = (reporter.cancel.run_until_cancelled(commit).await)
        .ok_or_else(Failure::canceled)?
        .map_err(|error| Failure::new(format!("cannot commit the quota: {error}")))?;
    let log = |level, line: &str| reporter.log(LogSource::Provisioner, level, "Commit quota", line);
    let budget = match quota.budget {
        -1 => "unlimited".to_owned(),
        credits => credits.to_string(),
    };
    log(LogLevel::Info, &format!("Daily cost: {daily_cost}"));
    log(LogLevel::Info, &format!("Budget: {budget}"));
    let consumed = format!("Credits consumed: {}", quota.credits_consumed);
    log(LogLevel::Info, &consumed);
    if !quota.ok {
        log(LogLevel::Warn, "This build would exceed the quota.");
        return Err(Failure::insufficient_quota());
    }
    Ok(())
}

async fn apply(
    reporter: &Reporter<'_>,
    steps: &mut Steps<'_>,
    metadata: Metadata,
) -> Result<ApplyComplete, Failure> {
    let stage = match metadata.workspace_transition() {
        WorkspaceTransition::Start => "Starting workspace",
        WorkspaceTransition::Stop => "Stopping workspace",
        WorkspaceTransition::Destroy => "Destroying workspace",
    };
    reporter.mark(stage);
    let metadata = Some(metadata);
    steps.apply(ApplyRequest { metadata }, stage).await
}

fn finish(reporter: &Reporter<'_>, mut build: Planned, applied: ApplyComplete) -> Outcome {
    reporter.entry.record().recovery_id = applied.recovery_id;
    build.timings.extend(applied.timings);
    if !applied.error.is_empty() {
        return Err(Failure {
            state: applied.state,
            timings: build.timings,
            ..Failure::new(applied.error)
        });
    }
    build.state = applied.state;
    build.resources = applied.resources;
    build.ai_tasks = applied.ai_tasks;
    Ok(completed_job::Type::WorkspaceBuild(build))
}
