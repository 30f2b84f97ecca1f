//! Many undisturbed builds on one daemon, which must not grow.

use std::{
    fs,
    path::Path,
    thread,
    time::{Duration, Instant},
};

use crate::{
    attempt::Attempt,
    say,
    schedule::Plot,
    setting,
    site::{Layout, Site},
    support::{Engine, files_under, wait_for},
    violation::{Check, Verdict},
    workspace::Workspace,
};

const SAMPLES: u64 = 10;
const LANES: u64 = 2;
/// The heaps take about so long to reach their size.
const WARM_UP_LIVES: u64 = 8;
/// Beside a worker for each core: the main thread, the log's, and one for periodic work.
const THREADS_AT_REST: usize = 3;

struct Gauge {
    name: &'static str,
    /// By how much the second half of the run may lie above the first.
    slack: u64,
    read: fn(&Site) -> u64,
}

const GAUGES: [Gauge; 5] = [
    Gauge {
        name: "processes",
        slack: 0,
        read: |site| 1 + site.descendants().len() as u64,
    },
    Gauge {
        name: "descriptors",
        slack: 0,
        read: |site| daemon(site).fd_count().unwrap() as u64,
    },
    Gauge {
        name: "resident KiB",
        slack: 4096,
        read: |site| daemon(site).status().unwrap().vmrss.unwrap(),
    },
    Gauge {
        name: "data KiB",
        slack: 0,
        read: |site| sizes(&site.replicas[0].disk.outside).iter().sum::<u64>() / 1024,
    },
    Gauge {
        name: "data files",
        slack: 0,
        read: |site| sizes(&site.replicas[0].disk.outside).len() as u64,
    },
];

#[test]
fn soak_stays_flat() {
    // A workspace's life is two builds.
    let lives = setting("SOAK_BUILDS", 40).div_ceil(SAMPLES * LANES * 2);
    let layout = Layout {
        engine: Engine::Terraform,
        is_fleet: false,
        is_sandboxed: false,
    };
    let (site, began) = (Site::start(layout, &["--run-retention=1s"]), Instant::now());
    let mut table = format!("builds{}", columns(GAUGES.map(|gauge| gauge.name)));
    let mut samples = Vec::new();
    run_batch(&site, WARM_UP_LIVES);
    for batch in 1..=SAMPLES {
        run_batch(&site, lives);
        let (builds, sample) = (batch * LANES * lives * 2, sample(&site));
        table.push_str(&format!("\n{builds:6}{}", columns(sample)));
        samples.push(sample);
    }
    say(format!(
        "\nThe soak, {} s\n{table}",
        began.elapsed().as_secs()
    ));

    let (early, late) = samples.split_at(samples.len() / 2);
    for (index, Gauge { name, slack, .. }) in GAUGES.iter().enumerate() {
        let (before, after) = (median(early, index), median(late, index));
        assert!(
            after <= before + slack,
            "{name} grew from {before} to {after}"
        );
    }
}

fn run_batch(site: &Site, lives: u64) {
    thread::scope(|scope| {
        for lane in 0..LANES {
            // Every fifth life of one lane has `local-exec`, so every batch uses both templates.
            let run =
                move || (0..lives).try_for_each(|life| live(site, lane + life % 5 == 0, lane == 1));
            scope.spawn(move || run().unwrap_or_else(|violation| panic!("{violation}")));
        }
    });
}

/// Creates a workspace and destroys it.
fn live(site: &Site, with_commands: bool, is_run: bool) -> Verdict {
    let mut plot = Plot::default();
    plot.client.is_run = is_run;
    let mut workspace = Workspace::new(&site.machines, with_commands, "0s");
    [false, true].into_iter().try_for_each(|doomed| {
        workspace.doomed = doomed;
        let report = Attempt::run(site, &mut workspace, &plot);
        report.check_ending(&[])?;
        workspace.check_machines()
    })
}

/// The least of a few readings, as the last connection and monitor may still be on their way out.
fn sample(site: &Site) -> [u64; GAUGES.len()] {
    site.check_no_process_left().unwrap();
    Check::NothingKept.await_none(|| site.work_dirs()).unwrap();
    Check::NothingKept
        .await_none(|| site.stored_records())
        .unwrap();
    let runs = site.replicas[0].disk.outside.join("runs");
    Check::NothingKept
        .await_none(|| files_under(&runs))
        .unwrap();
    let at_rest = thread::available_parallelism().unwrap().get() + THREADS_AT_REST;
    wait_for("the builds' threads to end", || {
        (daemon(site).tasks().unwrap().count() <= at_rest).then_some(())
    });
    GAUGES.map(|gauge| {
        let reading = |_| {
            thread::sleep(Duration::from_millis(10));
            (gauge.read)(site)
        };
        (0..3).map(reading).min().unwrap()
    })
}

fn median(samples: &[[u64; GAUGES.len()]], gauge: usize) -> u64 {
    let mut values: Vec<_> = samples.iter().map(|sample| sample[gauge]).collect();
    values.sort_unstable();
    values[values.len() / 2]
}

fn columns<T: std::fmt::Display>(cells: [T; GAUGES.len()]) -> String {
    cells.map(|cell| format!("{cell:>14}")).concat()
}

fn daemon(site: &Site) -> procfs::process::Process {
    procfs::process::Process::new(site.replicas[0].daemon().pid()).unwrap()
}

/// The size of everything under a directory, links and directories included.
fn sizes(dir: &Path) -> Vec<u64> {
    let mut all = Vec::new();
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let Ok(metadata) = entry.metadata() else {
            continue;
        };
        all.push(metadata.len());
        if metadata.is_dir() {
            all.extend(sizes(&entry.path()));
        }
    }
    all
}
