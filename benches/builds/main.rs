//! Whole builds through gRPC, in turns with two baselines. `docs/performance.md` has the figures.
//!
//! `cargo bench --bench builds -- [small] [coder] [many] [large] [sandbox] [daemon] [records] [runs]`;
//! all but `large`, `records` and `runs` by default.

#[path = "../../tests/support/mod.rs"]
mod support;

mod baseline;
mod daemon;
mod measure;
mod records;
mod runs;

use std::{env, path::Path};

use baseline::Baseline;
use measure::{Cost, Series, peak_memory};
use support::*;

struct Workload {
    name: &'static str,
    /// In `testdata/`.
    template: &'static str,
    /// Rounds of warm builds. Cold builds get a third as many.
    rounds: usize,
    takes_directory: bool,
}

const WORKLOADS: [Workload; 4] = [
    Workload {
        name: "small",
        template: "small",
        rounds: 15,
        takes_directory: true,
    },
    Workload {
        name: "coder",
        template: "coder-workspace",
        rounds: 9,
        takes_directory: false,
    },
    Workload {
        name: "many",
        template: "many",
        rounds: 3,
        takes_directory: false,
    },
    Workload {
        name: "large",
        template: "large",
        rounds: 5,
        takes_directory: false,
    },
];

fn main() {
    let named: Vec<_> = env::args()
        .skip(1)
        .filter(|arg| !arg.starts_with('-'))
        .collect();
    let is_default = |name: &str| !matches!(name, "large" | "records" | "runs");
    let wanted =
        |name: &str| named.iter().any(|it| it == name) || (named.is_empty() && is_default(name));
    println!(
        "| Workload | Build | Ours | Coder's commands | Bare plan + apply | CPU: ours, Coder's | Daemon's peak |"
    );
    println!("|---|---|---|---|---|---|---|");
    WORKLOADS
        .iter()
        .filter(|workload| wanted(workload.name))
        .for_each(Workload::compare);
    if wanted("sandbox") {
        WORKLOADS[0].measure_sandbox();
    }
    if wanted("daemon") {
        daemon::measure();
    }
    if wanted("records") {
        records::measure();
    }
    if wanted("runs") {
        runs::measure();
    }
}

impl Workload {
    fn compare(&self) {
        let (daemon, scratch) = (Daemon::start(), tempfile::tempdir().unwrap());
        let baseline = Baseline::new(
            packed(self.template),
            self.request(scratch.path()).variable_values,
        );
        self.build(&daemon, scratch.path());
        baseline.as_coder(true);

        let [mut ours, mut coder, mut bare] = <[Series; 3]>::default();
        for _ in 0..self.rounds {
            ours.push(self.build(&daemon, scratch.path()));
            coder.push(baseline.as_coder(true));
            bare.push(baseline.bare());
        }
        self.report("warm", &ours, &coder, Some(&bare), &daemon);

        let ([mut ours, mut coder], mut last) = (<[Series; 2]>::default(), daemon);
        for _ in 0..self.rounds.div_ceil(3) {
            last = Daemon::start();
            ours.push(self.build(&last, scratch.path()));
            coder.push(baseline.as_coder(false));
        }
        self.report("cold", &ours, &coder, None, &last);
    }

    fn measure_sandbox(&self) {
        let daemons = [Setup::new(), Setup::new().sandboxed()].map(|setup| setup.start());
        let build = |daemon: &Daemon| self.build(daemon, &daemon.setup.open_dir());
        daemons.iter().for_each(|daemon| _ = build(daemon));
        let [mut open, mut sandboxed] = <[Series; 2]>::default();
        for _ in 0..self.rounds * 4 {
            open.push(build(&daemons[0]));
            sandboxed.push(build(&daemons[1]));
        }
        let (open, sandboxed) = (open.wall(), sandboxed.wall());
        let added = (sandboxed / open - 1.0) * 100.0;
        println!(
            "\n{}, warm: {open:.3} s, and {sandboxed:.3} s in a sandbox ({added:+.1}%)",
            self.name
        );
    }

    fn request(&self, scratch: &Path) -> PlanRequest {
        let request = start(&uuid::Uuid::new_v4().to_string());
        if self.takes_directory {
            in_directory(request, scratch)
        } else {
            request
        }
    }

    /// From connecting until the call has ended and its result is confirmed.
    fn build(&self, daemon: &Daemon, scratch: &Path) -> Cost {
        let (archive, request) = (packed(self.template), self.request(scratch));
        Cost::of(daemon.pid(), || {
            assert!(!daemon.build(&archive, b"", request).apply.state.is_empty())
        })
    }

    fn report(
        &self,
        kind: &str,
        ours: &Series,
        coder: &Series,
        bare: Option<&Series>,
        daemon: &Daemon,
    ) {
        let against =
            |other: &Series| format!("{:.2} s ({:.1}×)", other.wall(), other.wall() / ours.wall());
        println!(
            "| {} | {kind} | {:.2} s | {} | {} | {:.2} s, {:.2} s | {} |",
            self.name,
            ours.wall(),
            against(coder),
            bare.map(against).unwrap_or_default(),
            ours.cpu(),
            coder.cpu(),
            peak_memory(daemon.pid()),
        );
    }
}
