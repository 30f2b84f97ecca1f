//! Takes over a run whose daemon is gone: follows its apply to the end, or says that it crashed.

use std::{
    io,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::time::sleep;
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    entry::{Caller, Session},
    error::SessionError,
    life,
    outbox::Outbox,
    patience::patiently,
    shared::Shared,
};
use crate::{
    build,
    command::{Phase, Replay},
    events::EventLog,
    process::Monitor,
    proto::{ApplyComplete, ErrorKind, LogLevel, ParseComplete, PlanComplete, response},
    recovery::{Claim, Entry, possibly_existing_warning},
    runs::{OpenRun, Request, Run, RunDir, Working},
    task::blocking,
    tenant::Tenant,
};

/// Finding monitors reads every process, so it is done at one poll in so many.
const POLLS_PER_SEARCH: u32 = 20;

/// Does nothing to a run that has ended or that a daemon has.
pub fn adopt(shared: &Arc<Shared>, dir: &RunDir) -> io::Result<()> {
    if shared.settings.runs.is_none() {
        return Ok(());
    }
    let events = Arc::new(EventLog::new(shared.runs.scratch()));
    let Some(open) = shared.runs.take(dir, Arc::clone(&events))? else {
        return Ok(());
    };
    let build_logs = shared.settings.engine.build_logs.as_ref();
    // It starts nothing, and runs whatever its tenant's share.
    let tenant = Arc::new(Tenant {
        name: open.run().tenant.clone(),
        ..Tenant::default()
    });
    let is_applying = open.run().working.iter().any(|it| it.entry.is_some());
    let outbox = Outbox::new(events, Some(open));
    let (session, _) = Session::new(outbox, Caller::Client, tenant, build_logs);
    if is_applying {
        session.reporter.enter(Phase::Apply);
    }
    let Some(ticket) = shared.admission.readmit(&session) else {
        return Ok(());
    };
    session.has_slot.store(true, Ordering::Relaxed);
    let adopted = Adopted {
        shared: Arc::clone(shared),
        cancel: session.inbox.token(),
        session: Arc::clone(&session),
    };
    let (span, interval) = (life::span(&session), shared.settings.heartbeat_interval);
    let work = async move { (adopted.finish().await, ticket) };
    tokio::spawn(life::run(session, interval, work).instrument(span));
    Ok(())
}

struct Adopted {
    shared: Arc<Shared>,
    session: Arc<Session>,
    cancel: CancellationToken,
}

impl Adopted {
    /// Answers the request that was running. Those behind it were only in the old daemon's memory.
    async fn finish(&self) -> Result<(), SessionError> {
        let outbox = &self.session.outbox;
        let open = outbox.run.wait().await;
        let run = open.run().clone();
        tracing::info!(run = run.id, "adopted a run");
        outbox.set_threshold(LogLevel::try_from(run.log_level).unwrap_or(LogLevel::Trace));
        if run.boot != Run::this_boot() {
            let why = "The machine was restarted, and the last lines before that may be missing";
            outbox.events.skip_ahead(why);
            outbox.note(|run| run.boot = Run::this_boot());
        }
        let last = self.patiently(|| open.dir.events().last_reply()).await?;
        let last = last.and_then(|event| Some((event.sequence(), event.response.r#type?)));
        // The pieces of a large plan come ahead of its answer.
        let last = last.filter(|(_, reply)| reply.is_answer());
        match (&run.working, last) {
            (Some(working), Some((sequence, reply))) if sequence > working.after => {
                outbox.note_reply(&reply)
            }
            (Some(working), _) => self.answer(open, working).await?,
            (None, _) => {}
        }
        Err(SessionError::Crashed("before the run was done".into()))
    }

    async fn answer(&self, open: &OpenRun, working: &Working) -> Result<(), SessionError> {
        let error = "the daemon stopped during this request; nothing was applied".to_owned();
        let (error_kind, mut entry) = (ErrorKind::Crash.into(), None);
        let reply = match (working.request, &working.entry) {
            (Request::Parse, _) => response::Type::Parse(ParseComplete {
                error,
                ..ParseComplete::default()
            }),
            (Request::Plan, _) => response::Type::Plan(PlanComplete {
                error,
                error_kind,
                ..PlanComplete::default()
            }),
            (Request::Apply, None) => response::Type::Apply(ApplyComplete {
                error,
                error_kind,
                state: self.patiently(|| open.dir.client_state()).await?,
                ..ApplyComplete::default()
            }),
            (Request::Apply, Some(id)) => {
                entry = Some(id.clone());
                let complete = self.follow_apply(open, id).await?;
                let succeeded = complete.error.is_empty();
                tracing::info!(succeeded, "the adopted apply has ended");
                response::Type::Apply(complete)
            }
        };
        self.session.outbox.reply(reply, entry);
        Ok(())
    }

    async fn follow_apply(&self, open: &OpenRun, id: &str) -> Result<ApplyComplete, SessionError> {
        let (reporter, ledgers) = (&self.session.reporter, &self.shared.ledgers);
        let mut replay = Replay::new(
            reporter,
            open.dir.journal(),
            self.session.outbox.events.lines(),
        );
        let (mut polls, mut is_interrupted) = (0, false);
        while !self.patiently(|| ledgers.has_ended(id)).await? {
            // No log is worth a result, so a journal that cannot be read is passed over.
            let has_moved = replay.advance().unwrap_or(false);
            let interrupt = self.cancel.is_cancelled() && !is_interrupted;
            if polls % POLLS_PER_SEARCH == 0 || interrupt {
                // After an error the next poll tries again.
                is_interrupted |= blocking(|| self.mind_monitors(id, interrupt)).unwrap_or(false);
            }
            polls = polls.wrapping_add(1);
            match has_moved {
                true => tokio::task::yield_now().await,
                false => sleep(ledgers.poll_interval()).await,
            }
        }
        // The record is read ahead of the rest of the journal, as the next build takes it over.
        let claim = self.patiently(|| self.claim(open, id)).await?;
        let described = blocking(|| build::from_record(&claim));
        while replay.advance().unwrap_or(false) {
            tokio::task::yield_now().await;
        }
        let (output, timings) = replay.finish();
        let complete = build::resumed_result(&claim, described, output);
        let outcome = claim.basis().and_then(Entry::outcome);
        let warnings = outcome
            .into_iter()
            .flat_map(|it| it.doubts.warnings.clone());
        for warning in warnings.chain(possibly_existing_warning(&complete.possibly_existing)) {
            reporter.warn(warning);
        }
        Ok(ApplyComplete {
            timings,
            ..complete
        })
    }

    /// Shows the session's monitors and keeps them running. Returns whether it has interrupted one.
    fn mind_monitors(&self, entry: &str, interrupt: bool) -> io::Result<bool> {
        let monitors = Monitor::of_session(&self.session.id)?;
        for monitor in &monitors {
            match interrupt {
                true => monitor.interrupt()?,
                false => drop(monitor.resume_if_stopped()),
            }
        }
        let pids = monitors.iter().map(|monitor| monitor.process.id.pid);
        self.session.reporter.status().monitors = pids.collect();
        Ok(interrupt && (!monitors.is_empty() || self.shared.ledgers.cancel_elsewhere(entry)?))
    }

    fn claim(&self, open: &OpenRun, id: &str) -> io::Result<Claim> {
        let ledgers = &self.shared.ledgers;
        let gone = format!("the recovery record {id} was dropped, or a later build took it over");
        let entry = ledgers.entry(id)?;
        let entry = entry.ok_or_else(|| io::Error::new(io::ErrorKind::InvalidData, gone))?;
        Claim::resume(ledgers.clone(), entry, open.dir.client_state()?)
    }

    /// The session's end also ends the attempts.
    async fn patiently<T>(&self, read: impl Fn() -> io::Result<T>) -> Result<T, SessionError> {
        let read = tokio::select! {
            biased;
            read = patiently(Duration::MAX, &read) => read,
            () = self.session.ending.cancelled() => blocking(&read),
        };
        read.map_err(|error| {
            SessionError::Crashed(format!(
                "during a request whose result cannot be read: {error}; see `provisionerd recover list`"
            ))
        })
    }
}
