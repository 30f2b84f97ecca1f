//! Whole builds through gRPC, in turns with two baselines. `docs/performance.md` has the figures.

#[path = "../../tests/support/mod.rs"]
mod support;

mod baseline;
mod comparison;
mod daemon;
mod fleet;
mod measure;
mod records;
mod runs;
mod sandbox;
mod workload;

use std::path::PathBuf;

use clap::Parser;
use comparison::Comparison;
use workload::WORKLOADS;

#[derive(Parser)]
struct Args {
    /// What to measure. There are also `many`, `sandbox`, `records`, `runs` and `fleet`
    #[arg(default_values = ["small", "coder", "aws", "aws-mixed", "aws-moto", "daemon"])]
    names: Vec<String>,

    /// Time this build of provisionerd too, in a last column
    #[arg(long, value_name = "PROGRAM")]
    against: Option<PathBuf>,

    /// The least number of rounds. Short workloads get more
    #[arg(long, default_value_t = 1)]
    rounds: usize,

    /// Cargo passes this.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() {
    let args = Args::parse();
    let mut comparison = None;
    for name in &args.names {
        match (&**name, WORKLOADS.iter().find(|it| it.name == name)) {
            (_, Some(workload)) => comparison
                .get_or_insert_with(|| Comparison::begin(args.against.clone(), args.rounds))
                .add(workload),
            ("daemon", _) => daemon::measure(),
            ("records", _) => records::measure(),
            ("sandbox", _) => sandbox::measure(),
            ("runs", _) => runs::measure(),
            ("fleet", _) => fleet::measure(),
            _ => panic!("there is no benchmark called {name:?}"),
        }
    }
}
