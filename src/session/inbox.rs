//! The requests that a session has received and not yet begun, from whichever of its calls.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{
    sync::{
        OwnedSemaphorePermit, Semaphore,
        mpsc::{self, error::TrySendError},
        watch,
    },
    time::timeout,
};
use tokio_util::{either::Either, sync::CancellationToken};

use super::{error::SessionError, places::Held};
use crate::{
    limits,
    proto::{VariableValue, request},
};

// Nearly all are requests, so boxing those would save nothing.
#[allow(clippy::large_enum_variant)]
pub enum Work {
    Request(Option<request::Type>),
    Unlock {
        id: String,
        variables: Vec<VariableValue>,
    },
}

pub struct Queued {
    pub work: Work,
    /// Among the session's requests, counting from 1.
    pub place: u64,
    pub cancel: CancellationToken,
    pub room: Room,
}

/// The right to run.
pub type Slot = Held;

/// What a request holds while it waits.
pub struct Room {
    /// With the first request, if one was free.
    pub slot: Option<Slot>,
    pub _bytes: Option<Either<OwnedSemaphorePermit, Held>>,
}

pub struct Inbox {
    state: Mutex<State>,
    ending: CancellationToken,
    /// For the large requests that a running session may hold whatever the queue holds.
    pub own_room: Arc<Semaphore>,
    /// How many of the session's calls can still send.
    senders: watch::Sender<usize>,
}

struct State {
    /// `None` once no more requests follow.
    queue: Option<mpsc::Sender<Queued>>,
    /// Shared by the requests that the next Cancel applies to.
    cancel: CancellationToken,
    received: u64,
    last_is_apply: bool,
    /// The place of the latest Plan that failed.
    failed_plan: Option<u64>,
    /// The place of the request after which a follower has found the run complete.
    complete_at: Option<u64>,
}

impl Inbox {
    /// Every request's token is a child of `ending`. `received` is how many have come before.
    pub fn new(ending: CancellationToken, received: u64) -> (Self, mpsc::Receiver<Queued>) {
        let (queue, queued) = mpsc::channel(limits::REQUESTS_AHEAD);
        let state = State {
            queue: Some(queue),
            cancel: ending.child_token(),
            received,
            last_is_apply: false,
            failed_plan: None,
            complete_at: None,
        };
        let inbox = Self {
            state: Mutex::new(state),
            ending,
            own_room: Arc::new(Semaphore::new(limits::OWN_REQUESTS)),
            senders: watch::Sender::new(0),
        };
        (inbox, queued)
    }

    pub fn received(&self) -> u64 {
        self.state.lock().received
    }

    /// Returns the request's place.
    pub fn push(&self, work: Work, room: Room) -> Result<u64, SessionError> {
        let mut state = self.state.lock();
        let is_apply = matches!(work, Work::Request(Some(request::Type::Apply(_))));
        let queued = Queued {
            work,
            place: state.received + 1,
            cancel: state.cancel.clone(),
            room,
        };
        let queue = state.queue.as_ref().ok_or(SessionError::Closed)?;
        if let Err(TrySendError::Full(_)) = queue.try_send(queued) {
            return Err(SessionError::TooFarAhead(limits::REQUESTS_AHEAD));
        }
        state.received += 1;
        state.last_is_apply = is_apply;
        Ok(state.received)
    }

    /// The token of the requests so far.
    pub fn token(&self) -> CancellationToken {
        self.state.lock().cancel.clone()
    }

    /// Cancels the requests so far.
    pub fn cancel(&self) {
        std::mem::replace(&mut self.state.lock().cancel, self.ending.child_token()).cancel();
    }

    /// No more requests follow. Those already received still run.
    pub fn close(&self) {
        self.state.lock().queue = None;
    }

    pub fn add_sender(&self) {
        self.senders.send_modify(|count| *count += 1);
    }

    pub fn remove_sender(&self) {
        let mut state = self.state.lock();
        self.senders.send_modify(|count| *count -= 1);
        if *self.senders.borrow() == 0 && state.complete_at == Some(state.received) {
            state.queue = None;
        }
    }

    pub fn last_is_apply(&self) -> bool {
        self.state.lock().last_is_apply
    }

    pub fn note_failed_plan(&self, place: u64) {
        self.state.lock().failed_plan = Some(place);
    }

    /// If the last request was an Apply or a Plan that failed, closes once no call can send another.
    pub fn close_if_complete(&self) {
        let mut state = self.state.lock();
        if state.last_is_apply || state.failed_plan == Some(state.received) {
            state.complete_at = Some(state.received);
        }
    }

    /// Waits until no call has been able to send for this long.
    pub async fn unattended_for(&self, time: Duration) {
        let mut senders = self.senders.subscribe();
        while senders.wait_for(|count| *count == 0).await.is_ok()
            && timeout(time, senders.changed()).await.is_ok()
        {}
    }
}
