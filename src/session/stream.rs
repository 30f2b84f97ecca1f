//! The two ends by which a front end holds a session.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::SystemTime,
};

use parking_lot::Mutex;
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use super::{
    admission::Slot,
    confirmation::Confirmation,
    entry::{Caller, Session},
    error::SessionError,
    outbox::{Outbox, Outgoing},
    shared::Shared,
};
use crate::{
    command::Reporter,
    limits,
    proto::{VariableValue, request, response},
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
    pub cancel: CancellationToken,
    /// With the first request, if one was free.
    pub slot: Option<Slot>,
    pub _room: Option<OwnedSemaphorePermit>,
}

/// Dropping this without [`Self::close`] cancels the session.
pub struct Requests {
    shared: Arc<Shared>,
    session: Arc<Session>,
    queue: Option<mpsc::Sender<Queued>>,
    /// Shared by the requests that the next Cancel applies to.
    cancel: CancellationToken,
    /// For the large requests that a running session may hold whatever the queue holds.
    own_room: Arc<Semaphore>,
    begun: bool,
}

/// Dropping this cancels the session.
pub struct Events {
    session: Arc<Session>,
    ended: bool,
}

pub(super) fn create(
    shared: &Arc<Shared>,
    caller: Caller,
) -> (Arc<Session>, Requests, Events, mpsc::Receiver<Queued>) {
    let outbox = Arc::new(Outbox::new(
        shared.settings.data_dir.clone(),
        shared.context.metrics.clone(),
    ));
    let sink = Arc::clone(&outbox);
    let id = uuid::Uuid::new_v4().to_string();
    let build_logs = shared.settings.engine.build_logs.as_ref();
    let transcript = build_logs.map(|logs| logs.transcript(&id));
    let session = Arc::new(Session {
        id,
        opened: SystemTime::now(),
        reporter: Arc::new(Reporter::new(transcript, move |log| sink.log(&log))),
        outbox,
        metadata: Mutex::default(),
        caller,
        has_slot: AtomicBool::new(false),
        ending: CancellationToken::new(),
        cause: Mutex::default(),
        confirmation: Confirmation::new(shared.ledgers.clone()),
    });
    let (queue, inbox) = mpsc::channel(limits::REQUESTS_AHEAD);
    let requests = Requests {
        shared: Arc::clone(shared),
        session: Arc::clone(&session),
        queue: Some(queue),
        cancel: session.ending.child_token(),
        own_room: Arc::new(Semaphore::new(limits::OWN_REQUESTS)),
        begun: false,
    };
    let events = Events {
        session: Arc::clone(&session),
        ended: false,
    };
    (session, requests, events, inbox)
}

impl Requests {
    /// Queues a request. Cancel and Acknowledge act at once.
    pub fn send(&mut self, request: impl Into<Option<request::Type>>) {
        let request = request.into();
        match &request {
            Some(request::Type::Cancel(_)) if self.begun => {
                return std::mem::replace(&mut self.cancel, self.session.ending.child_token())
                    .cancel();
            }
            Some(request::Type::Acknowledge(_)) if self.begun => {
                return self.session.confirmation.acknowledged();
            }
            Some(request::Type::Config(config)) if config.explicit_acknowledge => {
                self.session.confirmation.require_acknowledgement()
            }
            Some(request::Type::Plan(plan)) => {
                plan.metadata.iter().for_each(|it| self.session.note(it))
            }
            _ => {}
        }
        let bytes = request.as_ref().map_or(0, request::Type::encoded_len);
        self.enqueue(Work::Request(request), bytes);
    }

    /// Asks to release a backend's state lock. A failure ends the session.
    pub fn unlock(&mut self, id: String, variables: Vec<VariableValue>) {
        let bytes = variables.iter().map(Message::encoded_len).sum();
        self.enqueue(Work::Unlock { id, variables }, bytes);
    }

    /// Says that no more requests follow. Those already sent still run.
    pub fn close(mut self) {
        self.session.confirmation.client_is_done(true);
        self.queue = None;
    }

    fn room_for(&self, bytes: usize) -> Result<Option<OwnedSemaphorePermit>, SessionError> {
        if self.session.has_slot.load(Ordering::Relaxed) {
            if bytes <= limits::SMALL_REQUEST {
                return Ok(None);
            }
            if let Ok(own) = Arc::clone(&self.own_room).try_acquire_owned() {
                return Ok(Some(own));
            }
        }
        self.shared.admission.queue_room(bytes).map(Some)
    }

    fn enqueue(&mut self, work: Work, bytes: usize) {
        let admission = &self.shared.admission;
        let slot = if self.begun {
            None
        } else {
            admission.free_slot()
        };
        self.begun = true;
        if slot.is_some() {
            self.session.has_slot.store(true, Ordering::Relaxed);
        }
        let room = match self.room_for(bytes) {
            Ok(room) => room,
            Err(full) => return self.session.end(full),
        };
        let queued = Queued {
            work,
            cancel: self.cancel.clone(),
            slot,
            _room: room,
        };
        if let Some(queue) = &self.queue
            && let Err(mpsc::error::TrySendError::Full(_)) = queue.try_send(queued)
        {
            self.session
                .end(SessionError::TooFarAhead(limits::REQUESTS_AHEAD));
        }
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        if self.queue.is_some() {
            self.session.confirmation.client_is_done(false);
            self.session.end(SessionError::Disconnected);
        }
    }
}

impl Events {
    /// The next response. An error is the last item.
    pub async fn next(&mut self) -> Option<Result<response::Type, SessionError>> {
        if self.ended {
            return None;
        }
        match self.session.outbox.next().await {
            Outgoing::Response(response, entry) => {
                if matches!(*response, response::Type::Apply(_)) {
                    self.confirmation().sent(entry, response.encoded_len());
                }
                Some(Ok(*response))
            }
            Outgoing::End(outcome) => {
                if let Err(SessionError::CancelledByOperator | SessionError::ShuttingDown) = outcome
                {
                    self.confirmation().wait_for_client().await;
                }
                self.ended = true;
                outcome.err().map(Err)
            }
        }
    }

    pub fn confirmation(&self) -> &Confirmation {
        &self.session.confirmation
    }
}

impl Drop for Events {
    fn drop(&mut self) {
        self.session.end(SessionError::Disconnected);
    }
}
