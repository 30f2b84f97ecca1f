//! The table of workloads: our builds, the baselines and perhaps another build of ours, in turns.

use std::{
    path::PathBuf,
    time::{Duration, Instant},
};

use tempfile::TempDir;

use crate::{
    baseline::Baseline,
    measure::{Cost, Series, added_memory},
    support::*,
    workload::{Workload, World},
};

/// Our builds are short, so a round can afford several of them.
const OURS_IN_A_ROUND: usize = 3;

pub struct Comparison {
    other_program: Option<PathBuf>,
    least_rounds: usize,
    plugin_cache: TempDir,
    /// Those of the last cold round, which the warm rounds go on with.
    daemons: Daemons,
}

struct Daemons {
    ours: Daemon,
    other: Option<Daemon>,
}

#[derive(Default)]
struct Row {
    ours: Series,
    coder: Series,
    bare: Series,
    other: Series,
}

impl Comparison {
    /// Prints the table's head.
    pub fn begin(other_program: Option<PathBuf>, least_rounds: usize) -> Self {
        let mut head = vec!["Workload", "Build", "Rounds", "Ours", "Coder's commands"];
        head.extend([
            "Bare plan + apply",
            "CPU: ours, Coder's",
            "Memory: ours, bare",
        ]);
        head.extend(other_program.as_ref().map(|_| "The other build"));
        println!("| {} |\n|{}", head.join(" | "), "---|".repeat(head.len()));
        Self {
            daemons: Daemons::start(&other_program),
            other_program,
            least_rounds,
            plugin_cache: tempfile::tempdir().unwrap(),
        }
    }

    /// Prints a workload's rows.
    pub fn add(&mut self, workload: &Workload) {
        let world = World::start(workload.needs);
        let baseline = Baseline::new(workload.template, &world, self.plugin_cache.path());
        let build = |daemon: &Daemon| build(daemon, &baseline.archive, &world);

        if let Some(seconds) = workload.cold_seconds {
            let cold = Row::of_rounds(self.least_rounds, seconds, |row| {
                self.daemons = Daemons::start(&self.other_program);
                row.ours.push(build(&self.daemons.ours));
                row.coder.push(baseline.as_coder(false));
                row.other.extend(self.daemons.other.iter().map(build));
            });
            cold.print(workload.name, "cold", "");
        } else {
            build(&self.daemons.ours);
            self.daemons.other.as_ref().map(build);
        }

        // Watching memory takes time, so these builds are not timed.
        let ours = &self.daemons.ours;
        let tries = if workload.warm_seconds > 0 { 15 } else { 1 };
        let memory = format!(
            "{}, {}",
            added_memory(tries, || _ = build(ours)),
            added_memory(tries, || _ = baseline.bare())
        );
        let warm = Row::of_rounds(self.least_rounds, workload.warm_seconds, |row| {
            row.ours.extend((0..OURS_IN_A_ROUND).map(|_| build(ours)));
            row.coder.push(baseline.as_coder(true));
            row.bare.push(baseline.bare());
            row.other.extend(self.daemons.other.iter().map(build));
        });
        warm.print(workload.name, "warm", &memory);
    }
}

impl Daemons {
    fn start(other: &Option<PathBuf>) -> Self {
        Self {
            ours: Daemon::start(),
            other: other.clone().map(|it| Setup::new().program_at(it).start()),
        }
    }
}

impl Row {
    /// A round that has begun within the time is finished.
    fn of_rounds(least: usize, seconds: u64, mut round: impl FnMut(&mut Self)) -> Self {
        let (mut row, end) = (
            Self::default(),
            Instant::now() + Duration::from_secs(seconds),
        );
        while row.coder.count() < least.max(1) || Instant::now() < end {
            round(&mut row);
        }
        row
    }

    fn print(&self, workload: &str, build: &str, memory: &str) {
        let ours = self.ours.wall();
        let against = |series: &Series| {
            let theirs = (series.count() > 0).then(|| series.wall())?;
            Some(format!("{theirs:.2} s ({:.1}×)", theirs / ours))
        };
        let mut cells = vec![
            format!(
                "{workload} | {build} | {} | {ours:.2} s",
                self.coder.count()
            ),
            against(&self.coder).unwrap_or_default(),
            against(&self.bare).unwrap_or_default(),
            format!("{:.2} s, {:.2} s", self.ours.cpu(), self.coder.cpu()),
            memory.into(),
        ];
        cells.extend(against(&self.other));
        println!("| {} |", cells.join(" | "));
    }
}

/// From connecting until the call has ended and its result is confirmed.
fn build(daemon: &Daemon, archive: &[u8], world: &World) -> Cost {
    let request = PlanRequest {
        variable_values: world.variables(),
        ..start(&uuid::Uuid::new_v4().to_string())
    };
    world.reset();
    Cost::of(daemon.pid(), || {
        let built = daemon.build(archive, b"", request);
        assert!(!built.apply.resources.is_empty());
    })
}
