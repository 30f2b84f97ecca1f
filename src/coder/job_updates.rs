//! Keeps the server informed while a job runs: logs and heartbeats out, a cancel back.

use std::{
    convert::Infallible,
    time::{Duration, SystemTime},
};

use tokio::{
    sync::watch,
    time::{timeout, timeout_at},
};
use tokio_util::sync::CancellationToken;

use super::{
    log_batch::Backlog,
    pending_jobs::Entry,
    transport::{CallError, Link},
};
use crate::proto::{
    LogLevel,
    coderd::{LogSource, UpdateJobRequest, UpdateJobResponse},
};

/// Also how soon a cancel is noticed.
const HEARTBEAT: Duration = Duration::from_millis(500);

/// How long a line waits for others to share its call.
const LINGER: Duration = Duration::from_millis(250);

/// How long logs may hold back a result while the server is reachable.
const FLUSH_LIMIT: Duration = Duration::from_secs(30);

/// How far the time of the latest heartbeat may lag on disk, in seconds.
const SAVE_CONTACT_EVERY: u64 = 10;

pub struct Reporter<'a> {
    pub job_id: String,
    pub link: &'a Link,
    pub entry: &'a Entry,
    /// Fires when the server or the operator cancels the job.
    pub cancel: CancellationToken,
    backlog: watch::Sender<Backlog>,
}

impl<'a> Reporter<'a> {
    pub fn new(link: &'a Link, entry: &'a Entry, cancel: CancellationToken) -> Self {
        Self {
            job_id: entry.record().job_id.clone(),
            link,
            entry,
            cancel,
            backlog: watch::Sender::default(),
        }
    }

    /// Does the work, with logs and heartbeats flowing to its very end.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        tokio::select! {
            done = work => done,
            never = self.keep_sending() => match never {},
        }
    }

    /// Opens a stage of the job's log.
    pub fn mark(&self, stage: &str) {
        self.backlog.send_modify(|backlog| backlog.mark(stage));
    }

    /// Adds a line to the job's log. It never waits, so the engine never waits for the server.
    pub fn log(&self, source: LogSource, level: LogLevel, stage: &str, line: &str) {
        self.backlog
            .send_modify(|backlog| backlog.push(source, level, stage, line));
    }

    /// Waits for the server, and then for it to store the log so far.
    pub async fn flush(&self) {
        self.backlog.send_modify(|backlog| backlog.urgent = true);
        self.link.connected().await;
        let _ = timeout(FLUSH_LIMIT, self.until(|it| it.oldest().is_none())).await;
        self.backlog.send_modify(|backlog| backlog.urgent = false);
    }

    /// Whether the server may have failed the job for its silence.
    pub fn has_lapsed(&self) -> bool {
        self.entry.record().contact.has_lapsed(SystemTime::now())
    }

    /// Sends an update until the server answers it.
    pub async fn update(
        &self,
        mut update: UpdateJobRequest,
    ) -> Result<UpdateJobResponse, CallError> {
        update.job_id.clone_from(&self.job_id);
        let mut sent = SystemTime::now();
        let attempts = self.link.retry(|connection| {
            sent = SystemTime::now();
            connection.update_job(&update)
        });
        let reply = attempts.await?;
        (self.entry.record().contact).acknowledge(sent, SystemTime::now());
        if reply.canceled && !self.cancel.is_cancelled() {
            tracing::info!("the server canceled the job");
            self.cancel.cancel();
        }
        Ok(reply)
    }

    async fn keep_sending(&self) -> Infallible {
        let mut saved_at = self.acknowledged_at();
        let mut complained = false;
        loop {
            self.until_due().await;
            let logs = self.backlog.borrow().batch();
            let count = logs.len();
            let update = UpdateJobRequest {
                logs,
                ..UpdateJobRequest::default()
            };
            if let Err(error) = self.update(update).await
                && !std::mem::replace(&mut complained, true)
            {
                tracing::warn!(%error, "the server refused a job's logs or heartbeat");
            }
            self.backlog.send_modify(|backlog| backlog.remove(count));
            if self.acknowledged_at().abs_diff(saved_at) >= SAVE_CONTACT_EVERY {
                saved_at = self.acknowledged_at();
                // An older time on disk only makes a restart more cautious.
                let _ = self.entry.save().await;
            }
        }
    }

    async fn until_due(&self) {
        let _ = timeout(HEARTBEAT, self.until(|it| it.oldest().is_some())).await;
        let oldest = self.backlog.borrow().oldest();
        if let Some(oldest) = oldest {
            let _ = timeout_at((oldest + LINGER).into(), self.until(Backlog::is_due)).await;
        }
    }

    async fn until(&self, holds: impl FnMut(&Backlog) -> bool) {
        // The sender is `self`, so the wait cannot fail.
        let _ = self.backlog.subscribe().wait_for(holds).await;
    }

    fn acknowledged_at(&self) -> u64 {
        self.entry.record().contact.acknowledged_at
    }
}
