//! The task of one session: it takes requests in their legal order, one at a time.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio::sync::mpsc;
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};
use tracing::Instrument;

use super::{
    admission::Ticket,
    entry::Session,
    error::SessionError,
    outbox::Outgoing,
    shared::Shared,
    stream::{Queued, Work},
    workspace,
};
use crate::{
    build::{self, Build, BuildError, Options},
    command::Phase,
    proto::{
        ApplyRequest, Config, Log, LogLevel, Metadata, ParseComplete, PlanComplete, PlanRequest,
        request, response,
    },
    recovery::Claim,
    task::blocking,
    template::UnpackError,
};

pub struct Actor {
    shared: Arc<Shared>,
    session: Arc<Session>,
    inbox: mpsc::Receiver<Queued>,
    ticket: Ticket,
    claim: Claim,
    /// Until it has been unpacked.
    config: Option<(Queued, Arc<Options>)>,
    build: Option<Build>,
}

impl Actor {
    pub async fn run(
        shared: Arc<Shared>,
        session: Arc<Session>,
        inbox: mpsc::Receiver<Queued>,
        ticket: Ticket,
        claim: Claim,
    ) {
        let heartbeat = heartbeat(Arc::clone(&session), shared.settings.heartbeat_interval);
        let heartbeat = AbortOnDropHandle::new(tokio::spawn(heartbeat));
        let mut actor = Self {
            shared,
            session: Arc::clone(&session),
            inbox,
            ticket,
            claim,
            config: None,
            build: None,
        };
        // A task of its own, so that even a panic ends the call rather than leaving it open.
        let served = async move {
            let outcome = actor.serve().await;
            blocking(|| actor.close());
            outcome
        };
        let outcome = tokio::spawn(served.in_current_span())
            .await
            .unwrap_or(Err(SessionError::Panicked));
        drop(heartbeat);
        match &outcome {
            Ok(()) => tracing::debug!("session closed"),
            Err(error) => {
                let cause = error.to_string();
                tracing::info!(cause = %session.reporter.mask(&cause), "session ended");
                session.reporter.transcribe(LogLevel::Error, &cause);
            }
        }
        session.outbox.push(Outgoing::End(outcome));
    }

    /// Removes the session's directory, unless it may hold the only copy of a state.
    fn close(self) {
        if let Some(build) = self.build.filter(|_| !self.claim.is_unsettled())
            && let Err(error) = build.close()
        {
            tracing::warn!(%error, "cannot remove the session's directory; trying again later");
        }
    }

    async fn serve(&mut self) -> Result<(), SessionError> {
        self.configure().await?;
        // The token of the request that a Cancel hit. Those queued behind it are dropped.
        let mut answered: Option<CancellationToken> = None;
        while let Some(Queued { work, cancel, .. }) = self.next().await? {
            if answered.as_ref() == Some(&cancel) {
                continue;
            }
            let reply = match work {
                Work::Request(Some(request::Type::Parse(_))) => self.parse(&cancel).await?,
                Work::Request(Some(request::Type::Plan(request))) => {
                    self.plan(&request, &cancel).await?
                }
                Work::Request(Some(request::Type::Apply(request))) => {
                    self.apply(request, &cancel).await?
                }
                Work::Request(Some(_)) => return Err(SessionError::SecondConfig),
                Work::Request(None) => return Err(SessionError::EmptyRequest),
                Work::Unlock { id, variables } => {
                    let build = self
                        .unpacked(&cancel)
                        .await?
                        .ok_or(SessionError::Disconnected)?;
                    return build
                        .unlock(&id, &variables, &cancel)
                        .await
                        .map_err(|failure| SessionError::Unlock(failure.into()));
                }
            };
            let entry = self.claim.basis().map(|entry| entry.id.clone());
            answered = cancel.is_cancelled().then_some(cancel);
            self.session
                .outbox
                .push(Outgoing::Response(Box::new(reply), entry));
        }
        Ok(())
    }

    async fn configure(&mut self) -> Result<(), SessionError> {
        let mut first = self.next().await?.ok_or(SessionError::ConfigNeeded)?;
        let config = config_of(&first).ok_or(SessionError::ConfigNeeded)?;
        let level = LogLevel::from_str_name(&config.provisioner_log_level.to_ascii_uppercase());
        self.session
            .outbox
            .set_threshold(level.unwrap_or(LogLevel::Trace));
        let options = Arc::new(Options::new(config)?);
        blocking(|| self.claim.present(config.state.clone()));
        if let Some(slot) = first.slot.take() {
            self.ticket.occupy(slot);
        }
        let cancel = first.cancel.clone();
        self.config = Some((first, options));
        if self.unpacked(&cancel).await?.is_none()
            && !self.ticket.is_running()
            && self.inbox.is_empty()
        {
            return Err(SessionError::CancelledInQueue);
        }
        Ok(())
    }

    /// The next request, or `None` when the client has sent its last.
    async fn next(&mut self) -> Result<Option<Queued>, SessionError> {
        self.session.reporter.enter(Phase::Idle);
        let (session, patience) = (&self.session, self.shared.settings.idle_timeout);
        let next = async {
            session.outbox.room().await;
            self.inbox.recv().await
        };
        tokio::select! {
            biased;
            () = session.ending.cancelled() => Err(session.cause_of_end()),
            next = tokio::time::timeout(patience, next) => next.map_err(|_| SessionError::Idle(patience)),
        }
    }

    /// Waits for a slot and unpacks the template, unless that is done. `None` if it is cancelled.
    async fn unpacked(
        &mut self,
        cancel: &CancellationToken,
    ) -> Result<Option<&mut Build>, SessionError> {
        let Self {
            shared,
            session,
            ticket,
            ..
        } = self;
        if let Some((first, options)) = &self.config
            && let Some(config) = config_of(first)
        {
            if !ticket.is_running() {
                session.reporter.enter(Phase::Queued);
                let what = || {
                    format!(
                        "a free slot: this session is queued behind {} running",
                        shared.settings.max_sessions
                    )
                };
                let turn = session
                    .reporter
                    .waiting_for(what, cancel.run_until_cancelled(ticket.wait_for_slot()));
                match turn.await.transpose()? {
                    None if session.ending.is_cancelled() => return Err(session.cause_of_end()),
                    None => return Ok(None),
                    Some(()) => {}
                }
                session.has_slot.store(true, Ordering::Relaxed);
            }
            session.reporter.enter(Phase::Unpacking);
            let (context, reporter) = (Arc::clone(&shared.context), Arc::clone(&session.reporter));
            let terms = session.caller.terms();
            match blocking(|| {
                Build::unpack(
                    context,
                    reporter,
                    &session.id,
                    config,
                    Arc::clone(options),
                    cancel,
                )
            }) {
                Err(UnpackError::Cancelled) => return Ok(None),
                build => (self.build, self.config) = (Some(build?.on(terms)), None),
            }
        }
        Ok(self.build.as_mut())
    }

    async fn parse(&mut self, cancel: &CancellationToken) -> Result<response::Type, SessionError> {
        let reporter = Arc::clone(&self.session.reporter);
        let complete = match self.unpacked(cancel).await? {
            Some(build) => {
                reporter.enter(Phase::Parse);
                build.parse()
            }
            None => ParseComplete {
                error: BuildError::CANCELLED.to_string(),
                ..ParseComplete::default()
            },
        };
        self.conclude("parse", &complete.error, cancel);
        Ok(response::Type::Parse(complete))
    }

    async fn plan(
        &mut self,
        request: &PlanRequest,
        cancel: &CancellationToken,
    ) -> Result<response::Type, SessionError> {
        self.unpacked(cancel).await?;
        let metadata = request.metadata.clone().unwrap_or_default();
        record_in_span(&metadata);
        let Self {
            shared,
            session,
            claim,
            build,
            ..
        } = self;
        let planned = async {
            let build = build.as_mut().ok_or(BuildError::CANCELLED)?;
            build.expect_plan(request)?;
            if !request.speculative {
                workspace::enter(shared, session, claim, build, &metadata, cancel).await?;
            }
            Ok::<_, BuildError>(build.plan(request, claim, cancel).await)
        };
        let mut complete = planned.await.unwrap_or_else(PlanComplete::from);
        complete.error = self.session.reporter.mask(&complete.error).into_owned();
        self.conclude("plan", &complete.error, cancel);
        Ok(response::Type::Plan(complete))
    }

    async fn apply(
        &mut self,
        mut request: ApplyRequest,
        cancel: &CancellationToken,
    ) -> Result<response::Type, SessionError> {
        if !request.saved_plan.is_empty() {
            self.unpacked(cancel).await?;
        } else if !self.build.as_ref().is_some_and(Build::has_plan) {
            return Err(SessionError::PlanNeeded);
        }
        let Self {
            shared,
            session,
            claim,
            build,
            ..
        } = self;
        let applied = async {
            let build = build.as_mut().ok_or(BuildError::CANCELLED)?;
            build.expect_apply(&request)?;
            let mut saved = None;
            if !request.saved_plan.is_empty() {
                saved = Some(build.expect_saved(&mut request)?);
                let metadata = request.metadata.clone().unwrap_or_default();
                record_in_span(&metadata);
                session.note(&metadata);
                workspace::enter(shared, session, claim, build, &metadata, cancel).await?;
            }
            Ok(build.apply(&request, saved, claim, cancel).await)
        };
        let complete = match applied.await {
            Ok(complete) => complete,
            Err(refusal) => build::apply_result(&self.claim, Err(refusal)),
        };
        self.conclude("apply", &complete.error, cancel);
        Ok(response::Type::Apply(complete))
    }

    fn conclude(&self, request: &'static str, error: &str, cancel: &CancellationToken) {
        let outcome = match (error.is_empty(), cancel.is_cancelled()) {
            (true, _) => "succeeded",
            (false, true) => "canceled",
            (false, false) => "failed",
        };
        self.shared
            .context
            .metrics
            .request_finished(request, outcome);
        if !error.is_empty() {
            let text = format!("{request} {outcome}: {error}");
            self.session.reporter.transcribe(LogLevel::Error, &text);
        }
        tracing::info!(
            error = (!error.is_empty()).then_some(error),
            "{request} {outcome}"
        );
    }
}

fn record_in_span(metadata: &Metadata) {
    tracing::Span::current()
        .record("workspace_id", &metadata.workspace_id)
        .record("build_id", &metadata.workspace_build_id);
}

fn config_of(queued: &Queued) -> Option<&Config> {
    match &queued.work {
        Work::Request(Some(request::Type::Config(config))) => Some(config),
        _ => None,
    }
}

/// Breaks every long silence, whatever the log level, so that no control plane takes it for a hang.
async fn heartbeat(session: Arc<Session>, interval: Duration) {
    loop {
        let (threshold, last) = session.outbox.threshold_and_last();
        if let Some(left) = interval.checked_sub(last.elapsed()) {
            tokio::time::sleep(left).await;
            continue;
        }
        let activity = session.reporter.status().describe();
        match activity {
            Some(text) => {
                let log = Log::new(threshold.max(LogLevel::Info), session.reporter.mask(&text));
                session.reporter.transcribe(log.level(), &log.output);
                session.outbox.log(&log);
            }
            None => tokio::time::sleep(interval / 2).await,
        }
    }
}
