//! Counts the faults that hit, and says when there have been enough.

use std::{
    collections::BTreeMap,
    fmt,
    sync::{Mutex, MutexGuard},
    time::Duration,
};

use crate::{
    fault::Kind,
    report::{Ending, Report},
    say,
    schedule::Plot,
};

pub struct Tally {
    wanted: u64,
    max_violations: u64,
    counts: Mutex<Counts>,
}

#[derive(Default)]
struct Counts {
    rows: BTreeMap<Kind, Row>,
    hits: u64,
    misses: u64,
    /// Builds that were hit, and edits of a state, by kind.
    builds: BTreeMap<&'static str, u64>,
    strays: usize,
    violations: u64,
}

#[derive(Default)]
struct Row {
    phases: BTreeMap<String, u64>,
    /// Hits after which the build succeeded all the same.
    survived: u64,
    /// From a hit to the end of its call.
    slowest: Duration,
}

impl Row {
    fn hits(&self) -> u64 {
        self.phases.values().sum()
    }
}

impl Tally {
    pub fn new(wanted: u64, max_violations: u64) -> Self {
        Self {
            wanted,
            max_violations,
            counts: Mutex::default(),
        }
    }

    pub fn count(&self, plots: &[Plot], round: &[Report]) {
        // A shortage that nobody met has hit nothing.
        let mattered = |kind| {
            !matches!(kind, Kind::FillDisk | Kind::StarveDescriptors)
                || round.iter().any(|report| report.shows(kind))
        };
        let counts = &mut *self.counts();
        for (Plot { client, faults }, report) in plots.iter().zip(round) {
            let hits = Vec::from_iter(report.hits.iter().filter(|hit| mattered(hit.kind)));
            counts.misses += (faults.len() - hits.len()) as u64;
            let traits = [
                ("hit", true),
                ("hit twice", hits.len() > 1),
                ("hit as a run", client.is_run),
                ("hit with a saved plan", client.saves_plan),
            ];
            for (name, _) in traits.iter().filter(|(_, has)| *has && !hits.is_empty()) {
                *counts.builds.entry(name).or_default() += 1;
            }
            for hit in hits {
                let row = counts.rows.entry(hit.kind).or_default();
                *row.phases.entry(hit.phase.clone()).or_default() += 1;
                row.survived += u64::from(report.ending == Ending::Succeeded);
                row.slowest = row.slowest.max(report.ended - hit.at);
                counts.hits += 1;
                if counts.hits.is_multiple_of(25) {
                    say(format!("{} of {} faults", counts.hits, self.wanted));
                }
            }
        }
    }

    pub fn count_edit(&self, kind: &'static str) {
        *self.counts().builds.entry(kind).or_default() += 1;
    }

    pub fn count_strays(&self, strays: usize) {
        self.counts().strays += strays;
    }

    /// Returns the number of faults so far.
    pub fn violated(&self) -> u64 {
        let mut counts = self.counts();
        counts.violations += 1;
        counts.hits
    }

    /// The kinds that have yet to hit, once there are enough faults otherwise.
    pub fn lacking(&self) -> Vec<Kind> {
        let counts = self.counts();
        let lacks = |kind: &Kind| counts.hits >= self.wanted && !counts.rows.contains_key(kind);
        Kind::ALL.into_iter().filter(lacks).collect()
    }

    pub fn is_done(&self) -> bool {
        let counts = self.counts();
        counts.violations >= self.max_violations
            || self.is_enough(&counts)
            || self.is_futile(&counts)
    }

    pub fn is_clean(&self) -> bool {
        let counts = self.counts();
        // One cancel may come too late to stop its build, but not five of five.
        let cancels = counts.rows.get(&Kind::Cancel);
        let ignored = cancels.is_some_and(|row| row.survived >= row.hits().max(5));
        counts.violations == 0 && self.is_enough(&counts) && !ignored
    }

    fn is_enough(&self, counts: &Counts) -> bool {
        counts.hits >= self.wanted && counts.rows.len() == Kind::ALL.len()
    }

    /// Whether some kind of fault seems never to find a victim.
    fn is_futile(&self, counts: &Counts) -> bool {
        counts.hits + counts.misses > 4 * self.wanted + 400
    }

    fn counts(&self) -> MutexGuard<'_, Counts> {
        self.counts.lock().unwrap()
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts = self.counts();
        writeln!(f, "fault             hits  survived  slowest end  phases")?;
        for (kind, row) in &counts.rows {
            let (kind, hits) = (format!("{kind:?}"), row.hits());
            let (survived, slowest) = (row.survived, row.slowest.as_secs_f32());
            writeln!(
                f,
                "{kind:17} {hits:4} {survived:9} {slowest:10.1} s  {:?}",
                row.phases
            )?;
        }
        writeln!(
            f,
            "{} faults hit and {} found no victim; builds: {:?}",
            counts.hits, counts.misses, counts.builds
        )?;
        writeln!(
            f,
            "{} machines were in no state, and reported as possibly existing",
            counts.strays
        )?;
        write!(f, "{} violations", counts.violations)
    }
}
