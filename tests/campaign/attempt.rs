//! One build as a control plane runs it, with or without faults.
//!
//! It stores the state that ApplyComplete brings, and knows nothing of recovery.

use std::{
    thread,
    time::{Duration, Instant},
};

use crate::{
    DEADLINE,
    fault::{self, Kind},
    report::{Ending, Report},
    schedule::{Client, Fault, Habit, Moment, Plot},
    session::Session,
    site::Site,
    support::{
        ApplyComplete, ApplyRequest, CancelRequest, Config, PlanRequest, Request, Response, Stage,
    },
    violation::Check,
    workspace::{Pace, Workspace},
};

/// How soon a fault that found no victim looks again.
const RETRY: Duration = Duration::from_millis(15);
const LAG: Duration = Duration::from_millis(20);

pub struct Attempt<'a> {
    site: &'a Site,
    workspace: &'a mut Workspace,
    client: Client,
    session: Session<'a>,
    /// Those that have not hit yet.
    faults: &'a [Fault],
    /// When the first of them next looks for its victim.
    due: Option<Instant>,
    report: Report,
}

impl<'a> Attempt<'a> {
    pub fn run(site: &'a Site, workspace: &'a mut Workspace, plot: &'a Plot) -> Report {
        let (client, faults) = (plot.client, &plot.faults[..]);
        let is_cold = faults.first().is_some_and(|it| it.moment == Moment::Init);
        let config = Config {
            explicit_acknowledge: client.habit == Habit::Acknowledges,
            ..workspace.config(is_cold)
        };
        let first = with_run_id(&config, client.is_run && !client.saves_plan);
        let Ok(session) = Session::open(site, client.replica, first) else {
            return Report::new();
        };
        let mut attempt = Self {
            site,
            workspace,
            client,
            session,
            faults,
            due: None,
            report: Report::new(),
        };
        let built = attempt.build(&config, is_cold);
        attempt.finish(built.err().unwrap_or(Ending::Succeeded))
    }

    fn build(&mut self, config: &Config, is_cold: bool) -> Result<(), Ending> {
        let began = Instant::now();
        let request = self.plan()?;
        let plan = began.elapsed();
        self.enter(Moment::Between, Duration::ZERO)?;
        if self.client.saves_plan {
            self.close()?;
            let config = with_run_id(config, self.client.is_run);
            self.session = Session::open(self.site, 1 - self.client.replica, config)?;
        }
        let applied = self.apply(request)?;
        let apply = began.elapsed() - plan;

        self.due = None;
        self.enter(Moment::Delivery, Duration::ZERO)?;
        if self
            .faults
            .first()
            .is_some_and(|it| it.kind == Kind::LoseReply)
        {
            self.strike()?;
        }
        self.workspace.state = applied.state.into();
        (self.report.stored, self.report.possibly_existing) = (true, applied.possibly_existing);
        if self.client.is_run || self.client.habit == Habit::Acknowledges {
            self.session.acknowledge();
        }
        succeeded(applied.error)?;
        let is_typical =
            self.report.hits.is_empty() && !is_cold && self.client.habit != Habit::Lags;
        if is_typical
            && self.workspace.changed_machines()
            && apply < DEADLINE / 10
            && plan < DEADLINE / 10
        {
            self.workspace.pace = Pace { plan, apply };
        }
        Ok(())
    }

    /// Returns the request that applies the plan.
    fn plan(&mut self) -> Result<ApplyRequest, Ending> {
        let request = PlanRequest {
            save: self.client.saves_plan,
            ..self.workspace.plan()
        };
        let (metadata, pace) = (request.metadata.clone(), self.workspace.pace);
        self.session.ask(Request::Plan(request));
        self.enter(Moment::Init, pace.plan / 2)?;
        self.enter(Moment::Plan, pace.plan)?;
        let plan = match self.reply()? {
            Some(Response::Plan(plan)) => plan,
            other => panic!("got {other:?} instead of PlanComplete"),
        };
        succeeded(plan.error)?;
        Ok(ApplyRequest {
            metadata,
            saved_plan: plan.saved_plan,
            ..ApplyRequest::default()
        })
    }

    fn apply(&mut self, request: ApplyRequest) -> Result<ApplyComplete, Ending> {
        self.session.ask(Request::Apply(request));
        if self.client.habit == Habit::ClosesEarly {
            self.session.close_sending();
        }
        self.enter(Moment::Apply, self.workspace.pace.apply)?;
        match self.reply()? {
            Some(Response::Apply(applied)) => Ok(applied),
            other => Err(Ending::Failed(format!(
                "got {other:?} instead of ApplyComplete"
            ))),
        }
    }

    fn finish(mut self, ending: Ending) -> Report {
        self.due = None;
        let closed = match ending {
            Ending::Succeeded | Ending::Failed(_) => self.close(),
            _ => Ok(()),
        };
        if closed.is_err() || !self.report.stored {
            self.session.give_up();
        }
        drop(self.session);
        self.report.ending = closed
            .err()
            .filter(|it| *it == Ending::Hung)
            .unwrap_or(ending);
        self.report.ended = Instant::now();
        // The second of a pair may still find an apply that has lost its client or its daemon.
        if let ([_], [second]) = (&self.report.hits[..], self.faults)
            && !second.kind.is_the_clients()
        {
            (self.report.hits).extend(fault::strike(self.site, &self.workspace.id, *second));
        }
        self.report
    }

    fn close(&mut self) -> Result<(), Ending> {
        self.session.close_sending();
        while self.reply()?.is_some() {}
        Ok(())
    }

    /// Sets the first fault off, if this is its moment.
    fn enter(&mut self, moment: Moment, length: Duration) -> Result<(), Ending> {
        let first = self.faults.first().filter(|_| self.report.hits.is_empty());
        match first.filter(|fault| fault.moment == moment) {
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
            let response = match self
                .session
                .read(self.due.unwrap_or(deadline).min(deadline))
            {
                Some(read) => read?.unwrap_or_default(),
                None if Instant::now() >= deadline => return Err(Ending::Hung),
                None => {
                    self.strike()?;
                    continue;
                }
            };
            if response.sequence > 0 {
                self.report.sequences.push(response.sequence);
            }
            let Some(Response::Log(log)) = response.r#type else {
                return Ok(response.r#type);
            };
            self.report.run_applied |= self.session.is_run() && log.stage() == Stage::Apply;
            self.report.logs.push(log.output);
            if self.client.habit == Habit::Lags {
                self.session.call.stay_alive_during(|| thread::sleep(LAG));
            }
        }
    }

    fn strike(&mut self) -> Result<(), Ending> {
        let (site, id, fault) = (self.site, &self.workspace.id, self.faults[0]);
        let hit = self
            .session
            .call
            .stay_alive_during(|| fault::strike(site, id, fault));
        let Some(hit) = hit else {
            self.due = Some(Instant::now() + RETRY);
            return Ok(());
        };
        self.report.hits.push(hit);
        self.faults = &self.faults[1..];
        let pause = |second: &Fault| Duration::from_millis(second.dice.into()) / 4;
        let second = self.faults.first().filter(|it| it.kind != Kind::LoseReply);
        self.due = second.map(|it| Instant::now() + pause(it));
        let is_run = self.session.is_run();
        match fault.kind {
            Kind::Cancel => (self.session.call).send(Request::Cancel(CancelRequest {})),
            Kind::Disconnect if is_run => return self.session.attach_again(),
            Kind::Disconnect | Kind::LoseReply => {
                return Err(Ending::Broken("the client hung up".into()));
            }
            Kind::StallClient => {
                let lasting = || {
                    let mut sessions = site.sessions(id);
                    sessions.retain(|session| !is_run || session.phase != "idle");
                    sessions
                };
                Check::InTime
                    .await_none(lasting)
                    .map_err(|_| Ending::Hung)?
            }
            _ => {}
        }
        Ok(())
    }
}

fn with_run_id(config: &Config, is_run: bool) -> Config {
    let id = is_run.then(|| uuid::Uuid::new_v4().to_string());
    Config {
        run_id: id.unwrap_or_default(),
        ..config.clone()
    }
}

fn succeeded(error: String) -> Result<(), Ending> {
    match error.is_empty() {
        true => Ok(()),
        false => Err(Ending::Failed(error)),
    }
}
