//! The task of one session: it takes requests in their legal order, one at a time.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use prost::Message;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    admission::Ticket,
    entry::{Caller, Session},
    error::SessionError,
    inbox::{Queued, Work},
    shared::Shared,
    workspace,
};
use crate::{
    build::{self, Build, BuildError, Options},
    command::Phase,
    limits,
    proto::{
        self, ApplyRequest, Config, LogLevel, Metadata, ParseComplete, PlanComplete, PlanRequest,
        request, response,
    },
    recovery::{Claim, LeaseLost},
    runs::Request,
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
    ) -> (Result<(), SessionError>, Ticket) {
        let mut actor = Self {
            shared,
            session,
            inbox,
            ticket,
            claim,
            config: None,
            build: None,
        };
        let outcome = actor.serve().await;
        (outcome, blocking(|| actor.close()))
    }

    /// Removes the session's directory, unless it may hold the only copy of a state.
    fn close(self) -> Ticket {
        if let Some(build) = self.build.filter(|_| !self.claim.is_unsettled())
            && let Err(error) = build.close()
        {
            tracing::warn!(%error, "cannot remove the session's directory; trying again later");
        }
        self.ticket
    }

    async fn serve(&mut self) -> Result<(), SessionError> {
        self.configure().await?;
        // The token of the request that a Cancel hit. Those queued behind it are dropped.
        let mut answered: Option<CancellationToken> = None;
        while let Some(Queued {
            work,
            place,
            cancel,
            ..
        }) = self.next().await?
        {
            if answered.as_ref() == Some(&cancel) {
                continue;
            }
            let outbox = &self.session.outbox;
            let reply = match work {
                Work::Request(Some(request::Type::Parse(_))) => {
                    outbox.begin(Request::Parse, place);
                    self.parse(&cancel).await?
                }
                Work::Request(Some(request::Type::Plan(request))) => {
                    outbox.begin(Request::Plan, place);
                    self.plan(&request, &cancel).await?
                }
                Work::Request(Some(request::Type::Apply(request))) => {
                    outbox.begin(Request::Apply, place);
                    self.apply(request, &cancel).await?
                }
                Work::Request(other) => return Err(SessionError::of_misplaced(other.as_ref())),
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
            let has_failed = match &reply {
                response::Type::Parse(parse) => !parse.error.is_empty(),
                response::Type::Plan(plan) => !plan.error.is_empty(),
                response::Type::Apply(apply) => !apply.error.is_empty(),
                _ => false,
            };
            if has_failed && matches!(reply, response::Type::Plan(_)) {
                self.session.inbox.note_failed_plan(place);
            }
            // After a success the client waits for the next reply, as the Cancel may have come later.
            answered = (has_failed && cancel.is_cancelled()).then_some(cancel);
            let entry = self.claim.basis().map(|entry| entry.id.clone());
            self.session.outbox.reply(reply, entry);
        }
        Ok(())
    }

    async fn configure(&mut self) -> Result<(), SessionError> {
        let mut first = self.next().await?.ok_or(SessionError::ConfigNeeded)?;
        let config = config_of(&first).ok_or(SessionError::ConfigNeeded)?;
        self.session.outbox.set_threshold(config.log_level());
        let options = Arc::new(Options::new(config, &self.session.tenant)?);
        blocking(|| self.claim.present(config.state.clone()));
        if let Some(slot) = first.room.slot.take() {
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
            session.outbox.events.room().await;
            self.inbox.recv().await
        };
        let idle = async {
            match session.is_run() {
                true => session.inbox.unattended_for(patience).await,
                false => tokio::time::sleep(patience).await,
            }
        };
        // Its client can confirm the result at the next daemon.
        let done_in_drain = async {
            self.shared.admission.closed().await;
            session.inbox.unattended_for(Duration::ZERO).await;
        };
        let is_done = session.is_run() && session.inbox.last_is_apply();
        tokio::select! {
            biased;
            () = session.ending.cancelled() => Err(session.cause_of_end()),
            next = next => Ok(next),
            () = done_in_drain, if is_done => Ok(None),
            () = idle => Err(SessionError::Idle(patience)),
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
                let what = || "a free slot: this session is queued".into();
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
            // Any Plan reuses the engine's files, which may still hold the only copy of a state.
            if !request.speculative || claim.is_unsettled() {
                workspace::enter(shared, session, claim, build, &metadata, cancel).await?;
            }
            Ok::<_, BuildError>(build.plan(request, claim, cancel).await)
        };
        let mut complete = planned.await.unwrap_or_else(PlanComplete::from);
        complete.error = self.session.reporter.mask(&complete.error).into_owned();
        self.conclude("plan", &complete.error, cancel);
        if self.session.caller == Caller::Client {
            self.send_modules_ahead(&mut complete);
        }
        Ok(response::Type::Plan(complete))
    }

    /// Takes the module files out of a plan that is too large for one message.
    fn send_modules_ahead(&self, plan: &mut PlanComplete) {
        if plan.module_files.is_empty() || plan.encoded_len() <= limits::INLINE_PLAN {
            return;
        }
        let (upload, pieces) = proto::chunks(&std::mem::take(&mut plan.module_files));
        plan.module_files_hash = upload.data_hash.clone();
        let outbox = &self.session.outbox;
        outbox.reply(response::Type::DataUpload(upload), None);
        for piece in pieces {
            outbox.reply(response::Type::ChunkPiece(piece), None);
        }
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
        if blocking(|| self.claim.is_fenced()) {
            return Err(SessionError::Fenced(LeaseLost));
        }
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
