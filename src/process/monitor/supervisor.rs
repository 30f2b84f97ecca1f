//! Decides when a command must stop, and stops it in the order that lets it save its work:
//! one SIGINT to the command alone, then its workers are killed, and only last the command itself.

use std::{
    io,
    os::{fd::OwnedFd, unix::process::ExitStatusExt},
    process::ExitStatus,
    sync::mpsc::Receiver,
    time::{Duration, Instant},
};

use rustix::process::{Signal, WaitOptions, wait};

use super::{
    hooks::{Hooks, command},
    meter::Meter,
    spool::Spool,
    watch::Watch,
};
use crate::process::{
    allowance::Excess,
    handle::Handle,
    job::{EndedProcess, Exit, Job, Notice, Outcome, Stop},
    stacks, sweep,
    tree::{self, Process},
    wire::Takeover,
};

const TICK: Duration = Duration::from_millis(100);

/// The time for a command to save and exit once its workers are dead, if the grace period is longer.
const TIME_TO_SAVE: Duration = Duration::from_secs(30);

/// The least time that any stage of a stop is given.
const MOMENT: Duration = Duration::from_secs(2);

/// The time from a reason to stop until the command has ended, with some to spare for taking stacks.
pub fn longest_stop(grace: Duration) -> Duration {
    grace + grace.clamp(MOMENT, TIME_TO_SAVE) + 4 * MOMENT
}

pub enum Input {
    ChildEnded,
    Stop(Stop),
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Running,
    Interrupted,
    WorkersKilled,
    Quit,
}

pub struct Supervisor<'a, C> {
    job: &'a Job,
    hooks: &'a C,
    spool: &'a Spool,
    watch: Watch,
    meter: Meter<'a>,
    /// Whether the command is the child of a dead monitor rather than ours.
    inherited: bool,
    pid: i32,
    handle: Option<Handle>,
    exit: Option<Exit>,
    stop: Option<Stop>,
    stage: Stage,
    stage_ends: Instant,
}

impl<'a, C: Hooks> Supervisor<'a, C> {
    pub fn new(job: &'a Job, hooks: &'a C, spool: &'a Spool) -> Self {
        Self {
            job,
            hooks,
            spool,
            watch: Watch::default(),
            meter: Meter::new(job),
            inherited: false,
            pid: 0,
            handle: None,
            exit: None,
            stop: None,
            stage: Stage::Running,
            stage_ends: Instant::now() + job.deadline,
        }
    }

    pub fn start(&mut self, [stdout, stderr]: [OwnedFd; 2], inbox: &Receiver<Input>) {
        if let Some(Err(error)) = self.job.cgroup().map(|it| it.create(&self.job.allowance)) {
            self.exit = Some(Exit::NeverStarted(error.to_string()));
            return;
        }
        self.stop = inbox.try_iter().find_map(|input| match input {
            Input::Stop(stop) => Some(stop),
            Input::ChildEnded => None,
        });
        self.stop = self.stop.take().or_else(|| self.hooks.stop());
        if self.stop.is_some() {
            self.exit = Some(Exit::NeverStarted("it was stopped first".into()));
            return;
        }
        match command(self.job, &self.job.program)
            .args(&self.job.args)
            .envs(self.hooks.start_helpers(self.job))
            .stdout(stdout)
            .stderr(stderr)
            .spawn()
        {
            Ok(child) => self.pid = child.id().cast_signed(),
            Err(error) => self.exit = Some(Exit::NeverStarted(error.to_string())),
        }
        if let Some(process) = Process::read(self.pid) {
            self.handle = Handle::open(process.id);
            self.spool.notify(&Notice::Started(process.id));
        }
    }

    pub fn take_over(&mut self, takeover: Takeover) {
        self.inherited = true;
        self.pid = takeover.command.pid;
        self.handle = Handle::open(takeover.command);
        if takeover.interrupted {
            self.enter(Stage::Interrupted, self.job.grace);
        }
        self.interrupt(Stop::MonitorDied);
    }

    /// Returns when the command has ended and nothing of it is left.
    pub fn run(mut self, inbox: &Receiver<Input>) -> Outcome {
        let mut next_tick = Instant::now() + TICK;
        while self.exit.is_none() {
            let patience = next_tick.saturating_duration_since(Instant::now());
            if let Ok(Input::Stop(stop)) = inbox.recv_timeout(patience) {
                self.interrupt(stop);
            }
            self.reap();
            if self.exit.is_none() && Instant::now() >= next_tick {
                self.tick();
                next_tick = Instant::now() + TICK;
            }
        }
        self.conclude()
    }

    fn tick(&mut self) {
        let mut watched = self.family().unwrap_or_default();
        self.hold_to_allowance(&watched);
        watched.retain(|process| process.id.pid == self.pid || self.job.is_worker(process));
        self.watch.sample(watched);

        if let Some(stop) = self.hooks.stop().filter(|_| self.stage == Stage::Running) {
            self.interrupt(stop);
        }
        let overdue =
            |since: Option<Instant>| since.is_some_and(|it| it.elapsed() >= self.job.liveness);
        let hung = overdue(self.hooks.finished_at());
        let frozen = self.watch.living().find(|(process, stuck_since)| {
            overdue(*stuck_since) || overdue(self.hooks.silent_since(process.id.pid))
        });
        if let Some(process) = frozen.map(|(process, _)| process.clone()) {
            self.deal_with_frozen(&process);
        }
        if hung && self.stage == Stage::Running {
            // It has nothing left to save, so the grace period would be a wait for nothing.
            self.interrupt(Stop::HungAfterFinishing(self.job.liveness));
            self.enter(Stage::WorkersKilled, MOMENT);
        }
        if Instant::now() >= self.stage_ends {
            self.escalate();
        }
    }

    fn hold_to_allowance(&mut self, family: &[Process]) {
        let Some(reading) = self.meter.read(family) else {
            return;
        };
        if self.stop.is_none() {
            self.interrupt(Stop::Exceeded(reading.excess));
        }
        if !reading.is_over_ceiling {
            return;
        }
        // The command itself goes last, as it has the state to save.
        let others = family
            .iter()
            .filter(|it| it.id.pid != self.pid && it.is_alive());
        if others.clone().next().is_none() && !matches!(reading.excess, Excess::Disk(_)) {
            self.stage_ends = Instant::now();
        }
        for process in others {
            self.watch.expect_death(process.id);
            Handle::signal_to(process.id, Signal::KILL);
        }
    }

    fn deal_with_frozen(&mut self, process: &Process) {
        let (name, pid) = (process.name.clone(), process.id.pid);
        // Paused, the command cannot dismiss the worker before its stacks have been taken.
        self.signal(Signal::STOP);
        self.signal_once(Stop::Frozen {
            name,
            pid,
            time: self.job.liveness,
        });
        if pid != self.pid {
            self.kill_worker(process, true);
        }
        self.signal(Signal::CONT);
    }

    fn interrupt(&mut self, stop: Stop) {
        self.signal_once(stop);
        self.signal(Signal::CONT);
    }

    /// Sends the one SIGINT. A second would make the command exit without saving.
    fn signal_once(&mut self, stop: Stop) {
        if self.stage == Stage::Running {
            self.spool.notify(&Notice::Stopping(stop.clone()));
            self.signal(Signal::INT);
            self.enter(Stage::Interrupted, self.job.grace);
        }
        self.stop.get_or_insert(stop);
    }

    fn escalate(&mut self) {
        match self.stage {
            Stage::Running => self.interrupt(Stop::Deadline(self.job.deadline)),
            Stage::Interrupted => {
                let workers = self.watch.living().map(|(process, _)| process.clone());
                let workers: Vec<_> = workers
                    .filter(|process| process.id.pid != self.pid)
                    .collect();
                workers
                    .iter()
                    .for_each(|worker| self.kill_worker(worker, false));
                let time = if workers.is_empty() {
                    Duration::ZERO
                } else {
                    self.job.grace.clamp(MOMENT, TIME_TO_SAVE)
                };
                self.enter(Stage::WorkersKilled, time);
            }
            Stage::WorkersKilled => {
                // A Go program answers with its stacks on stderr.
                self.signal(Signal::QUIT);
                self.signal(Signal::CONT);
                self.enter(Stage::Quit, MOMENT / 2);
            }
            Stage::Quit => {
                self.signal(Signal::KILL);
                let ended = self
                    .handle
                    .as_ref()
                    .is_none_or(|it| it.ended_within(MOMENT));
                self.reap();
                if !ended {
                    self.exit = Some(Exit::Unknown);
                }
            }
        }
    }

    fn kill_worker(&mut self, worker: &Process, frozen: bool) {
        self.watch.expect_death(worker.id);
        let stacks = (self.hooks.stacks(worker))
            .or_else(|| stacks::by_quitting(worker))
            .unwrap_or_else(|| stacks::in_kernel(worker));
        Handle::signal_to(worker.id, Signal::KILL);
        self.spool.notify(&Notice::Stuck {
            process: worker.clone(),
            frozen,
            stacks,
        });
    }

    /// Collects the children that have ended. Returns whether any are left.
    fn reap(&mut self) -> bool {
        if self.inherited
            && self
                .handle
                .as_ref()
                .is_none_or(|it| it.ended_within(Duration::ZERO))
        {
            self.exit = Some(self.handle.as_ref().map_or(Exit::Unknown, Handle::exit));
        }
        loop {
            match wait(WaitOptions::NOHANG) {
                Ok(Some((pid, status))) => {
                    let (pid, exit) = (
                        pid.as_raw_pid(),
                        ExitStatus::from_raw(status.as_raw()).into(),
                    );
                    self.watch.reaped(pid, &exit);
                    if pid == self.pid {
                        self.exit = Some(exit);
                    }
                }
                left => return left.is_ok(),
            }
        }
    }

    fn conclude(mut self) -> Outcome {
        let helpers = self.hooks.stop_helpers();
        self.watch.sample(Vec::new());
        let mut lost_workers = self.watch.lost();
        lost_workers.retain(|worker| worker.pid != self.pid && !helpers.contains(&worker.pid));
        let exit = self.exit.take().unwrap_or(Exit::Unknown);
        let spare = self.job.spares_orphans && self.stop.is_none() && matches!(exit, Exit::Code(_));
        let mut orphans = sweep::kill_surely(|| {
            // Having no child is proof, for a subreaper, of having no descendant.
            let mut left = if self.reap() || self.inherited {
                self.family()?
            } else {
                Vec::new()
            };
            left.retain(|process| !spare || self.job.is_worker(process));
            Ok(left)
        });
        self.reap();
        orphans.retain(|orphan| !helpers.contains(&orphan.id.pid));
        let peak_bytes = self.watch.peak_bytes(self.pid);
        Outcome {
            command: EndedProcess {
                name: self.job.program_name(),
                pid: self.pid,
                exit,
                peak_bytes,
            },
            stop: self.stop.or(self.meter.enforced().map(Stop::Exceeded)),
            forced: self.stage == Stage::Quit,
            lost_workers,
            orphans,
            has_survivors: false,
        }
    }

    fn family(&self) -> io::Result<Vec<Process>> {
        match self.inherited {
            true => sweep::marked(&self.job.mark),
            false => tree::descendants(tree::own_pid()),
        }
    }

    fn signal(&self, signal: Signal) {
        self.handle.iter().for_each(|handle| handle.signal(signal));
    }

    fn enter(&mut self, stage: Stage, time: Duration) {
        self.stage = stage;
        self.stage_ends = Instant::now() + time;
    }
}
