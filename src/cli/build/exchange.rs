//! Talks to the daemon during a build: shows its progress, and turns Ctrl-C into Cancel.

use std::time::Duration;

use tokio::time::{sleep, timeout};
use tonic::Status;

use crate::{
    cli::{
        failure::{Exit, Failure},
        render::Progress,
    },
    client::{Client, Session, is_lost},
    daemon::signals::{self, Signals},
    proto::{
        ApplyComplete, ApplyRequest, Change, Config, Log, LogLevel, PlanComplete, PlanRequest,
        request, response, runs::Run,
    },
    terraform::{
        outputs,
        plan::changes::{self, Changes},
    },
};

/// A daemon that understands this field also lists a plan's changes.
pub const DESCRIBE: &str = "PlanRequest.describe";

const FRAME: Duration = Duration::from_millis(100);

/// How long the daemon gets to end a session that has nothing left to do.
const CLOSE_TIMEOUT: Duration = Duration::from_secs(30);

pub struct Exchange {
    session: Session,
    progress: Progress,
    signals: Signals,
    pub interrupted: bool,
    /// Whether a run is to go on without this client.
    has_left: bool,
}

impl Exchange {
    pub async fn open(client: &Client, config: Config, verbose: bool) -> Result<Self, Failure> {
        let mut signals = Signals::listen(signals::build())?;
        let session = tokio::select! {
            session = client.session(config) => session?,
            _ = signals.next() => return Err(Failure::new(Exit::Interrupted, "interrupted")),
        };
        Ok(Self {
            session,
            progress: Progress::new(verbose),
            signals,
            interrupted: false,
            has_left: false,
        })
    }

    pub fn understands(&self, field: &str) -> bool {
        self.session.understands(field)
    }

    /// Whether this status has cut the client off from a run that another one began.
    pub fn has_lost_joined_run(&self, status: &Status) -> bool {
        self.session.has_joined() && (self.has_left || is_lost(status))
    }

    /// After the plan: whether the run has had its Apply from another client.
    pub async fn applies_anyway(&mut self) -> Result<bool, Status> {
        tokio::select! {
            biased;
            is_behind = self.session.is_behind() => is_behind,
            _ = self.signals.next() => Err(self.leave()),
        }
    }

    /// Fails if the daemon would ignore a part of the request.
    pub fn check_apply(&self, request: &ApplyRequest) -> Result<(), Status> {
        self.session.check(&request::Type::Apply(request.clone()))
    }

    pub async fn plan(&mut self, request: PlanRequest) -> Result<PlanComplete, Status> {
        match self.ask(request::Type::Plan(request)).await? {
            response::Type::Plan(complete) if self.understands(DESCRIBE) => Ok(complete),
            response::Type::Plan(complete) => Ok(with_changes(complete)),
            response::Type::Apply(_) => Err(joined_unlike("with")),
            _ => Err(Status::internal("the daemon did not answer with a plan")),
        }
    }

    pub async fn apply(&mut self, request: ApplyRequest) -> Result<ApplyComplete, Status> {
        match self.ask(request::Type::Apply(request)).await? {
            response::Type::Apply(complete) => Ok(with_outputs(complete)),
            response::Type::Plan(_) => Err(joined_unlike("without")),
            _ => Err(Status::internal("the daemon did not answer with an apply")),
        }
    }

    pub fn warn(&mut self, text: &str) {
        self.progress.log(&Log::new(LogLevel::Warn, text));
    }

    pub fn acknowledge(&self) {
        self.session.acknowledge();
    }

    /// Sends a run all its requests, and leaves it to the daemon.
    pub async fn detach(&mut self, requests: Vec<request::Type>) -> Result<Run, Failure> {
        requests.iter().try_for_each(|it| self.session.check(it))?;
        requests
            .into_iter()
            .try_for_each(|it| self.session.send(it))?;
        self.has_left = true;
        tokio::select! {
            run = self.session.detach() => Ok(run?),
            _ = self.signals.next() => Err(Failure::new(Exit::Interrupted, "interrupted; the run may have begun")),
        }
    }

    /// Waits for the daemon to end the call, so that it has read every request.
    pub async fn close(mut self) {
        self.session.close();
        if self.has_left {
            // Long enough for the close to go out. Without it, the run would wait for a request.
            sleep(FRAME).await;
        } else {
            let _ = timeout(CLOSE_TIMEOUT, self.reply()).await;
        }
    }

    async fn ask(&mut self, request: request::Type) -> Result<response::Type, Status> {
        // No request may follow a Cancel. A reply is then to another client's.
        if !self.interrupted {
            self.session.send(request)?;
        }
        let ended = || Status::unavailable("the daemon ended the session without a result");
        self.reply().await?.ok_or_else(ended)
    }

    /// The next reply that is not a log.
    async fn reply(&mut self) -> Result<Option<response::Type>, Status> {
        loop {
            tokio::select! {
                biased;
                _ = self.signals.next() => self.interrupt()?,
                reply = self.session.next() => match reply? {
                    Some(response::Type::Log(log)) => self.progress.log(&log),
                    other => return Ok(other),
                },
                () = sleep(FRAME) => self.progress.tick(),
            }
        }
    }

    /// A second signal leaves a run. Leaving any other session would leave the state file behind.
    fn interrupt(&mut self) -> Result<(), Status> {
        if self.interrupted && self.session.is_run() {
            return Err(self.leave());
        }
        self.warn("Interrupted. Waiting for the engine to stop and save its state.");
        if !self.interrupted {
            self.interrupted = true;
            self.session.cancel();
        }
        Ok(())
    }

    fn leave(&mut self) -> Status {
        self.has_left = true;
        Status::cancelled("interrupted twice")
    }
}

fn joined_unlike(how: &str) -> Status {
    Status::invalid_argument(format!("the run began {how} --plan, so join it {how} that"))
}

/// Lists the changes that an older daemon leaves in the plan's JSON.
fn with_changes(plan: PlanComplete) -> PlanComplete {
    let change = |change: changes::Change| Change {
        address: change.address,
        action: change.action.name().into(),
        previous_address: change.previous_address.unwrap_or_default(),
        import_id: change.import_id.unwrap_or_default(),
        reason: change.reason.unwrap_or_default(),
        attributes: Vec::new(),
    };
    // A build that made no plan has no changes.
    let found = Changes::parse(&plan.plan).unwrap_or_default();
    PlanComplete {
        has_changes: !found.resources.is_empty() || !found.outputs.is_empty(),
        changes: found.resources.into_iter().map(change).collect(),
        drift: found.drift.into_iter().map(change).collect(),
        output_changes: found.outputs.into_iter().map(change).collect(),
        ..plan
    }
}

/// An older daemon sends none, and no daemon does after a failure. The state may have them.
fn with_outputs(mut apply: ApplyComplete) -> ApplyComplete {
    if apply.outputs.is_empty() {
        apply.outputs = outputs::read(&apply.state).unwrap_or_default();
    }
    apply
}
