//! Who may open a session, and who may run.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{entry::Session, error::SessionError, inbox::Slot, settings::Settings};
use crate::telemetry::Metrics;

#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error(
        "the daemon is busy: its sessions are all taken and its queue is full; try again later"
    )]
    Busy,
    #[error("the daemon is shutting down and takes no new sessions")]
    Draining,
}

/// How many sessions there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub running: usize,
    pub queued: usize,
}

#[derive(Clone)]
pub struct Admission(Arc<Inner>);

struct Inner {
    max_running: usize,
    max_open: usize,
    open: Mutex<Open>,
    /// First come, first served.
    slots: Arc<Semaphore>,
    /// In KiB.
    queue_room: Arc<Semaphore>,
    tasks: TaskTracker,
    closed: CancellationToken,
    metrics: Metrics,
}

/// A session's place, in the queue or among the running.
pub struct Ticket {
    admission: Admission,
    id: String,
    slot: Option<Slot>,
    _task: TaskTrackerToken,
}

type Open = BTreeMap<String, Arc<Session>>;

impl Admission {
    pub fn new(settings: &Settings, metrics: Metrics) -> Self {
        let room = usize::try_from(settings.max_queued_bytes >> 10).unwrap_or(usize::MAX);
        Self(Arc::new(Inner {
            max_running: settings.max_sessions,
            max_open: settings.max_sessions.saturating_add(settings.max_queued),
            open: Mutex::default(),
            slots: Arc::new(Semaphore::new(settings.max_sessions)),
            queue_room: Arc::new(Semaphore::new(room.min(Semaphore::MAX_PERMITS))),
            tasks: TaskTracker::new(),
            closed: CancellationToken::new(),
            metrics,
        }))
    }

    pub fn admit(&self, session: &Arc<Session>) -> Result<Ticket, Refused> {
        // Taken first, so that a drain that begins now waits for this session or refuses it.
        let task = self.0.tasks.token();
        let open = self.0.open.lock();
        self.check_room_beside(open.len())?;
        Ok(self.enter(open, session, task))
    }

    /// For a session that runs already, so that there need be no room. `None` during a drain.
    pub fn readmit(&self, session: &Arc<Session>) -> Option<Ticket> {
        let task = self.0.tasks.token();
        if self.0.tasks.is_closed() {
            return None;
        }
        let mut ticket = self.enter(self.0.open.lock(), session, task);
        if let Some(slot) = self.free_slot() {
            ticket.occupy(slot);
        }
        Some(ticket)
    }

    fn enter(
        &self,
        mut open: MutexGuard<Open>,
        session: &Arc<Session>,
        task: TaskTrackerToken,
    ) -> Ticket {
        open.insert(session.id.clone(), Arc::clone(session));
        drop(open);
        self.publish_load();
        Ticket {
            admission: self.clone(),
            id: session.id.clone(),
            slot: None,
            _task: task,
        }
    }

    pub fn has_room(&self) -> bool {
        !self.0.tasks.is_closed() && self.0.open.lock().len() < self.0.max_open
    }

    pub fn check_room(&self) -> Result<(), Refused> {
        self.check_room_beside(self.0.open.lock().len())
    }

    fn check_room_beside(&self, open: usize) -> Result<(), Refused> {
        if self.0.tasks.is_closed() {
            return Err(Refused::Draining);
        }
        if open >= self.0.max_open {
            self.0.metrics.session_refused();
            return Err(Refused::Busy);
        }
        Ok(())
    }

    pub fn free_slot(&self) -> Option<Slot> {
        Arc::clone(&self.0.slots).try_acquire_owned().ok()
    }

    /// Accounts for a message that has to wait, for as long as the permit is held.
    pub fn queue_room(&self, bytes: usize) -> Result<OwnedSemaphorePermit, SessionError> {
        let kib = u32::try_from(bytes >> 10).unwrap_or(u32::MAX);
        Arc::clone(&self.0.queue_room)
            .try_acquire_many_owned(kib)
            .map_err(|_| {
                self.0.metrics.session_refused();
                SessionError::QueueTooLarge
            })
    }

    pub fn sessions(&self) -> Vec<Arc<Session>> {
        self.0.open.lock().values().cloned().collect()
    }

    pub fn session(&self, id: &str) -> Option<Arc<Session>> {
        self.0.open.lock().get(id).cloned()
    }

    pub fn load(&self) -> Load {
        let running = self.0.max_running - self.0.slots.available_permits();
        Load {
            running,
            queued: self.0.open.lock().len().saturating_sub(running),
        }
    }

    pub fn close(&self) {
        self.0.slots.close();
        self.0.tasks.close();
        self.0.closed.cancel();
    }

    pub async fn closed(&self) {
        self.0.closed.cancelled().await;
    }

    pub async fn drained(&self) {
        self.0.tasks.wait().await;
    }

    fn publish_load(&self) {
        let Load { running, queued } = self.load();
        self.0.metrics.set_sessions(running, queued);
    }
}

impl Ticket {
    pub fn is_running(&self) -> bool {
        self.slot.is_some()
    }

    pub fn occupy(&mut self, slot: Slot) {
        self.slot = Some(slot);
        self.admission.publish_load();
    }

    pub async fn wait_for_slot(&mut self) -> Result<(), SessionError> {
        let (inner, start) = (Arc::clone(&self.admission.0), Instant::now());
        self.admission.publish_load();
        let slot = Arc::clone(&inner.slots).acquire_owned().await;
        self.occupy(slot.map_err(|_| SessionError::ShuttingDown)?);
        inner.metrics.queue_wait(start.elapsed());
        Ok(())
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.admission.0.open.lock().remove(&self.id);
        self.slot = None;
        self.admission.publish_load();
    }
}
