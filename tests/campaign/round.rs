//! A round: builds side by side with a fault each, the checks, and the builds that follow.

use std::{array, fmt::Write, thread, time::Instant};

use crate::{
    attempt::{Attempt, Report},
    fault::Kind,
    schedule::{Fault, LANES, Round, Turn},
    site::{self, Site},
    support::Engine,
    tally::Tally,
    violation::{Check, Verdict},
    workspace::{MACHINES, Workspace, address_of},
};

const PAUSE: &str = "150ms";

/// A daemon and the workspaces that it builds.
pub struct Fleet {
    site: Site,
    workspaces: [Workspace; LANES],
    /// What the builds of this round saw, for the report of a violation.
    diary: String,
}

/// What one workspace has been through in a round.
#[derive(Default)]
struct History {
    reports: Vec<Report>,
    /// For each wave, the addresses whose creation its faults could keep out of the state.
    at_risk: Vec<&'static str>,
}

impl Fleet {
    pub fn new(engine: Engine) -> Self {
        let site = Site::start(engine);
        Self {
            workspaces: array::from_fn(|lane| Workspace::new(site.dir(), lane == 0, PAUSE)),
            site,
            diary: String::new(),
        }
    }

    /// Fills the cache, and then measures how long a build takes.
    pub fn warm_up(&mut self) -> Verdict {
        self.build_undisturbed()?;
        self.workspaces.iter_mut().for_each(Workspace::outdate);
        self.build_undisturbed()
    }

    pub fn destroy(&mut self) -> Verdict {
        self.workspaces.iter_mut().for_each(|it| it.doomed = true);
        self.build_undisturbed()
    }

    pub fn play(&mut self, round: &Round, tally: &Tally) -> Verdict {
        self.diary.clear();
        for (lane, turn) in round.turns.iter().enumerate() {
            self.prepare(lane, turn);
        }
        let mut history: [History; LANES] = Default::default();
        for wave in &round.waves {
            self.suffer(wave, &mut history, tally)?;
            if !round.impatient {
                self.check_settled()?;
                (0..LANES).try_for_each(|lane| self.check_state(lane, &history[lane]))?;
            }
        }

        for (workspace, turn) in self.workspaces.iter_mut().zip(&round.turns) {
            workspace.doomed |= turn.gives_up;
        }
        let next = self.build([None; LANES]);
        for ((workspace, history), report) in self.workspaces.iter().zip(&mut history).zip(next) {
            report.check_ending(&[])?;
            history.reports.push(report);
            tally.count_strays(history.delete_reported_strays(workspace));
        }
        self.check_at_rest()
    }

    /// What the latest builds and the daemon said.
    pub fn evidence(&self) -> String {
        let log = self.site.daemon().log();
        let end = &log[log.floor_char_boundary(log.len().saturating_sub(5000))..];
        format!("{}The daemon's log ends:\n{end}", self.diary)
    }

    fn prepare(&mut self, lane: usize, turn: &Turn) {
        let workspace = &mut self.workspaces[lane];
        if workspace.doomed {
            let pace = workspace.pace;
            *workspace = Workspace::new(self.site.dir(), turn.with_commands, PAUSE);
            workspace.pace = pace;
        } else {
            workspace.doomed = turn.destroys;
            workspace.outdate();
        }
    }

    fn suffer(&mut self, wave: &[Fault; LANES], history: &mut [History], tally: &Tally) -> Verdict {
        let reports = self.build(wave.map(Some));
        self.site.disk.make_room();
        tally.count(&reports, &self.workspaces);
        let suffered: [_; LANES] = array::from_fn(|lane| faults_of(lane, &reports));
        for ((history, report), faults) in history.iter_mut().zip(reports).zip(suffered) {
            report.check_ending(&faults)?;
            let at_risk = |address: &&str| report.may_have_lost(address, &faults);
            history.at_risk.extend(MACHINES.into_iter().filter(at_risk));
            history.reports.push(report);
        }
        Ok(())
    }

    fn build_undisturbed(&mut self) -> Verdict {
        self.diary.clear();
        let reports = self.build([None; LANES]);
        reports.iter().try_for_each(|it| it.check_ending(&[]))?;
        self.check_at_rest()
    }

    fn build(&mut self, faults: [Option<Fault>; LANES]) -> Vec<Report> {
        let began = Instant::now();
        let attempts: Vec<_> = (self.workspaces.iter_mut().zip(faults))
            .map(|(workspace, fault)| Attempt::open(&self.site, workspace, fault))
            .collect();
        let reports: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (attempts.into_iter())
                .map(|attempt| scope.spawn(|| attempt.run()))
                .collect();
            threads.into_iter().map(|it| it.join().unwrap()).collect()
        });
        for (Workspace { id, doomed, .. }, report) in self.workspaces.iter().zip(&reports) {
            let hit = report
                .hit
                .as_ref()
                .map(|it| (it.kind, &it.phase, it.at - began));
            let (ending, logs) = (&report.ending, report.logs.join("\n    "));
            let _ = writeln!(
                self.diary,
                "{id}, destroy={doomed}, hit={hit:?}: {ending:?}\n    {logs}"
            );
        }
        reports
    }

    /// Every session and every apply comes to its end, and takes its processes along.
    fn check_settled(&self) -> Verdict {
        let site = &self.site;
        for Workspace { id, .. } in &self.workspaces {
            Check::InTime.await_none(|| site::sessions(&site.daemon(), id))?;
        }
        // A step that has lost its daemon has no session, but keeps its directory until it has ended.
        Check::InTime.await_none(|| site.work_dirs())?;
        site.check_no_process_left()?;
        // Only now, since listing the records makes the daemon clean up.
        self.workspaces.iter().try_for_each(|Workspace { id, .. }| {
            Check::InTime.await_none(|| {
                let records = site::records(&site.daemon(), id).into_iter();
                records.filter(|it| it.status == "running").collect()
            })
        })
    }

    /// Each machine is in the state that was returned, or else recovered, or has been reported.
    fn check_state(&self, lane: usize, history: &History) -> Verdict {
        let workspace = &self.workspaces[lane];
        let records = site::records(&self.site.daemon(), &workspace.id);
        let was_returned = history.reports.last().is_some_and(|report| report.stored);
        let recovered = records
            .iter()
            .rfind(|it| it.state_bytes > 0 && !was_returned);
        let recovered = recovered.map(|record| self.site.state_of(record));
        let doubts = records
            .iter()
            .flat_map(|it| it.possibly_existing.iter().chain([&it.error]));
        let recorded: String = doubts.map(String::as_str).collect();
        let mut lost = workspace.strays(recovered.as_ref().unwrap_or(&workspace.state));
        lost.retain(|machine| {
            let reported = history.warns_of(machine) || recorded.contains(address_of(machine));
            !reported || history.excuses(machine) == 0
        });
        Check::NoStateLost.demand(
            lost.is_empty(),
            format_args!(
                "{} has {lost:#?}, with the records {records:#?}",
                workspace.id
            ),
        )
    }

    /// After builds that succeeded and were delivered.
    fn check_at_rest(&self) -> Verdict {
        self.check_settled()?;
        (self.workspaces.iter()).try_for_each(Workspace::check_machines)?;
        Check::NothingKept.await_none(|| self.site.stored_records())
    }
}

impl History {
    fn warns_of(&self, machine: &str) -> bool {
        let address = address_of(machine);
        self.reports.iter().any(|report| report.warns_of(address))
    }

    /// How many strays the faults so far could have left at this machine's address.
    fn excuses(&self, machine: &str) -> usize {
        let address = address_of(machine);
        self.at_risk.iter().filter(|it| **it == address).count()
    }

    /// Deletes the strays that the client was warned of and that have an excuse. Returns how many.
    fn delete_reported_strays(&self, workspace: &Workspace) -> usize {
        let mut strays = Vec::from_iter(workspace.strays(&workspace.state));
        strays.retain(|stray| self.warns_of(stray));
        let by_address = strays.chunk_by(|a, b| address_of(a) == address_of(b));
        let excused = by_address.flat_map(|twins| twins.iter().take(self.excuses(&twins[0])));
        excused.map(|stray| workspace.delete(stray)).count()
    }
}

/// The build's own fault, and those of the others that hit every session.
fn faults_of(lane: usize, reports: &[Report]) -> Vec<Kind> {
    let hits = reports.iter().enumerate();
    hits.filter_map(|(other, report)| Some((other, report.hit.as_ref()?.kind)))
        .filter(|(other, kind)| *other == lane || kind.hits_every_session())
        .map(|(_, kind)| kind)
        .collect()
}
