//! One build as a naive control plane runs it, with or without a fault.
//!
//! It stores the state that ApplyComplete brings, and knows nothing of recovery.

use std::time::{Duration, Instant};

use crate::{
    DEADLINE,
    call::Call,
    fault::{self, Hit, Kind},
    schedule::{Fault, Moment},
    site::{self, Site},
    support::{ApplyRequest, CancelRequest, Request, Response},
    violation::{Check, Verdict, Violation},
    workspace::{Pace, Workspace},
};

/// How soon a fault that found no victim looks again.
const RETRY: Duration = Duration::from_millis(15);

/// How a warning says that resources may exist outside the state.
const DOUBTS: [&str; 2] = ["possibly exist", "not seen to begin, but could have"];

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    /// The daemon said why.
    Failed(String),
    /// The connection was lost.
    Broken(String),
    Hung,
}

#[derive(Debug)]
pub struct Report {
    pub ending: Ending,
    pub ended: Instant,
    pub hit: Option<Hit>,
    pub logs: Vec<String>,
    /// Whether ApplyComplete was stored.
    pub stored: bool,
    pub possibly_existing: Vec<String>,
}

pub struct Attempt<'a> {
    site: &'a Site,
    workspace: &'a mut Workspace,
    call: Call,
    fault: Option<Fault>,
    /// When the fault next looks for its victim.
    due: Option<Instant>,
    report: Report,
}

impl<'a> Attempt<'a> {
    /// Connects, so that another build's fault cannot come too early for this one.
    pub fn open(site: &'a Site, workspace: &'a mut Workspace, fault: Option<Fault>) -> Self {
        Self {
            call: Call::open(&site.socket),
            site,
            workspace,
            fault,
            due: None,
            report: Report {
                ending: Ending::Hung,
                ended: Instant::now(),
                hit: None,
                logs: Vec::new(),
                stored: false,
                possibly_existing: Vec::new(),
            },
        }
    }

    pub fn run(mut self) -> Report {
        let ending = self.build().err().unwrap_or(Ending::Succeeded);
        let has_answer = matches!(ending, Ending::Succeeded | Ending::Failed(_));
        self.report.ending = match has_answer.then(|| self.close()) {
            Some(Err(Ending::Hung)) => Ending::Hung,
            _ => ending,
        };
        self.report.ended = Instant::now();
        self.report
    }

    fn build(&mut self) -> Result<(), Ending> {
        let (pace, began) = (self.workspace.pace, Instant::now());
        let is_cold = self.fault.is_some_and(|it| it.moment == Moment::Init);
        let request = self.workspace.plan();
        let metadata = request.metadata.clone();
        self.call
            .send(Request::Config(self.workspace.config(is_cold)));
        self.call.send(Request::Plan(request));
        self.enter(Moment::Init, pace.plan / 2)?;
        self.enter(Moment::Plan, pace.plan)?;
        match self.reply()? {
            Some(Response::Plan(plan)) => succeeded(plan.error)?,
            other => panic!("got {other:?} instead of PlanComplete"),
        }
        let plan = began.elapsed();

        self.enter(Moment::Between, Duration::ZERO)?;
        self.call.send(Request::Apply(ApplyRequest {
            metadata,
            ..ApplyRequest::default()
        }));
        self.enter(Moment::Apply, pace.apply)?;
        let applied = match self.reply()? {
            Some(Response::Apply(applied)) => applied,
            other => panic!("got {other:?} instead of ApplyComplete"),
        };
        let apply = began.elapsed() - plan;

        self.due = None;
        self.enter(Moment::Delivery, Duration::ZERO)?;
        self.workspace.state = applied.state.into();
        (self.report.stored, self.report.possibly_existing) = (true, applied.possibly_existing);
        succeeded(applied.error)?;
        if self.report.hit.is_none() && !is_cold && self.workspace.changed_machines() {
            self.workspace.pace = Pace { plan, apply };
        }
        Ok(())
    }

    fn close(&mut self) -> Result<(), Ending> {
        self.due = None;
        self.call.close_sending();
        let unread = self.reply()?;
        assert!(unread.is_none(), "got {unread:?} after the last reply");
        Ok(())
    }

    /// Sets the fault off, if this is its moment.
    fn enter(&mut self, moment: Moment, length: Duration) -> Result<(), Ending> {
        match self.fault.filter(|fault| fault.moment == moment) {
            Some(_) if length.is_zero() => return self.strike(),
            Some(fault) => self.due = Some(Instant::now() + length * fault.percent / 100),
            None => {}
        }
        Ok(())
    }

    /// The next response that is not a log.
    fn reply(&mut self) -> Result<Option<Response>, Ending> {
        let deadline = Instant::now() + DEADLINE;
        loop {
            match self.call.read(self.due.unwrap_or(deadline).min(deadline)) {
                Some(Ok(Some(Response::Log(log)))) => self.report.logs.push(log.output),
                Some(Ok(other)) => return Ok(other),
                // A status that the daemon sent has no source.
                Some(Err(status)) if std::error::Error::source(&status).is_none() => {
                    return Err(Ending::Failed(status.message().into()));
                }
                Some(Err(status)) => return Err(Ending::Broken(status.message().into())),
                None if Instant::now() >= deadline => return Err(Ending::Hung),
                None => self.strike()?,
            }
        }
    }

    fn strike(&mut self) -> Result<(), Ending> {
        let (site, id, fault) = (self.site, &self.workspace.id, self.fault.unwrap());
        let strike = || fault::strike(site, id, fault);
        self.report.hit = self.call.stay_alive_during(strike);
        if self.report.hit.is_none() {
            self.due = Some(Instant::now() + RETRY);
            return Ok(());
        }
        self.due = None;
        match fault.kind {
            Kind::Cancel => self.call.send(Request::Cancel(CancelRequest {})),
            Kind::Disconnect => return Err(Ending::Broken("the client hung up".into())),
            Kind::StallClient => Check::InTime
                .await_none(|| site::sessions(&site.daemon(), id))
                .map_err(|_| Ending::Hung)?,
            _ => {}
        }
        Ok(())
    }
}

fn succeeded(error: String) -> Result<(), Ending> {
    match error.is_empty() {
        true => Ok(()),
        false => Err(Ending::Failed(error)),
    }
}

impl Report {
    /// Whether the client was told that a resource may exist outside the state.
    pub fn warns_of(&self, address: &str) -> bool {
        let doubts = |line: &str| DOUBTS.iter().any(|doubt| line.contains(doubt));
        let warns = |line: &String| doubts(line) && line.contains(address);
        self.possibly_existing.iter().any(|it| it == address) || self.logs.iter().any(warns)
    }

    /// Whether these faults could keep this build's creation of a resource out of the state.
    pub fn may_have_lost(&self, address: &str, faults: &[Kind]) -> bool {
        let finished = format!("{address}: Creation complete");
        let was_saved = faults.iter().all(|kind| kind.spares_the_engine())
            && self.logs.iter().any(|line| line.starts_with(&finished));
        !was_saved && !faults.iter().all(|kind| kind.is_gentle())
    }

    /// Whether the error or the log speaks of this fault.
    pub fn shows(&self, kind: Kind) -> bool {
        matches!(&self.ending, Ending::Failed(error) if kind.is_named_in(error))
            || self.logs.iter().any(|line| kind.is_named_in(line))
    }

    /// A build may fail only of one of these faults, and must say so.
    pub fn check_ending(&self, faults: &[Kind]) -> Verdict {
        let is_explained = match &self.ending {
            Ending::Succeeded => true,
            Ending::Failed(error) => faults.iter().any(|kind| kind.is_named_in(error)),
            Ending::Broken(_) => faults.iter().any(|kind| kind.breaks_the_call()),
            Ending::Hung => return Err(self.violation(Check::InTime, faults)),
        };
        match (is_explained, faults) {
            (true, _) => Ok(()),
            (false, []) => Err(self.violation(Check::NextBuildWorks, faults)),
            (false, _) => Err(self.violation(Check::Explained, faults)),
        }
    }

    fn violation(&self, check: Check, faults: &[Kind]) -> Violation {
        check.violated(format!(
            "a build under {faults:?} ended as {:?}",
            self.ending
        ))
    }
}
