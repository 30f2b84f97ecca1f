//! The end of a call by which a front end reads responses.

use std::{future::pending, io, sync::Arc};

use prost::Message;
use tokio::time::timeout;
use tonic::{Code, Status};

use super::{
    call::{Call, Target},
    confirmation::Confirmation,
    error::SessionError,
    places::Held,
};
use crate::{
    events::{Cursor, End, Event},
    proto::Response,
    runs::KeptRun,
    task::blocking,
};

/// Dropping this cancels a session that is no run.
pub struct Responses {
    call: Arc<Call>,
    cursor: Cursor,
    has_ended: bool,
    _place: Option<Held>,
}

impl Responses {
    /// `place` is that of a call among those that have attached.
    pub(super) fn new(call: Arc<Call>, after: u64, place: Option<Held>) -> Self {
        Self {
            cursor: Cursor::new(after, call.shared.context.metrics.clone()),
            call,
            has_ended: false,
            _place: place,
        }
    }

    /// The next response. An error is the last item. It is safe to cancel.
    pub async fn next(&mut self) -> Option<Result<Response, Status>> {
        if self.has_ended {
            return None;
        }
        let next = tokio::select! {
            biased;
            refusal = refusal_in_run(&self.call) => Ok(Err(Err(refusal))),
            next = read(&self.call, &mut self.cursor) => next,
        };
        match next.unwrap_or_else(|error| Err(Err(SessionError::from(error).into()))) {
            Ok(event) => Some(Ok(self.hand_out(event))),
            Err(end) => self.end(end).await.err().map(Err),
        }
    }

    pub fn confirmation(&self) -> &Confirmation {
        &self.call.confirmation
    }

    fn hand_out(&self, event: Event) -> Response {
        if event.is_result() {
            (self.confirmation()).sent(event.entry, event.response.encoded_len());
        }
        match self.call.is_of_run() {
            true => event.response,
            false => Response {
                sequence: 0,
                ..event.response
            },
        }
    }

    async fn end(&mut self, end: End) -> End {
        let is_imposed =
            |status: &Status| matches!(status.code(), Code::Cancelled | Code::Unavailable);
        let refusal = self.call.refusal.get();
        if refusal.is_none() && (self.call.is_of_run() || end.as_ref().is_err_and(is_imposed)) {
            self.confirmation().wait_for_client().await;
        }
        self.has_ended = true;
        end.map_err(|own| refusal.cloned().unwrap_or(own))
    }
}

/// A session that is no run is cancelled instead, and its call first gets the reply to that.
async fn refusal_in_run(call: &Call) -> Status {
    let refusal = call.refusal.wait().await;
    match call.is_of_run() {
        true => refusal.clone(),
        false => pending().await,
    }
}

async fn read(call: &Call, cursor: &mut Cursor) -> io::Result<Result<Event, End>> {
    let (kept, session_id) = match &call.target {
        Target::Here(session) => return cursor.follow(&session.outbox.events).await,
        Target::Stored { kept, session_id } => (&**kept, session_id),
    };
    let mut end = None;
    loop {
        // A run's end is stored after its events, so they are read once more when it shows.
        match (cursor.read(|after| kept.events_after(after))?, end) {
            (Some(event), _) => return Ok(Ok(event)),
            (None, Some(end)) => return Ok(Err(end)),
            (None, None) => end = blocking(|| end_of(kept, session_id))?,
        }
        let drained = call.shared.admission.drained();
        if end.is_none() && timeout(kept.poll_interval(), drained).await.is_ok() {
            end = Some(Err(SessionError::ShuttingDown.into()));
        }
    }
}

fn end_of(kept: &dyn KeptRun, session_id: &str) -> io::Result<Option<End>> {
    Ok(match kept.read()? {
        Some(run) if run.session_id == session_id => run.ended.map(|ended| ended.of_calls()),
        _ => Some(Err(Status::not_found("the run has been removed"))),
    })
}

impl Drop for Responses {
    fn drop(&mut self) {
        if let Some(session) = self.call.session() {
            session.lose_call();
        }
    }
}
