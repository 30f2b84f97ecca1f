//! Who may open a session, and who may run.

use std::{collections::BTreeMap, sync::Arc, time::Instant};

use parking_lot::{Mutex, MutexGuard};
use tokio_util::{
    sync::CancellationToken,
    task::{TaskTracker, task_tracker::TaskTrackerToken},
};

use super::{
    entry::Session,
    error::SessionError,
    inbox::Slot,
    places::{Held, Places},
    settings::Settings,
};
use crate::{telemetry::Metrics, tenant::Tenant};

#[derive(Debug, thiserror::Error)]
pub enum Refused {
    #[error(
        "the daemon is busy: its sessions are all taken and its queue is full; try again later"
    )]
    Busy,
    #[error("this tenant has its share of the daemon's sessions and of its queue; try again later")]
    ShareTaken,
    #[error("the daemon is shutting down and takes no new sessions")]
    Draining,
    #[error("{0}; try again later")]
    Database(String),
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
    max_queued: usize,
    open: Mutex<Open>,
    slots: Places,
    /// In KiB.
    queue_room: Places,
    tasks: TaskTracker,
    closed: CancellationToken,
    metrics: Metrics,
}

/// A session's place, in the queue or among the running.
pub struct Ticket {
    admission: Admission,
    id: String,
    tenant: Arc<Tenant>,
    slot: Option<Slot>,
    _task: TaskTrackerToken,
}

type Open = BTreeMap<String, Arc<Session>>;

impl Admission {
    pub fn new(settings: &Settings, metrics: Metrics) -> Self {
        let room = usize::try_from(settings.max_queued_bytes >> 10).unwrap_or(usize::MAX);
        Self(Arc::new(Inner {
            max_running: settings.max_sessions,
            max_queued: settings.max_queued,
            open: Mutex::default(),
            slots: Places::new(settings.max_sessions),
            queue_room: Places::new(room),
            tasks: TaskTracker::new(),
            closed: CancellationToken::new(),
            metrics,
        }))
    }

    pub fn admit(&self, session: &Arc<Session>) -> Result<Ticket, Refused> {
        // Taken first, so that a drain that begins now waits for this session or refuses it.
        let task = self.0.tasks.token();
        let open = self.0.open.lock();
        self.check_room_beside(&open, &session.tenant)?;
        Ok(self.enter(open, session, task))
    }

    /// For a session that runs already, so that there need be no room. `None` during a drain.
    pub fn readmit(&self, session: &Arc<Session>) -> Option<Ticket> {
        let task = self.0.tasks.token();
        if self.0.tasks.is_closed() {
            return None;
        }
        let mut ticket = self.enter(self.0.open.lock(), session, task);
        if let Some(slot) = self.free_slot(&session.tenant) {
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
            tenant: Arc::clone(&session.tenant),
            slot: None,
            _task: task,
        }
    }

    pub fn has_room(&self, tenant: &Tenant) -> bool {
        self.refusal(&self.0.open.lock(), tenant).is_none()
    }

    pub fn check_room(&self, tenant: &Tenant) -> Result<(), Refused> {
        self.check_room_beside(&self.0.open.lock(), tenant)
    }

    fn check_room_beside(&self, open: &Open, tenant: &Tenant) -> Result<(), Refused> {
        let refusal = self.refusal(open, tenant);
        if matches!(refusal, Some(Refused::Busy | Refused::ShareTaken)) {
            self.0.metrics.session_refused();
        }
        refusal.map_or(Ok(()), Err)
    }

    fn refusal(&self, open: &Open, tenant: &Tenant) -> Option<Refused> {
        let (running, queued) = (self.0.max_running, self.0.max_queued);
        let own = open.values().filter(|it| it.tenant.name == tenant.name);
        if self.0.tasks.is_closed() {
            Some(Refused::Draining)
        } else if open.len() >= running.saturating_add(queued) {
            Some(Refused::Busy)
        } else if own.count()
            >= tenant
                .part_of(running)
                .saturating_add(tenant.part_of(queued))
        {
            Some(Refused::ShareTaken)
        } else {
            None
        }
    }

    pub fn free_slot(&self, tenant: &Tenant) -> Option<Slot> {
        self.0.slots.try_take(tenant, 1)
    }

    /// Accounts for a message that has to wait, for as long as the room is held.
    pub fn queue_room(&self, tenant: &Tenant, bytes: usize) -> Result<Held, SessionError> {
        let room = self.0.queue_room.try_take(tenant, bytes >> 10);
        room.ok_or_else(|| {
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
        let running = self.0.slots.taken();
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
        let slot = inner.slots.take(&self.tenant).await;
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
