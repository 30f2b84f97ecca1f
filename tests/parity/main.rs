//! Runs each case of `testdata/parity` through the plain engine and through the daemon, and demands
//! the same result. `testdata/parity/README.md` says how to write a case.
//!
//! `PARITY_ENGINES` lists programs and `PARITY_CASES` names of cases, both separated by `:`.

#[path = "../support/mod.rs"]
mod support;

mod case;
mod engine;
mod life_cycle;
mod outcome;
mod plain;
mod served;

use std::{
    io::{self, Write},
    path::PathBuf,
    thread,
};

use case::Case;
use engine::Program;
use outcome::{Aliases, Outcome};
use plain::Plain;
use support::{backend::Backend, *};

/// How many engines run at once.
const PARALLEL: usize = 3;

#[test]
fn every_case_gives_the_result_of_the_plain_engine() {
    compare(Setup::new, &engine::paths());
}

/// One engine is enough for this, and the last can run the most cases.
#[test]
fn it_is_the_same_in_a_sandbox() {
    let last = engine::paths().pop();
    compare(|| Setup::new().sandboxed(), last.as_slice());
}

fn compare(setup: fn() -> Setup, engines: &[PathBuf]) {
    let cases = case::corpus();
    let mut failures = Vec::new();
    for group in engines.chunks(PARALLEL) {
        thread::scope(|scope| {
            let spawn = |path| scope.spawn(|| run_corpus(setup(), &Program::at(path), &cases));
            let runs: Vec<_> = group.iter().cloned().map(spawn).collect();
            failures.extend(runs.into_iter().flat_map(|run| run.join().unwrap()));
        });
    }
    assert!(failures.is_empty(), "\n{}", failures.join("\n\n"));
}

/// Returns the failures. All cases share one daemon, and so its caches.
fn run_corpus(setup: Setup, engine: &Program, cases: &[Case]) -> Vec<String> {
    let daemon = engine.daemon(setup).start();
    let (mut agreed, mut unfit, mut failures) = (0, 0, Vec::new());
    for case in cases {
        if let Some(reason) = engine.cannot_run(case) {
            report(format!("{engine}: {}: CANNOT RUN, {reason}", case.name));
            unfit += 1;
        } else if let Err(failure) = run_case(engine, &daemon, case) {
            report(format!("{engine}: {}: FAILED", case.name));
            failures.push(format!("{engine}: {}: {failure}", case.name));
        } else {
            agreed += 1;
        }
    }
    let failed = failures.len();
    report(format!(
        "{engine}: {agreed} agree, {failed} failed, {unfit} cannot run"
    ));
    failures
}

/// Each side goes on from its own state.
fn run_case(engine: &Program, daemon: &Daemon, case: &Case) -> Result<(), String> {
    let (mut plain_state, mut served_state) = (Vec::new(), Vec::new());
    let (mut plain_ids, mut served_ids) = (Aliases::default(), Aliases::default());
    let home = tempfile::tempdir().unwrap();
    let checkout = home.path().join("checkout");
    for (number, step) in (1..).zip(&case.steps) {
        case.check_out(step, engine.registry(), &checkout);
        let (dir, backend) = (
            &checkout.join(&step.root_directory),
            case.backend.then(Backend::start),
        );
        if let Some(backend) = &backend {
            fs_err::write(dir.join("backend.tf"), &backend.block).unwrap();
        }
        let served = with_state(backend.as_ref(), &served_state, |state| {
            served::run(daemon, case, step, &checkout, state)
        });
        let by_hand = Plain { engine, step, dir };
        let mut plain = with_state(backend.as_ref(), &plain_state, |state| {
            by_hand.run(case, state)
        });
        if plain.failed.is_none() {
            let state = by_hand.read_state(&plain.state).to_string();
            plain.remaining = resources_in(state.as_bytes()).into_iter().collect();
        }

        (plain.meets(step))
            .map_err(|why| format!("step {number} is wrong: the plain engine {why}"))?;
        (served.meets(step)).map_err(|why| format!("step {number}: the daemon {why}"))?;
        let expected = plain.comparable(by_hand.read_state(&plain.state), &mut plain_ids);
        let actual = served.comparable(by_hand.read_state(&served.state), &mut served_ids);
        let differences = outcome::differences("", &expected, &actual);
        if !differences.is_empty() {
            return Err(format!("step {number}:\n{}", differences.join("\n")));
        }
        (plain_state, served_state) = (plain.state, served.state);
    }
    Ok(())
}

/// Gives one side its state, through the backend if there is one.
fn with_state(
    backend: Option<&Backend>,
    state: &[u8],
    run: impl FnOnce(&[u8]) -> Outcome,
) -> Outcome {
    let Some(backend) = backend else {
        return run(state);
    };
    backend.store().state = state.into();
    let mut outcome = run(b"");
    outcome.state = backend.store().state.clone();
    outcome
}

/// Unlike `eprintln!`, this is shown when the test passes too.
fn report(line: String) {
    writeln!(io::stderr().lock(), "{line}").unwrap();
}
