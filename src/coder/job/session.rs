//! A job's session: its requests one at a time, with their output sent to the job's log.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{
    coder::{job_updates::JobUpdates, outcome::JobFailure},
    coder_provider::terms::Terms,
    proto::{
        ApplyComplete, ApplyRequest, CancelRequest, Config, Log, ParseComplete, ParseRequest,
        PlanComplete, PlanRequest, Stage, coderd::LogSource, request, response,
    },
    session::{Caller, Events, Requests, Sessions},
};

/// The stage of a plan that tells what a running workspace has.
pub const PERSISTENT: &str = "Detecting persistent resources";

/// Who opens a stage of the job's log, and its name.
type Heading = (LogSource, &'static str);

/// What every kind of job needs to open its session.
pub struct Template<'a> {
    pub sessions: &'a Sessions,
    pub archive: Bytes,
    pub trace_context: BTreeMap<String, String>,
}

pub struct JobSession<'a> {
    updates: &'a JobUpdates,
    /// `None` once the session has been told to end.
    requests: Option<Requests>,
    events: Events,
    /// Of the latest plan. Init comes first, so the plan's own output opens its stage.
    plan_stage: Option<Heading>,
}

impl<'a> JobSession<'a> {
    pub fn open(
        updates: &'a JobUpdates,
        template: &Template<'_>,
        config: Config,
        terms: Terms,
    ) -> Result<Self, JobFailure> {
        let opened = template
            .sessions
            .open(Caller::Coder(terms), &template.trace_context);
        let (mut requests, events) = opened.map_err(JobFailure::new)?;
        requests.send(request::Type::Config(Config {
            template_source_archive: template.archive.clone(),
            // The state is delivered when the server has it, not when this module does.
            explicit_acknowledge: true,
            ..config
        }));
        Ok(Self {
            updates,
            requests: Some(requests),
            events,
            plan_stage: None,
        })
    }

    pub async fn parse(&mut self) -> Result<ParseComplete, JobFailure> {
        let request = request::Type::Parse(ParseRequest {});
        match self.ask(request).await? {
            response::Type::Parse(parsed) if parsed.error.is_empty() => Ok(parsed),
            response::Type::Parse(parsed) => Err(JobFailure::new(parsed.error)),
            _ => Err(mismatch()),
        }
    }

    pub async fn plan(
        &mut self,
        plan: PlanRequest,
        stage: Heading,
    ) -> Result<PlanComplete, JobFailure> {
        self.plan_stage = Some(stage);
        match self.ask(request::Type::Plan(plan)).await? {
            response::Type::Plan(planned) if planned.error.is_empty() => Ok(planned),
            response::Type::Plan(planned) => Err(JobFailure::new(planned.error)),
            _ => Err(mismatch()),
        }
    }

    /// A failed apply is `Ok` too, as it has state.
    pub async fn apply(&mut self, apply: ApplyRequest) -> Result<ApplyComplete, JobFailure> {
        match self.ask(request::Type::Apply(apply)).await? {
            response::Type::Apply(applied) => {
                let entry = self.events.confirmation().latest();
                self.updates.entry.stored().recovery_id = entry.unwrap_or_default();
                Ok(applied)
            }
            _ => Err(mismatch()),
        }
    }

    /// Ends the session and waits for it, so that its slot and its workspace are free again.
    pub async fn close(mut self) {
        if let Some(requests) = self.requests.take() {
            requests.close();
        }
        while self.events.next().await.is_some() {}
    }

    async fn ask(&mut self, request: request::Type) -> Result<response::Type, JobFailure> {
        let cancel = &self.updates.cancel;
        match &mut self.requests {
            Some(requests) if !cancel.is_cancelled() => requests.send(request),
            _ => return Err(JobFailure::canceled()),
        };
        loop {
            // A flood of output is always ready, and would keep this thread from other tasks.
            tokio::task::consume_budget().await;
            tokio::select! {
                event = self.events.next() => match event {
                    Some(Ok(response::Type::Log(log))) => self.forward(&log),
                    Some(Ok(answer)) => return Ok(answer),
                    Some(Err(error)) => return Err(JobFailure::new(error)),
                    None if cancel.is_cancelled() => return Err(JobFailure::canceled()),
                    None => return Err(JobFailure::new("the session ended without an answer")),
                },
                () = cancel.cancelled(), if self.requests.is_some() => self.interrupt(),
            }
        }
    }

    /// Closing as well makes the events end even if the request is dropped without an answer.
    fn interrupt(&mut self) {
        if let Some(mut requests) = self.requests.take() {
            requests.send(request::Type::Cancel(CancelRequest {}));
            requests.close();
        }
    }

    fn forward(&self, log: &Log) {
        let heading = match log.stage() {
            Stage::Init => Some((LogSource::Provisioner, "Initializing Terraform Directory")),
            Stage::Plan => self.plan_stage,
            // The graph is drawn beside the plan, and an apply's stage is open already.
            Stage::Unspecified | Stage::Graph | Stage::Apply => None,
        };
        if let Some((source, stage)) = heading {
            self.updates.open(source, stage);
        }
        self.updates.log(log.level(), &log.output);
    }
}

fn mismatch() -> JobFailure {
    JobFailure::new("the session answered another request than the one it was given")
}
