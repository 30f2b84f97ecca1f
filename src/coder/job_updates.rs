//! Keeps the server informed while a job runs: logs and heartbeats out, a cancel back.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use tokio::{
    sync::watch,
    time::{timeout, timeout_at},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::{
    log_batch::LogBatcher,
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

pub struct JobUpdates {
    pub job_id: String,
    pub link: Link,
    pub entry: Entry,
    /// Fires when the server or the operator cancels the job.
    pub cancel: CancellationToken,
    batcher: watch::Sender<LogBatcher>,
}

impl JobUpdates {
    pub fn new(link: Link, entry: Entry, cancel: CancellationToken) -> Arc<Self> {
        let job_id = entry.stored().job_id.clone();
        Arc::new(Self {
            job_id,
            link,
            entry,
            cancel,
            batcher: watch::Sender::default(),
        })
    }

    /// Does the work, with logs and heartbeats flowing to its very end.
    ///
    /// They have a task of their own, so that work which blocks cannot stop them.
    pub async fn during<T>(self: &Arc<Self>, work: impl Future<Output = T>) -> T {
        let sending = Arc::clone(self).keep_sending().in_current_span();
        let sending = AbortOnDropHandle::new(tokio::spawn(sending));
        let done = work.await;
        sending.abort();
        // From here on, nothing else saves the entry.
        let _ = sending.await;
        done
    }

    /// Opens a stage of the job's log that is the daemon's own step.
    pub fn mark(&self, stage: &'static str) {
        self.open(LogSource::ProvisionerDaemon, stage);
    }

    /// Opens a stage of the job's log, unless it has had its turn.
    pub fn open(&self, source: LogSource, stage: &'static str) {
        self.batcher.send_modify(|it| it.open(source, stage));
    }

    /// Adds a line to the open stage. It never waits, so the engine never waits for the server.
    pub fn log(&self, level: LogLevel, line: &str) {
        self.batcher.send_modify(|it| it.push(level, line));
    }

    /// The same for a line that is the session's response with this number.
    pub fn forward(&self, level: LogLevel, line: &str, sequence: i64) {
        self.batcher.send_modify(|batcher| {
            batcher.push(level, line);
            batcher.complete(sequence);
        });
    }

    /// Waits for the server, and then for it to store the log so far.
    pub async fn flush(&self) {
        self.batcher.send_modify(|batcher| batcher.urgent = true);
        self.link.connected().await;
        let _ = timeout(FLUSH_LIMIT, self.until(|it| it.oldest().is_none())).await;
        self.batcher.send_modify(|batcher| batcher.urgent = false);
    }

    /// Whether the server may have failed the job for its silence.
    pub fn has_lapsed(&self) -> bool {
        self.entry.stored().contact.has_lapsed(SystemTime::now())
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
        (self.entry.stored().contact).acknowledge(sent, SystemTime::now());
        if reply.canceled && !self.cancel.is_cancelled() {
            tracing::info!("the server canceled the job");
            self.cancel.cancel();
        }
        Ok(reply)
    }

    async fn keep_sending(self: Arc<Self>) {
        let mut saved_at = self.acknowledged_at();
        let mut complained = false;
        loop {
            self.until_due().await;
            let logs = self.batcher.borrow().batch();
            let count = logs.len();
            let update = UpdateJobRequest {
                logs,
                ..UpdateJobRequest::default()
            };
            if let Err(error) = self.update(update).await
                && !complained
            {
                complained = true;
                tracing::warn!(%error, "the server refused a job's logs or heartbeat");
            }
            let mut logged = None;
            self.batcher.send_modify(|it| logged = it.remove(count));
            if let Some(sequence) = logged.filter(|sequence| *sequence > 0) {
                // An older number only makes a restart repeat some lines.
                let _ = self.entry.note_logged(sequence).await;
            }
            if self.acknowledged_at().abs_diff(saved_at) >= SAVE_CONTACT_EVERY {
                saved_at = self.acknowledged_at();
                // An older time on disk only makes a restart more cautious.
                let _ = self.entry.save().await;
            }
        }
    }

    async fn until_due(&self) {
        let _ = timeout(HEARTBEAT, self.until(|it| it.oldest().is_some())).await;
        let oldest = self.batcher.borrow().oldest();
        if let Some(oldest) = oldest {
            let _ = timeout_at((oldest + LINGER).into(), self.until(LogBatcher::is_due)).await;
        }
    }

    async fn until(&self, holds: impl FnMut(&LogBatcher) -> bool) {
        // The sender is `self`, so the wait cannot fail.
        let _ = self.batcher.subscribe().wait_for(holds).await;
    }

    fn acknowledged_at(&self) -> u64 {
        self.entry.stored().contact.acknowledged_at
    }
}
