//! A job from its arrival to its report, also across a restart.

mod build;
mod dry_run;
mod import;
mod session;

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Instant, SystemTime},
};

use bytes::Bytes;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use self::session::Template;
use super::{
    delivery::{self, Delivery},
    job_updates::JobUpdates,
    metrics::JobMetrics,
    outcome::{JobFailure, Kind, Outcome},
    pending_jobs::{Entry, Owner, PendingJobs, Progress, StoredJob},
    server_scripts::ServerScripts,
    transport::{Dialer, Link},
};
use crate::{
    limits,
    proto::coderd::{AcquiredJob, CompletedJob, acquired_job},
    recovery,
    session::Sessions,
    task::blocking,
    telemetry::trace,
};

/// What all jobs share.
pub struct Context {
    pub owner: Owner,
    pub link: Link,
    pub dialer: Dialer,
    pub scripts: ServerScripts,
    pub sessions: Sessions,
    pub pending: PendingJobs,
    pub metrics: JobMetrics,
    /// Cancels every job.
    pub interrupt: CancellationToken,
}

impl Context {
    /// The server lets only the daemon that acquired a job report it. A fleet's replicas stand in
    /// for each other, so one dials in that daemon's name.
    fn link_for(&self, owner: &Owner) -> Option<Link> {
        if *owner == self.owner {
            return Some(self.link.clone());
        }
        let may_stand_in =
            self.sessions.ledgers().replica().is_some() && owner.server == self.owner.server;
        may_stand_in.then(|| {
            Link::start(
                self.dialer.clone().named(&owner.daemon),
                limits::CODER_SILENCE,
            )
        })
    }
}

pub async fn run(context: Arc<Context>, job: AcquiredJob) {
    let began = Instant::now();
    let build = match &job.r#type {
        Some(acquired_job::Type::WorkspaceBuild(build)) => build.metadata.clone(),
        _ => None,
    };
    let build_id = build.as_ref().map(|it| it.workspace_build_id.clone());
    let stored = StoredJob::new(
        context.owner.clone(),
        job.job_id.clone(),
        Kind::of(job.r#type.as_ref()),
        build_id.unwrap_or_default(),
    );
    let span = span(&stored);
    trace::continue_from(&span, &job.trace_metadata);
    let entry = context.pending.entry(stored);
    let updates = JobUpdates::new(context.link.clone(), entry, context.interrupt.child_token());
    let work = async {
        tracing::info!("acquired a job");
        updates.mark("Setting up");
        conclude(&updates, perform(&context, &updates, job).await).await;
        deliver(&context, &updates).await
    };
    let delivery = updates.during(work).instrument(span.clone()).await;
    let succeeded = delivery == Delivery::Completed;
    context.metrics.finished(began, succeeded, build.as_ref());
    let settled = settle(&context, &updates.entry, delivery);
    settled.instrument(span).await;
}

/// Reports a job that an earlier run left behind, after its apply if that is still running.
pub async fn resume(context: Arc<Context>, entry: Entry) {
    let stored = entry.stored().clone();
    let span = span(&stored);
    let Some(link) = context.link_for(&stored.owner) else {
        return disown(&context, entry).instrument(span).await;
    };
    let updates = JobUpdates::new(link, entry, context.interrupt.child_token());
    let work = async {
        tracing::info!("resuming a job of an earlier run");
        let cause = "the provisioner was restarted during the job";
        match (
            stored.progress,
            build::follow(&context.sessions, &updates).await,
        ) {
            (Progress::Started, _) => conclude(&updates, Err(JobFailure::new(cause))).await,
            (Progress::Applying(planned), Some(applied)) => {
                conclude(&updates, build::finish(planned, applied)).await;
            }
            (Progress::Applying(planned), None) => {
                let outcome = build::recover(&context.sessions, &updates, planned, cause).await;
                conclude(&updates, outcome).await;
            }
            (Progress::Completed(_) | Progress::Failed(_), _) => {}
        }
        deliver(&context, &updates).await
    };
    let delivery = updates.during(work).instrument(span.clone()).await;
    let settled = settle(&context, &updates.entry, delivery);
    settled.instrument(span).await;
}

/// Leaves another daemon's job for it to come back to, unless that is too late to help.
async fn disown(context: &Context, entry: Entry) {
    let stored = entry.stored().clone();
    let owner = &stored.owner;
    let cause = format!("the job belongs to {} at {}", owner.daemon, owner.server);
    if !stored.contact.has_lapsed(SystemTime::now()) {
        tracing::warn!(cause, "leaving an unreported job alone");
        return;
    }
    if matches!(stored.progress, Progress::Applying(_)) {
        match build::find_entry(&context.sessions, &entry).await {
            Ok(Some(id)) => {
                let ended = context.sessions.result_of(&id, Bytes::new());
                if context.interrupt.run_until_cancelled(ended).await.is_none() {
                    return;
                }
            }
            Ok(None) => {}
            Err(error) => tracing::error!(%error, "cannot read the apply's state"),
        }
    }
    settle(context, &entry, Delivery::Undelivered(cause)).await;
}

fn span(stored: &StoredJob) -> tracing::Span {
    tracing::info_span!("job", job_id = stored.job_id, kind = ?stored.kind)
}

async fn perform(context: &Context, updates: &JobUpdates, job: AcquiredJob) -> Outcome {
    updates.entry.save().await.map_err(JobFailure::unrecorded)?;
    let template = Template {
        sessions: &context.sessions,
        archive: job.template_source_archive,
        trace_context: job.trace_metadata,
    };
    match job.r#type {
        Some(acquired_job::Type::WorkspaceBuild(build)) => {
            build::run(updates, template, &context.scripts, build).await
        }
        Some(acquired_job::Type::TemplateImport(import)) => {
            import::run(updates, template, import).await
        }
        Some(acquired_job::Type::TemplateDryRun(dry_run)) => {
            dry_run::run(updates, template, dry_run, job.user_name).await
        }
        None => Err(JobFailure::new(
            "this provisionerd does not know the job's type; a newer one may",
        )),
    }
}

/// Puts the result on disk before anything is said about it.
async fn conclude(updates: &JobUpdates, outcome: Outcome) {
    let kind = updates.entry.stored().kind;
    let result = match outcome {
        Ok(result) => Progress::Completed(CompletedJob {
            job_id: updates.job_id.clone(),
            r#type: Some(result),
        }),
        Err(failure) => Progress::Failed(failure.into_message(&updates.job_id, kind)),
    };
    delivery::save(updates, result).await;
    updates.mark("Cleaning Up");
}

async fn deliver(context: &Context, updates: &JobUpdates) -> Delivery {
    if updates.link.current().is_none() {
        tracing::info!("the job's result is on disk, and waits for a connection");
    }
    updates.flush().await;
    let stored = updates.entry.stored().clone();
    let state_file = state_file(context, &stored.recovery_id);
    match stored.progress {
        Progress::Completed(job) => delivery::complete(updates, job, state_file.as_deref()).await,
        Progress::Failed(job) => {
            tracing::warn!(error = job.error, "the job failed");
            delivery::fail(updates, job, state_file.as_deref()).await
        }
        Progress::Started | Progress::Applying(_) => unreachable!("the job was concluded"),
    }
}

/// Forgets the job. State that the server may lack stays in the recovery store.
async fn settle(context: &Context, entry: &Entry, delivery: Delivery) {
    let recovery_id = entry.stored().recovery_id.clone();
    let reached = match delivery {
        Delivery::Undelivered(cause) => {
            match state_file(context, &recovery_id) {
                Some(file) => tracing::error!(
                    cause,
                    recovery_id,
                    state_file = %file.display(),
                    "Coder may lack this build's state; it is kept for the workspace's next build"
                ),
                None => tracing::warn!(cause, "the job's result was not delivered"),
            }
            recovery::Delivery::Missed(cause)
        }
        Delivery::Completed | Delivery::Failed => {
            let succeeded = delivery == Delivery::Completed;
            tracing::info!(succeeded, "reported the job");
            recovery::Delivery::Delivered
        }
    };
    blocking(|| context.sessions.ledgers().report(&recovery_id, reached));
    let run_id = entry.stored().run_id();
    if let Err(error) = context.sessions.remove_run(&run_id) {
        tracing::warn!(%error, "cannot remove a finished job's run, so it stays until it expires");
    }
    if let Err(error) = entry.remove().await {
        tracing::error!(%error, "cannot remove the record of a finished job");
    }
}

/// Where the job's state is kept, for a message to name.
fn state_file(context: &Context, recovery_id: &str) -> Option<PathBuf> {
    let found = blocking(|| context.sessions.ledgers().state_path(recovery_id));
    found
        .inspect_err(|error| tracing::warn!(%error, "cannot read the job's recovery record"))
        .ok()?
}
