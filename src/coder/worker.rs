//! Takes jobs while there is room for them, until it is told to stop.

use std::{io, sync::Arc, time::Duration};

use tokio::{
    task::{JoinSet, spawn_blocking},
    time::sleep,
};
use tokio_util::sync::CancellationToken;

use super::{
    job::{self, Context},
    metrics::JobMetrics,
    pending_jobs::{Entry, Owner, PendingJobs, SharedJobs},
    server_scripts::ServerScripts,
    transport::{Backoff, Deployment, DialError, Dialer, Link},
};
use crate::{
    limits,
    proto::coderd::AcquiredJob,
    session::{self, Sessions},
    telemetry::Metrics,
};

/// How often a replica looks for the jobs of lost ones, and for the end of an outage.
const FLEET_POLL: Duration = Duration::from_secs(2);

/// The two ways to stop a worker. Either way it reports its jobs first.
#[derive(Clone, Debug, Default)]
pub struct Shutdown {
    drain: CancellationToken,
    interrupt: CancellationToken,
}

impl Shutdown {
    /// Takes no more jobs, and lets the running ones finish.
    pub fn drain(&self) {
        self.drain.cancel();
    }

    /// Takes no more jobs, and cancels the running ones.
    pub fn interrupt(&self) {
        self.interrupt.cancel();
        self.drain();
    }

    pub fn has_begun(&self) -> bool {
        self.drain.is_cancelled()
    }

    pub async fn begun(&self) {
        self.drain.cancelled().await;
    }
}

#[derive(Debug, thiserror::Error)]
pub enum WorkerError {
    #[error("cannot set up the HTTP client: {0}")]
    Client(#[from] DialError),
    #[error("cannot open the journal of jobs: {0}")]
    PendingJobs(#[from] io::Error),
    #[error("cannot join Coder: {0}")]
    Rejected(Arc<DialError>),
}

pub struct Worker {
    context: Arc<Context>,
    unfinished: Vec<Entry>,
    slots: usize,
    stop: CancellationToken,
}

impl Worker {
    /// Begins to dial, and takes over the jobs that earlier runs left unreported.
    pub fn start(
        deployment: Deployment,
        settings: &session::Settings,
        sessions: Sessions,
        metrics: &Metrics,
        shutdown: &Shutdown,
    ) -> Result<Self, WorkerError> {
        let shared = sessions.ledgers().replica().map(|replica| SharedJobs {
            replica: Arc::clone(replica),
            audience: deployment.audience(),
        });
        let pending = PendingJobs::open(&settings.data_dir, shared)?;
        let unfinished = pending.unfinished()?;
        let owner = Owner {
            server: deployment.url.origin().ascii_serialization(),
            daemon: deployment.name.clone(),
        };
        let dialer = Dialer::new(deployment)?;
        let context = Context {
            owner,
            scripts: ServerScripts::new(dialer.clone()),
            link: Link::start(dialer.clone(), limits::CODER_SILENCE),
            dialer,
            sessions,
            pending,
            metrics: JobMetrics::register(metrics),
            interrupt: shutdown.interrupt.clone(),
        };
        Ok(Self {
            context: Arc::new(context),
            unfinished,
            slots: settings.max_sessions,
            stop: shutdown.drain.clone(),
        })
    }

    /// A line for the service manager, current whenever it is asked for.
    pub fn status(&self) -> impl Fn() -> String + use<> {
        let jobs = self.context.metrics.current.clone();
        move || format!("{} running", jobs.get())
    }

    /// Works until a shutdown, or until the server turns the daemon away while no job needs it.
    pub async fn run(self) -> Result<(), WorkerError> {
        let (context, link) = (&self.context, &self.context.link);
        let mut jobs = JoinSet::new();
        for entry in self.unfinished {
            jobs.spawn(job::resume(context.clone(), entry));
        }
        // The wait for a job outlives each turn of the loop: dropping it could lose one.
        let mut next = Box::pin(next_job(context, &self.stop));
        let mut adopted = Box::pin(next_adopted(context));
        let mut taking = true;
        while taking || !jobs.is_empty() {
            context.metrics.current.set(jobs.len() as i64);
            tokio::select! {
                acquired = &mut next, if taking && jobs.len() < self.slots => match acquired {
                    Some(acquired) => {
                        jobs.spawn(job::run(context.clone(), acquired));
                        next.set(next_job(context, &self.stop));
                    }
                    None => taking = false,
                },
                // They need no slot, as they run no engine.
                entries = &mut adopted, if taking => {
                    for entry in entries {
                        jobs.spawn(job::resume(context.clone(), entry));
                    }
                    adopted.set(next_adopted(context));
                }
                // A panic has been logged, and the job's entry waits for the next start.
                Some(_) = jobs.join_next() => {}
                refusal = link.rejected(), if jobs.is_empty() => return Err(WorkerError::Rejected(refusal)),
            }
        }
        Ok(())
    }
}

/// The next jobs that it takes over from lost replicas.
async fn next_adopted(context: &Arc<Context>) -> Vec<Entry> {
    let Some(replica) = context.sessions.ledgers().replica() else {
        return std::future::pending().await;
    };
    loop {
        sleep(FLEET_POLL).await;
        let context = Arc::clone(context);
        match spawn_blocking(move || context.pending.of_lost_replicas()).await {
            Ok(Ok(entries)) if !entries.is_empty() => return entries,
            Ok(Err(error)) if replica.database.check().is_ok() => {
                tracing::warn!(%error, "cannot look for the jobs of lost replicas");
            }
            _ => {}
        }
    }
}

/// The next job, or `None` once `stop` has fired and the server knows it.
async fn next_job(context: &Context, stop: &CancellationToken) -> Option<AcquiredJob> {
    let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
    loop {
        let replica = context.sessions.ledgers().replica();
        while replica.is_some_and(|it| it.database.check().is_err()) {
            stop.run_until_cancelled(sleep(FLEET_POLL)).await?;
        }
        let connection = stop.run_until_cancelled(context.link.connected()).await?;
        match connection.acquire(stop).await {
            Ok(Some(job)) => return Some(job),
            Ok(None) => {}
            Err(error) => tracing::debug!(%error, "the wait for a job ended without one"),
        }
        stop.run_until_cancelled(backoff.wait()).await?;
    }
}
