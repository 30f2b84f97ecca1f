//! Runs as clients see them: attaching to one, listing them, cancelling one.

use std::{io, sync::Arc};

use super::{
    adoption,
    call::{Call, Target},
    entry::Session,
    error::SessionError,
    requests::Requests,
    responses::Responses,
    sessions::Sessions,
};
use crate::{
    proto::{self, AttachRequest},
    runs::{Filter, KeptRun, Order, Run, RunError},
    task::blocking,
};

impl Sessions {
    /// Opens another call to a run, whether it is this daemon's, another's, or over.
    pub fn attach(&self, request: &AttachRequest) -> Result<(Requests, Responses), SessionError> {
        let after = u64::try_from(request.after_sequence);
        let after = after.map_err(|_| SessionError::NegativeSequence)?;
        let place = self.shared.attached.try_take(&self.tenant, 1);
        let place = place.ok_or(SessionError::TooManyCalls)?;
        let call = blocking(|| self.call_to(&request.run_id, after))?;
        let requests = Requests::new(Arc::clone(&call));
        Ok((requests, Responses::new(call, after, Some(place))))
    }

    /// Newest first, each with its place in the listing.
    pub fn list_runs(
        &self,
        mut filter: Filter,
        size: usize,
    ) -> io::Result<Vec<(proto::runs::Run, String)>> {
        filter.tenant.clone_from(&self.tenant.name);
        let describe = |run: Run| Ok((self.describe_run(&run)?, run.place()));
        blocking(|| {
            self.shared
                .runs
                .page(&filter, size)?
                .into_iter()
                .map(describe)
                .collect()
        })
    }

    pub fn get_run(&self, id: &str) -> Result<proto::runs::Run, RunError> {
        blocking(|| Ok(self.describe_run(&self.shared.runs.find(&self.tenant.name, id)?.1)?))
    }

    pub fn cancel_run(&self, id: &str) -> Result<(), RunError> {
        blocking(|| {
            let (dir, run) = self.shared.runs.find(&self.tenant.name, id)?;
            // First, so that it holds whatever becomes of this daemon.
            let ordered = self.shared.runs.kept(&dir).order(Order::Cancel);
            match self.session_of(&run) {
                Some(session) => session.end(SessionError::CancelledByOperator),
                None => ordered?,
            }
            Ok(())
        })
    }

    /// Removes a run that has ended, without waiting for its time.
    pub fn remove_run(&self, id: &str) -> Result<(), RunError> {
        let runs = &self.shared.runs;
        blocking(|| Ok(runs.remove(&runs.dir(&self.tenant.name, id)?)?))
    }

    fn call_to(&self, id: &str, after: u64) -> Result<Arc<Call>, RunError> {
        let (dir, run) = self.shared.runs.find(&self.tenant.name, id)?;
        if run.ended.is_none() && self.session_of(&run).is_none() {
            adoption::adopt(&self.shared, &dir)?;
        }
        let (session, kept) = (self.session_of(&run), self.shared.runs.kept(&dir));
        let events: &dyn KeptRun = if session.is_some() { &dir } else { &*kept };
        let read = events.last_result(after)?;
        let last = match (&read, &run.ended) {
            (None, Some(_)) => events.last_result(u64::MAX)?,
            _ => None,
        };
        let target = match session {
            Some(session) => Target::Here(session),
            None => Target::Stored {
                kept,
                session_id: run.session_id,
            },
        };
        let call = Call::new(&self.shared, target);
        call.confirmation.resume(read, last);
        Ok(call)
    }

    /// A session whose run another replica has taken over does not count.
    fn session_of(&self, run: &Run) -> Option<Arc<Session>> {
        let session = self.shared.admission.session(&run.session_id)?;
        let is_current = (session.outbox.run.get()).is_none_or(|it| it.run().copy() == run.copy());
        is_current.then_some(session)
    }

    fn describe_run(&self, run: &Run) -> io::Result<proto::runs::Run> {
        let mut described = run.to_proto();
        if run.ended.is_some() {
            return Ok(described);
        }
        if let Some(session) = self.session_of(run) {
            described.phase = session.reporter.status().phase.name();
            described.requests = session.inbox.received().max(run.requests).cast_signed();
            described.last_sequence = session.outbox.events.last().cast_signed();
        } else if let Ok(dir) = self.shared.runs.dir(&run.tenant, &run.id) {
            described.last_sequence = self.shared.runs.kept(&dir).last_sequence()?.cast_signed();
        }
        Ok(described)
    }
}
