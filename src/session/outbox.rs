//! What a session says: it goes to its log and, in a run, to the run's record.

use std::{io, sync::Arc, time::Instant};

use parking_lot::Mutex;
use tokio::sync::SetOnce;
use tonic::{Code, Status};

use super::error::SessionError;
use crate::{
    command::Sink,
    events::{End, EventLog},
    proto::{Log, LogLevel, response},
    runs::{self, OpenRun, Run, Verdict, Working},
    segments::Segments,
    task::blocking,
};

pub struct Outbox {
    pub events: Arc<EventLog>,
    /// Set before the session's first event, if it is a run.
    pub run: SetOnce<OpenRun>,
    said: Mutex<Said>,
}

struct Said {
    threshold: LogLevel,
    last_at: Instant,
    /// Of the last reply.
    verdict: Verdict,
    /// The place of the last Apply that was answered.
    applied: Option<u64>,
}

impl Outbox {
    pub fn new(events: Arc<EventLog>, run: Option<OpenRun>) -> Self {
        let said = Said {
            threshold: LogLevel::Trace,
            last_at: Instant::now(),
            verdict: Verdict::default(),
            applied: None,
        };
        Self {
            events,
            run: SetOnce::new_with(run),
            said: Mutex::new(said),
        }
    }

    pub fn set_threshold(&self, level: LogLevel) {
        self.said.lock().threshold = level;
    }

    /// The lowest level that is sent, and when anything last was.
    pub fn threshold_and_last(&self) -> (LogLevel, Instant) {
        let said = self.said.lock();
        (said.threshold, said.last_at)
    }

    /// Changes the run's record, if there is one. After a failure, its next save tries again.
    pub fn note(&self, change: impl FnOnce(&mut Run)) {
        if let Some(open) = self.run.get() {
            change(&mut open.run());
            let _ = blocking(|| open.save());
        }
    }

    /// Says which request the next reply is for.
    pub fn begin(&self, request: runs::Request, place: u64) {
        let working = Working {
            request,
            place,
            after: self.events.last(),
            entry: None,
        };
        self.note(|run| (run.requests, run.working) = (run.requests.max(place), Some(working)));
    }

    /// `entry` is the id of the ledger's entry whose outcome the reply carries.
    pub fn reply(&self, reply: response::Type, entry: Option<String>) {
        self.note_reply(&reply);
        self.events.add_reply(reply, entry);
    }

    /// Takes up a reply for the run's verdict.
    pub fn note_reply(&self, reply: &response::Type) {
        let place = (self.run.get()).and_then(|open| Some(open.run().working.as_ref()?.place));
        let mut said = self.said.lock();
        said.last_at = Instant::now();
        said.applied = place.filter(|_| matches!(reply, response::Type::Apply(_)));
        if let Some(verdict) = Verdict::of_reply(reply) {
            said.verdict = verdict;
        }
    }

    /// Stores a run's end. Returns how the session's calls end. `cause` is the error's masked text.
    pub fn conclude(&self, failure: Option<(&SessionError, &str)>) -> End {
        let Some(open) = self.run.get() else {
            return failure.map_or(Ok(()), |(error, cause)| {
                Err(Status::new(error.code(), cause))
            });
        };
        let (mut verdict, applied) = {
            let said = self.said.lock();
            (said.verdict.clone(), said.applied)
        };
        let mut end = Ok(());
        // Nothing is cut short in a run whose last request was an Apply that has its answer.
        if let Some((error, cause)) = failure.filter(|_| applied != Some(open.run().requests)) {
            if verdict.error.is_empty() {
                verdict = Verdict::new(cause, error.kind());
            }
            end = Err(match error.code() {
                // That would tell a client to attach again.
                Code::Unavailable => Status::aborted(cause),
                code => Status::new(code, cause),
            });
        }
        if let Err(error) = blocking(|| open.end(verdict, &end)) {
            tracing::warn!(%error, "cannot store the run's end; trying again later");
        }
        end
    }
}

impl Sink for Outbox {
    fn add_logs(&self, mut logs: Vec<Log>, line: Option<u64>) {
        let mut said = self.said.lock();
        logs.retain(|log| log.level() >= said.threshold);
        if !logs.is_empty() {
            said.last_at = Instant::now();
        }
        drop(said);
        self.events.add_logs(logs, line);
    }

    fn begin_apply(&self, entry: &str) -> io::Result<Option<Segments>> {
        let open = self.run.get();
        open.map(|open| open.begin_apply(entry)).transpose()
    }
}
