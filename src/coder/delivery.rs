//! The final call of a job, and what to do when the server will not take it.

use std::path::Path;

use super::{
    job_updates::JobUpdates,
    outcome::{self, JobFailure, Kind},
    pending_jobs::Progress,
    transport::{CallError, Connection},
};
use crate::proto::coderd::{CompletedJob, FailedJob};

/// A late `CompleteJob` would be accepted, and would take the agents from any newer build.
const LAPSED: &str = "the provisioner was out of touch with Coder for 5 minutes or more, after which \
                      Coder may have given up on this build";

#[derive(Debug, PartialEq, Eq)]
pub enum Delivery {
    Completed,
    /// The server has the failure and its state.
    Failed,
    /// The server may lack the state, for this reason.
    Undelivered(String),
}

/// Reports a success or, if that is not possible, a failure with the same state.
pub async fn complete(
    updates: &JobUpdates,
    job: CompletedJob,
    state_file: Option<&Path>,
) -> Delivery {
    let Err(error) = try_to_complete(updates, job.clone()).await else {
        return Delivery::Completed;
    };
    tracing::warn!(%error, "cannot report the job as a success");
    let kind = updates.entry.stored().kind;
    let error = format!("the job ran to its end, but cannot be reported as a success: {error}");
    let mut failure = JobFailure::new(error);
    failure.state = outcome::state_of_completed(&job);
    let failed = failure.into_message(&job.job_id, kind);
    // A restart must not send the success after all, which would clear the error.
    save(updates, Progress::Failed(failed.clone())).await;
    fail(updates, failed, state_file).await
}

pub async fn fail(updates: &JobUpdates, mut job: FailedJob, state_file: Option<&Path>) -> Delivery {
    let has_state = outcome::shrink(&mut job, state_file);
    match updates.link.retry(|server| server.fail_job(&job)).await {
        Ok(_) if has_state => Delivery::Failed,
        Ok(_) => Delivery::Undelivered("the state is too large for Coder".into()),
        // Also after `job already completed`: an earlier attempt, or the reaper, may have closed the
        // job without storing the state.
        Err(error) => Delivery::Undelivered(format!("Coder answered: {error}")),
    }
}

/// Writes a result to disk. If the disk fails, the server is the best place for it anyway.
pub async fn save(updates: &JobUpdates, result: Progress) {
    if let Err(error) = updates.entry.advance(result).await {
        tracing::error!(%error, "cannot record the job's result; it would not survive a restart");
    }
}

async fn try_to_complete(updates: &JobUpdates, mut job: CompletedJob) -> Result<(), CallError> {
    if let Some(upload) = outcome::detach_modules(&mut job) {
        let attempt = |server: Connection| server.upload_modules(&upload);
        updates.link.retry(attempt).await?;
    }
    let is_build = updates.entry.stored().kind == Kind::WorkspaceBuild;
    let job = &job;
    let attempt = |server: Connection| async move {
        // Asked before each attempt, since the wait for a connection counts too.
        if is_build && updates.has_lapsed() {
            return Err(CallError::Refused(LAPSED.into()));
        }
        server.complete_job(job).await
    };
    updates.link.retry(attempt).await.map(drop)
}
