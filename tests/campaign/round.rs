//! A round: builds side by side with a fault each, the checks, and the builds that follow.

use std::{
    array,
    fmt::Write,
    thread,
    time::{Duration, Instant},
};

use crate::{
    admin,
    attempt::Attempt,
    fault::Kind,
    report::{Ending, Report},
    schedule::{LANES, Plot, Round, Turn},
    site::{Layout, Site},
    support::admin::Record,
    tally::Tally,
    violation::{Check, Verdict},
    workspace::{MACHINES, Workspace, address_of},
};

const PAUSE: &str = "150ms";

/// A result that is only in memory waits for room before another daemon can give it.
const LONGEST_FULL_DISK: Duration = Duration::from_secs(20);

/// A site and the workspaces that it builds.
pub struct Rounds {
    site: Site,
    workspaces: [Workspace; LANES],
    /// What the builds of this round saw, for the report of a violation.
    diary: String,
}

/// What one workspace has been through in a round.
#[derive(Default)]
struct History {
    had_full_disk: bool,
    reports: Vec<Report>,
    /// For each wave, the addresses whose creation its faults could keep out of the state.
    at_risk: Vec<&'static str>,
}

impl Rounds {
    pub fn new(layout: Layout) -> Self {
        let site = Site::start(layout, &[]);
        Self {
            workspaces: array::from_fn(|lane| Workspace::new(&site.machines, lane == 0, PAUSE)),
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
            self.prepare(lane, turn, tally);
        }
        let mut history: [History; LANES] = Default::default();
        for wave in &round.waves {
            self.suffer(wave, &mut history, tally)?;
            if !round.impatient {
                self.check_settled()?;
                (0..LANES).try_for_each(|lane| self.check_state(lane, &history[lane]))?;
            }
        }

        let mut passed_by: [Option<Vec<Record>>; LANES] = Default::default();
        for (lane, turn) in round.turns.iter().enumerate() {
            let workspace = &mut self.workspaces[lane];
            workspace.doomed |= turn.gives_up;
            if turn.pushes && !round.impatient && workspace.push() {
                tally.count_edit("pushed");
                passed_by[lane] = Some(self.site.records(&workspace.id));
            }
        }
        let plot = |turn: &Turn| Plot {
            client: turn.last_client,
            faults: Vec::new(),
        };
        let next = self.build(&round.turns.each_ref().map(plot));
        for (lane, report) in next.into_iter().enumerate() {
            report.check_ending(&[])?;
            if let Some(records) = &passed_by[lane] {
                self.drop_passed_by(lane, records, &report)?;
            }
            self.drop_overtaken(lane, &history[lane], &report);
            history[lane].reports.push(report);
            tally.count_strays(history[lane].delete_reported_strays(&self.workspaces[lane]));
        }
        self.check_at_rest()?;
        (self.workspaces.iter_mut()).try_for_each(Workspace::delete_disowned)
    }

    /// What the latest builds and the daemons said.
    pub fn evidence(&self) -> String {
        let ends = self.site.replicas.iter().map(|replica| {
            let log = replica.daemon().log();
            let end = &log[log.floor_char_boundary(log.len().saturating_sub(5000))..];
            format!("A daemon's log ends:\n{end}")
        });
        let records = (self.workspaces.iter()).flat_map(|it| self.site.all_records(&it.id));
        let records = records.map(|record| format!("{record:?}\n"));
        self.diary.clone() + &String::from_iter(records.chain(ends))
    }

    /// A build from a pushed state must name the results that it has passed by, and leave them.
    fn drop_passed_by(&self, lane: usize, before: &[Record], report: &Report) -> Verdict {
        let left = self.site.records(&self.workspaces[lane].id);
        for Record { id, .. } in before.iter().filter(|record| record.state_bytes > 0) {
            let is_named = report.logs.iter().any(|line| line.contains(id));
            let is_kept = left.iter().any(|record| record.id == *id);
            Check::NoStateLost
                .demand(is_named && is_kept, format_args!("a push has hidden {id}"))?;
        }
        // An outcome without a state stays too, though it is not listed.
        let mut all = self.site.all_records(&self.workspaces[lane].id);
        all.retain(|it| it.state_bytes == 0 || before.iter().any(|old| old.id == it.id));
        for Record { id, .. } in all {
            admin::drop_record(&self.site.replicas[0].daemon(), &id);
        }
        Ok(())
    }

    /// A client can have a result that was never stored: its machine was lost before the database
    /// heard of it, or its daemon and monitor died while the disk was full. The next daemon cannot
    /// know that its own checkpoint is older, so it keeps that and says so.
    fn drop_overtaken(&self, lane: usize, history: &History, report: &Report) {
        let has_result = history.reports.iter().any(|it| it.stored);
        for record in self.site.records(&self.workspaces[lane].id) {
            let is_named = report.logs.iter().any(|line| line.contains(&record.id));
            let was_never_stored = record.error.contains("replica was lost")
                || (history.had_full_disk && record.error.contains("monitor both died"));
            if has_result && is_named && was_never_stored {
                admin::drop_record(&self.site.replicas[0].daemon(), &record.id);
            }
        }
    }

    fn prepare(&mut self, lane: usize, turn: &Turn, tally: &Tally) {
        let workspace = &mut self.workspaces[lane];
        if workspace.doomed {
            let pace = workspace.pace;
            *workspace = Workspace::new(&self.site.machines, turn.with_commands, PAUSE);
            workspace.pace = pace;
        } else {
            workspace.doomed = turn.destroys;
            workspace.outdate();
            workspace.begin_round(turn.rolls_back);
            if turn.rolls_back {
                tally.count_edit("rolled back");
            }
        }
    }

    fn suffer(&mut self, wave: &[Plot; LANES], history: &mut [History], tally: &Tally) -> Verdict {
        let reports = self.build(wave);
        self.site.relieve();
        tally.count(wave, &reports);
        let suffered: [_; LANES] = array::from_fn(|lane| faults_of(lane, &reports));
        for ((history, report), faults) in history.iter_mut().zip(reports).zip(suffered) {
            report.check_ending(&faults)?;
            let at_risk = |address: &&str| report.may_have_lost(address, &faults);
            history.at_risk.extend(MACHINES.into_iter().filter(at_risk));
            history.had_full_disk |= faults.contains(&Kind::FillDisk);
            history.reports.push(report);
        }
        Ok(())
    }

    fn build_undisturbed(&mut self) -> Verdict {
        self.diary.clear();
        let mut plots = <[Plot; LANES]>::default();
        plots[1].client.replica = 1;
        let reports = self.build(&plots);
        reports.iter().try_for_each(|it| it.check_ending(&[]))?;
        self.check_at_rest()
    }

    fn build(&mut self, plots: &[Plot; LANES]) -> Vec<Report> {
        let (site, began) = (&self.site, Instant::now());
        let reports: Vec<_> = thread::scope(|scope| {
            let threads: Vec<_> = (self.workspaces.iter_mut().zip(plots))
                .map(|(workspace, plot)| scope.spawn(|| Attempt::run(site, workspace, plot)))
                .collect();
            while !threads.iter().all(|it| it.is_finished()) {
                (site.replicas.iter()).for_each(|it| it.disk.make_room_after(LONGEST_FULL_DISK));
                thread::sleep(Duration::from_millis(20));
            }
            threads.into_iter().map(|it| it.join().unwrap()).collect()
        });
        for (Workspace { id, doomed, .. }, report) in self.workspaces.iter().zip(&reports) {
            let hits = report.hits.iter();
            let hits = Vec::from_iter(hits.map(|it| (it.kind, &it.phase, it.at - began)));
            let (ending, logs) = (&report.ending, report.logs.join("\n    "));
            let _ = writeln!(
                self.diary,
                "{id}, destroy={doomed}, hits={hits:?}: {ending:?}\n    {logs}"
            );
        }
        reports
    }

    /// Every session and every apply comes to its end, and takes its processes along.
    fn check_settled(&self) -> Verdict {
        let site = &self.site;
        for Workspace { id, .. } in &self.workspaces {
            Check::InTime.await_none(|| site.sessions(id))?;
        }
        // A step that has lost its daemon has no session, but keeps its directory until it has ended.
        Check::InTime.await_none(|| site.work_dirs())?;
        site.check_no_process_left()?;
        // Only now, since listing the records makes the daemon clean up.
        self.workspaces.iter().try_for_each(|Workspace { id, .. }| {
            Check::InTime.await_none(|| {
                let records = site.records(id).into_iter();
                records.filter(|it| it.status == "running").collect()
            })
        })
    }

    /// Each machine is in the state that was returned, or else recovered, or has been reported.
    fn check_state(&self, lane: usize, history: &History) -> Verdict {
        let workspace = &self.workspaces[lane];
        let records = self.site.records(&workspace.id);
        let reply = history.reports.last().filter(|report| report.stored);
        // An Apply that cannot reach the ledger fails with the state that it came with.
        let is_missed = |record: &Record| {
            reply.is_none_or(|it| it.ending != Ending::Succeeded && record.status == "unsent")
        };
        let recovered = (records.iter()).rfind(|it| it.state_bytes > 0 && is_missed(it));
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
    let mut kinds = Vec::new();
    for (other, report) in reports.iter().enumerate() {
        let hits = report.hits.iter().map(|hit| hit.kind);
        kinds.extend(hits.filter(|kind| other == lane || kind.hits_every_session()));
    }
    kinds
}
