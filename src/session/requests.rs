//! The end of a call by which a front end sends requests.

use std::sync::{Arc, atomic::Ordering};

use prost::Message;
use tokio_util::either::Either;
use tonic::Status;

use super::{
    call::{Call, Target},
    entry::Session,
    error::SessionError,
    inbox::{Room, Work},
};
use crate::{
    limits,
    proto::{Config, VariableValue, request},
    runs::{KeptRun, Order, Run, RunError},
    task::blocking,
};

/// Dropping this without [`Self::close`] cancels a session that is no run.
pub struct Requests {
    call: Arc<Call>,
    /// A call that has only attached is a follower.
    has_sent: bool,
    is_closed: bool,
}

impl Requests {
    pub(super) fn new(call: Arc<Call>) -> Self {
        if let Some(session) = call.session() {
            session.inbox.add_sender();
        }
        Self {
            call,
            has_sent: false,
            is_closed: false,
        }
    }

    /// Queues a request. Cancel and Acknowledge act at once.
    pub fn send(&mut self, request: impl Into<Option<request::Type>>) {
        if self.call.refusal.initialized() {
            return;
        }
        let is_first = !std::mem::replace(&mut self.has_sent, true) && !self.call.is_of_run();
        let taken = match (request.into(), &self.call.target) {
            (request, Target::Here(session)) if is_first => self.open(session, request),
            (Some(request::Type::Acknowledge(_)), _) => {
                return self.call.confirmation.acknowledged();
            }
            (request, Target::Here(session)) => self.pass_on(session, request),
            (request, Target::Stored { kept, .. }) => blocking(|| pass_to_stored(&**kept, request)),
        };
        taken.unwrap_or_else(|error| self.fail(error));
    }

    /// Asks to release a backend's state lock. A failure ends the session.
    pub fn unlock(&mut self, id: String, variables: Vec<VariableValue>) {
        let bytes = variables.iter().map(Message::encoded_len).sum();
        if let Some(session) = self.call.session() {
            let queued = self.enqueue(session, Work::Unlock { id, variables }, bytes);
            queued.unwrap_or_else(|error| self.fail(error));
        }
    }

    /// Whether [`Self::close`] would end a run whose last request was no Apply.
    pub fn may_yet_apply_in_run(&self) -> bool {
        let waits = |session: &Session| session.is_run() && !session.inbox.last_is_apply();
        self.has_sent && self.call.session().is_some_and(waits)
    }

    /// Says that no more requests follow. Those already sent still run.
    ///
    /// A follower's close must not end a run that waits for its own client's Apply.
    pub fn close(mut self) {
        self.is_closed = true;
        self.call
            .confirmation
            .client_is_done(!self.call.is_of_run());
        match &self.call.target {
            _ if self.call.refusal.initialized() => {}
            Target::Here(session) if self.has_sent || !session.is_run() => session.inbox.close(),
            Target::Here(session) => session.inbox.close_if_complete(),
            Target::Stored { kept, .. } if self.has_sent => {
                let ordered = blocking(|| kept.order(Order::Close));
                ordered.unwrap_or_else(|error| self.fail(RunError::Io(error).into()));
            }
            Target::Stored { .. } => {}
        }
    }

    /// Gives the call up, because a request cannot be read.
    pub fn break_off(self, why: Status) {
        let _ = self.call.refusal.set(why);
    }

    /// Takes a session's first request, which can make it a run.
    fn open(&self, session: &Session, request: Option<request::Type>) -> Result<(), SessionError> {
        let slot = self.call.shared.admission.free_slot(&session.tenant);
        session.has_slot.store(slot.is_some(), Ordering::Relaxed);
        let room = self.room_for(session, encoded_len(request.as_ref()))?;
        if let Some(request::Type::Config(config)) = &request {
            if config.explicit_acknowledge {
                self.call.confirmation.require_acknowledgement();
            }
            if !config.run_id.is_empty() && session.outlive_calls() {
                blocking(|| self.create_run(session, config))?;
            }
        }
        let queued = (session.inbox).push(Work::Request(request), Room { slot, ..room });
        queued.map(drop)
    }

    fn create_run(&self, session: &Session, config: &Config) -> Result<(), RunError> {
        let run = Run::new(config, session.id.clone(), session.tenant.name.clone());
        let events = Arc::clone(&session.outbox.events);
        let open = self.call.shared.runs.create(run, &config.state, events)?;
        // Only a session's first request gets here.
        let _ = session.outbox.run.set(open);
        Ok(())
    }

    fn pass_on(
        &self,
        session: &Session,
        request: Option<request::Type>,
    ) -> Result<(), SessionError> {
        match &request {
            Some(request::Type::Cancel(_)) => {
                session.inbox.cancel();
                return Ok(());
            }
            Some(request::Type::Config(_) | request::Type::Attach(_)) | None
                if session.is_run() =>
            {
                return Err(SessionError::of_misplaced(request.as_ref()));
            }
            _ if session.is_run() && session.inbox.received() >= limits::RUN_REQUESTS => {
                return Err(SessionError::TooManyRequests);
            }
            // Two calls have answered one plan.
            Some(request::Type::Apply(apply))
                if session.is_run()
                    && apply.saved_plan.is_empty()
                    && session.inbox.last_is_apply() =>
            {
                return Ok(());
            }
            Some(request::Type::Plan(plan)) => plan.metadata.iter().for_each(|it| session.note(it)),
            _ => {}
        }
        let bytes = encoded_len(request.as_ref());
        self.enqueue(session, Work::Request(request), bytes)
    }

    fn enqueue(&self, session: &Session, work: Work, bytes: usize) -> Result<(), SessionError> {
        let place = session.inbox.push(work, self.room_for(session, bytes)?)?;
        (session.outbox).note(|run| run.requests = run.requests.max(place));
        Ok(())
    }

    fn room_for(&self, session: &Session, bytes: usize) -> Result<Room, SessionError> {
        let has_slot = session.has_slot.load(Ordering::Relaxed);
        let bytes = if has_slot && bytes <= limits::SMALL_REQUEST {
            None
        } else if has_slot && let Ok(own) = Arc::clone(&session.inbox.own_room).try_acquire_owned()
        {
            Some(Either::Left(own))
        } else {
            let admission = &self.call.shared.admission;
            Some(Either::Right(admission.queue_room(&session.tenant, bytes)?))
        };
        Ok(Room {
            slot: None,
            _bytes: bytes,
        })
    }

    /// One call's mistake never interrupts a run.
    fn fail(&self, error: SessionError) {
        match self.call.session() {
            Some(session) if !session.is_run() => session.end(error),
            _ => drop(self.call.refusal.set(error.into())),
        }
    }
}

fn encoded_len(request: Option<&request::Type>) -> usize {
    request.map_or(0, request::Type::encoded_len)
}

/// A run that has ended ignores requests, so that its call can go on to say how it ended.
fn pass_to_stored(kept: &dyn KeptRun, request: Option<request::Type>) -> Result<(), SessionError> {
    let run = kept.read().map_err(RunError::Io)?;
    match request {
        _ if run.is_none_or(|run| run.ended.is_some()) => Ok(()),
        Some(request::Type::Cancel(_)) => Ok(kept.order(Order::Cancel).map_err(RunError::Io)?),
        _ => Err(SessionError::Elsewhere),
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        if !self.is_closed {
            self.call.confirmation.client_is_done(false);
        }
        if let Some(session) = self.call.session() {
            session.inbox.remove_sender();
            if !self.is_closed {
                session.lose_call();
            }
        }
    }
}
