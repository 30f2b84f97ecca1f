//! A workspace build: plan, quota, apply.

use std::{fmt::Display, future::pending, io, time::Duration};

use bytes::Bytes;
use tokio::time::sleep;

use super::session::{JobSession, PLANNING, Template};
use crate::{
    coder::{
        job_updates::JobUpdates,
        outcome::{JobFailure, Outcome},
        pending_jobs::{Entry, Progress},
        server_scripts::ServerScripts,
    },
    coder_provider::{env::Scripts, terms::Terms},
    limits,
    proto::{
        ApplyComplete, ApplyRequest, Config, LogLevel, Metadata, PlanRequest, WorkspaceTransition,
        coderd::{CommitQuotaRequest, LogSource, acquired_job, completed_job},
    },
    session::Sessions,
};

const RETRY: Duration = Duration::from_secs(1);

/// The result as far as the plan tells it.
type Planned = completed_job::WorkspaceBuild;

pub async fn run(
    updates: &JobUpdates,
    template: Template<'_>,
    scripts: &ServerScripts,
    job: acquired_job::WorkspaceBuild,
) -> Outcome {
    let metadata = job.metadata.unwrap_or_default();
    updates.entry.stored().transition = Some(metadata.workspace_transition);
    let run_id = updates.entry.stored().run_id();
    let config = Config {
        run_id,
        state: job.state.clone(),
        provisioner_log_level: job.log_level,
        module_files: modules(updates, &metadata.template_version_modules_file).await?,
        ..Config::default()
    };
    let plan = PlanRequest {
        metadata: Some(metadata.clone()),
        rich_parameter_values: job.rich_parameter_values,
        previous_parameter_values: job.previous_parameter_values,
        variable_values: job.variable_values,
        external_auth_providers: job.external_auth_providers,
        omit_module_files: true,
        ..PlanRequest::default()
    };
    let offered = updates
        .cancel
        .run_until_cancelled(scripts.get(&updates.link));
    let terms = Terms {
        scripts: Scripts::of_server(offered.await.ok_or_else(JobFailure::canceled)?),
        largest_state: Some(limits::CODER_MESSAGE),
    };
    let mut session = JobSession::open(updates, &template, config, terms)?;
    let planned = match prepare(updates, &mut session, plan, &metadata, job.state).await {
        Ok(planned) => planned,
        Err(failure) => {
            session.close().await;
            return Err(failure);
        }
    };
    let apply = ApplyRequest {
        metadata: Some(metadata),
        ..ApplyRequest::default()
    };
    let applied = session.apply(apply).await;
    session.close().await;
    match applied {
        Ok(applied) => finish(planned, applied),
        Err(failure) => recover(template.sessions, updates, planned, failure.error).await,
    }
}

/// Sends the rest of the log of a build that an earlier daemon began, and waits for its apply.
pub async fn follow(sessions: &Sessions, updates: &JobUpdates) -> Option<ApplyComplete> {
    let mut session = JobSession::resume(updates, sessions).await?;
    let applied = session.result().await;
    session.close().await;
    applied.ok()
}

/// Finds out what became of an apply that gave no answer, because of `cause`.
pub async fn recover(
    sessions: &Sessions,
    updates: &JobUpdates,
    planned: Planned,
    cause: impl Display,
) -> Outcome {
    let unreadable = |error| {
        JobFailure::new(format!(
            "{cause}, and the apply's state cannot be read: {error}"
        ))
    };
    let Some(id) = find_entry(sessions, &updates.entry)
        .await
        .map_err(unreadable)?
    else {
        return Err(JobFailure::new(cause));
    };
    let cancelling = async {
        updates.cancel.cancelled().await;
        while let Err(error) = sessions.cancel(&id) {
            tracing::warn!(%error, "cannot cancel the job's apply yet; trying again");
            sleep(RETRY).await;
        }
        pending().await
    };
    let result = tokio::select! {
        result = sessions.result_of(&id, planned.state.clone()) => result,
        never = cancelling => never,
    };
    match result {
        Ok(Some(applied)) => finish(planned, applied),
        Ok(None) => Err(JobFailure::new(cause)),
        Err(error) => {
            // Coder is about to get a failure without the state, which must not confirm it.
            updates.entry.stored().recovery_id.clear();
            Err(unreadable(error))
        }
    }
}

/// Looks up the ledger's entry of the job's apply, and notes it in the job.
pub async fn find_entry(sessions: &Sessions, job: &Entry) -> io::Result<Option<String>> {
    let build_id = job.stored().build_id.clone();
    if build_id.is_empty() {
        return Ok(None);
    }
    let id = sessions.entry_of_build(&build_id).await?;
    job.stored().recovery_id = id.clone().unwrap_or_default();
    Ok(id)
}

/// The modules as they were when the template version was imported.
async fn modules(updates: &JobUpdates, file_id: &str) -> Result<Bytes, JobFailure> {
    if file_id.is_empty() {
        return Ok(Bytes::new());
    }
    let download = (updates.link).retry(|server| server.download_modules(file_id));
    let downloaded = updates.cancel.run_until_cancelled(download).await;
    downloaded
        .ok_or_else(JobFailure::canceled)?
        .map_err(|error| {
            JobFailure::new(format!("cannot download the template's modules: {error}"))
        })
}

/// Everything up to the point of no return.
async fn prepare(
    updates: &JobUpdates,
    session: &mut JobSession<'_>,
    plan: PlanRequest,
    metadata: &Metadata,
    state: Bytes,
) -> Result<Planned, JobFailure> {
    let plan = session.plan(plan, PLANNING).await?;
    if plan.ai_tasks.len() > 1 {
        let count = plan.ai_tasks.len();
        let error = format!("the plan has {count} coder_ai_task resources; Coder allows one");
        return Err(JobFailure::new(error));
    }
    if metadata.workspace_transition() != WorkspaceTransition::Destroy {
        commit_quota(updates, plan.daily_cost).await?;
    }
    // A newer build of the workspace may be running elsewhere by now.
    if updates.has_lapsed() {
        let error = "nothing was applied, as the provisioner was out of touch with Coder for 5 \
                     minutes or more";
        return Err(JobFailure::new(error));
    }
    let planned = Planned {
        // An apply that changes nothing, or uses a backend, returns the state that it was given.
        state,
        modules: plan.modules,
        resource_replacements: plan.resource_replacements,
        timings: plan.timings,
        ..Planned::default()
    };
    let recorded = updates.entry.advance(Progress::Applying(planned.clone()));
    recorded.await.map_err(JobFailure::unrecorded)?;
    Ok(planned)
}

async fn commit_quota(updates: &JobUpdates, daily_cost: i32) -> Result<(), JobFailure> {
    if daily_cost == 0 {
        return Ok(());
    }
    let request = CommitQuotaRequest {
        job_id: updates.job_id.clone(),
        daily_cost,
    };
    let commit = updates.link.retry(|server| server.commit_quota(&request));
    let quota = (updates.cancel.run_until_cancelled(commit).await)
        .ok_or_else(JobFailure::canceled)?
        .map_err(|error| JobFailure::new(format!("cannot commit the quota: {error}")))?;
    updates.open(LogSource::Provisioner, "Commit quota");
    let budget = match quota.budget {
        -1 => "unlimited".to_owned(),
        credits => credits.to_string(),
    };
    updates.log(LogLevel::Info, &format!("Daily cost: {daily_cost}"));
    updates.log(LogLevel::Info, &format!("Budget: {budget}"));
    let consumed = format!("Credits consumed: {}", quota.credits_consumed);
    updates.log(LogLevel::Info, &consumed);
    if !quota.ok {
        updates.log(LogLevel::Warn, "This build would exceed the quota.");
        return Err(JobFailure::insufficient_quota());
    }
    Ok(())
}

pub fn finish(mut build: Planned, applied: ApplyComplete) -> Outcome {
    build.timings.extend(applied.timings);
    if !applied.error.is_empty() {
        return Err(JobFailure {
            state: applied.state,
            timings: build.timings,
            ..JobFailure::new(applied.error)
        });
    }
    build.state = applied.state;
    build.resources = applied.resources;
    build.ai_tasks = applied.ai_tasks;
    Ok(completed_job::Type::WorkspaceBuild(build))
}
