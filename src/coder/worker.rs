//! Takes jobs while there is room for them, until it is told to stop.

use std::{io, sync::Arc, time::Duration};

use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use super::{
    job::{self, Context},
    metrics::JobMetrics,
    pending_jobs::{Entry, Owner, PendingJobs},
    server_scripts::ServerScripts,
    transport::{Backoff, Deployment, DialError, Dialer, Link},
};
use crate::{
    limits,
    proto::coderd::AcquiredJob,
    session::{self, Sessions},
    telemetry::Metrics,
};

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
        let pending = PendingJobs::open(&settings.data_dir)?;
        let unfinished = pending.unfinished()?;
        let owner = Owner {
            server: deployment.url.origin().ascii_serialization(),
            daemon: deployment.name.clone(),
        };
        let dialer = Dialer::new(deployment)?;
        let context = Context {
            owner,
            scripts: ServerScripts::new(dialer.clone()),
            link: Link::start(dialer, limits::CODER_SILENCE),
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
        let mut next = Box::pin(next_job(link, &self.stop));
        let mut taking = true;
        while taking || !jobs.is_empty() {
            context.metrics.current.set(jobs.len() as i64);
            tokio::select! {
                acquired = &mut next, if taking && jobs.len() < self.slots => match acquired {
                    Some(acquired) => {
                        jobs.spawn(job::run(context.clone(), acquired));
                        next.set(next_job(link, &self.stop));
                    }
                    None => taking = false,
                },
                // A panic has been logged, and the job's entry waits for the next start.
                Some(_) = jobs.join_next() => {}
                refusal = link.rejected(), if jobs.is_empty() => return Err(WorkerError::Rejected(refusal)),
            }
        }
        Ok(())
    }
}

/// The next job, or `None` once `stop` has fired and the server knows it.
async fn next_job(link: &Link, stop: &CancellationToken) -> Option<AcquiredJob> {
    let mut backoff = Backoff::new(Duration::from_millis(10), Duration::from_secs(1));
    loop {
        let connection = stop.run_until_cancelled(link.connected()).await?;
        match connection.acquire(stop).await {
            Ok(Some(job)) => return Some(job),
            Ok(None) => {}
            Err(error) => tracing::debug!(%error, "the wait for a job ended without one"),
        }
        stop.run_until_cancelled(backoff.wait()).await?;
    }
}
