//! A job's session: its requests one at a time, with their output sent to the job's log.

use std::collections::BTreeMap;

use bytes::Bytes;

use crate::{
    coder::{job_updates::JobUpdates, outcome::JobFailure},
    coder_provider::terms::Terms,
    proto::{
        ApplyComplete, ApplyRequest, AttachRequest, CancelRequest, Config, Log, ParseComplete,
        ParseRequest, PlanComplete, PlanRequest, Stage, WorkspaceTransition, coderd::LogSource,
        request, response,
    },
    session::{Caller, Requests, Responses, Sessions},
};

/// The stage of a plan that tells what a running workspace has.
pub const PERSISTENT: &str = "Detecting persistent resources";

/// That of a build's plan.
pub const PLANNING: Heading = (LogSource::Provisioner, "Planning Infrastructure");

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
    responses: Responses,
    /// Of the latest plan. Init comes first, so the plan's own output opens its stage.
    plan_stage: Option<Heading>,
    /// Of the latest line that has one.
    stage: Option<Heading>,
    /// The server has the responses up to this one from an earlier daemon.
    logged: i64,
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
        let (mut requests, responses) = opened.map_err(JobFailure::new)?;
        requests.send(request::Type::Config(Config {
            template_source_archive: template.archive.clone(),
            // The state is delivered when the server has it, not when this module does.
            explicit_acknowledge: true,
            ..config
        }));
        Ok(Self {
            updates,
            requests: Some(requests),
            responses,
            plan_stage: None,
            stage: None,
            logged: 0,
        })
    }

    /// Attaches to the run of a build that an earlier daemon began, if there is one.
    pub async fn resume(updates: &'a JobUpdates, sessions: &Sessions) -> Option<Self> {
        let attach = AttachRequest {
            run_id: updates.entry.stored().run_id(),
            after_sequence: 0,
        };
        let (requests, responses) = sessions.attach(&attach).ok()?;
        Some(Self {
            updates,
            requests: Some(requests),
            responses,
            plan_stage: Some(PLANNING),
            stage: None,
            logged: updates.entry.logged().await,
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
        let (source, stage) = self.apply_stage();
        self.updates.open(source, stage);
        self.send(request::Type::Apply(apply))?;
        self.result().await
    }

    /// Reads on to the answer to an Apply.
    pub async fn result(&mut self) -> Result<ApplyComplete, JobFailure> {
        loop {
            if let response::Type::Apply(applied) = self.answer().await? {
                let entry = self.responses.confirmation().latest();
                self.updates.entry.stored().recovery_id = entry.unwrap_or_default();
                return Ok(applied);
            }
        }
    }

    /// Ends the session and waits for it, so that its slot and its workspace are free again.
    pub async fn close(mut self) {
        if let Some(requests) = self.requests.take() {
            requests.close();
        }
        while self.responses.next().await.is_some() {}
    }

    async fn ask(&mut self, request: request::Type) -> Result<response::Type, JobFailure> {
        self.send(request)?;
        self.answer().await
    }

    fn send(&mut self, request: request::Type) -> Result<(), JobFailure> {
        match &mut self.requests {
            Some(requests) if !self.updates.cancel.is_cancelled() => requests.send(request),
            _ => return Err(JobFailure::canceled()),
        }
        Ok(())
    }

    async fn answer(&mut self) -> Result<response::Type, JobFailure> {
        let cancel = &self.updates.cancel;
        loop {
            // A flood of output is always ready, and would keep this thread from other tasks.
            tokio::task::consume_budget().await;
            tokio::select! {
                next = self.responses.next() => match next {
                    Some(Ok(response)) => match response.r#type {
                        Some(response::Type::Log(log)) => self.forward(&log, response.sequence),
                        other => return other.ok_or_else(mismatch),
                    },
                    Some(Err(status)) => return Err(JobFailure::new(status.message())),
                    None if cancel.is_cancelled() => return Err(JobFailure::canceled()),
                    None => return Err(JobFailure::new("the session ended without an answer")),
                },
                () = cancel.cancelled(), if self.requests.is_some() => self.interrupt(),
            }
        }
    }

    /// Closing as well makes the responses end even if the request is dropped without an answer.
    fn interrupt(&mut self) {
        if let Some(mut requests) = self.requests.take() {
            requests.send(request::Type::Cancel(CancelRequest {}));
            requests.close();
        }
    }

    fn forward(&mut self, log: &Log, sequence: i64) {
        self.stage = match log.stage() {
            Stage::Init => Some((LogSource::Provisioner, "Initializing Terraform Directory")),
            Stage::Plan => self.plan_stage,
            Stage::Apply => Some(self.apply_stage()),
            // The graph is drawn beside the plan.
            Stage::Unspecified | Stage::Graph => self.stage,
        };
        if (1..=self.logged).contains(&sequence) {
            return;
        }
        if let Some((source, stage)) = self.stage {
            self.updates.open(source, stage);
        }
        self.updates.forward(log.level(), &log.output, sequence);
    }

    fn apply_stage(&self) -> Heading {
        let transition = self.updates.entry.stored().transition.unwrap_or_default();
        let stage = match transition.try_into().unwrap_or_default() {
            WorkspaceTransition::Start => "Starting workspace",
            WorkspaceTransition::Stop => "Stopping workspace",
            WorkspaceTransition::Destroy => "Destroying workspace",
        };
        (LogSource::ProvisionerDaemon, stage)
    }
}

fn mismatch() -> JobFailure {
    JobFailure::new("the session answered another request than the one it was given")
}
