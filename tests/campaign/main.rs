//! Builds under random faults, and the soak. `docs/reliability.md` gives the method.

#[path = "../support/mod.rs"]
mod support;

mod attempt;
mod call;
mod disk;
mod fault;
mod round;
mod schedule;
mod site;
mod soak;
mod tally;
mod violation;
mod workspace;

use std::{
    env,
    fmt::Display,
    io::{self, Write},
    thread,
    time::{Duration, Instant},
};

use self::{round::Fleet, schedule::Schedule, support::Engine, tally::Tally};

/// What takes longer is a hang. The daemon's own deadlines add up to less than half of it.
const DEADLINE: Duration = Duration::from_secs(90);

#[test]
fn faults_break_no_promise() {
    let seed = setting("CAMPAIGN_SEED", 1);
    let tally = Tally::new(
        setting("CAMPAIGN_FAULTS", 30),
        setting("CAMPAIGN_VIOLATIONS", 1),
    );
    let began = Instant::now();
    thread::scope(|scope| {
        for engine in Engine::BOTH {
            let tally = &tally;
            scope.spawn(move || run(engine, Schedule::new(seed, engine), tally));
        }
    });
    let seconds = began.elapsed().as_secs();
    say(format!("\nCAMPAIGN_SEED={seed}, {seconds} s\n{tally}"));
    assert!(tally.is_clean(), "see above; CAMPAIGN_SEED={seed} replays");
}

/// Plays rounds on one daemon. A violation spoils it, so the next round gets a new one.
fn run(engine: Engine, schedule: Schedule, tally: &Tally) {
    let mut rounds = (1..).zip(schedule);
    while !tally.is_done() {
        let (mut fleet, mut current) = (Fleet::new(engine), "warming up".to_owned());
        let outcome = fleet.warm_up().and_then(|()| {
            for (number, round) in rounds.by_ref().take_while(|_| !tally.is_done()) {
                current = format!("round {number}: {round:?}");
                fleet.play(&round, tally)?;
            }
            current = "the final destroy".into();
            fleet.destroy()
        });
        if let Err(violation) = outcome {
            let faults = tally.violated();
            say(format!(
                "\nVIOLATION after {faults} faults, on {engine:?} in {current}\n{violation}\n{}",
                fleet.evidence()
            ));
        }
    }
}

fn setting(name: &str, default: u64) -> u64 {
    let parse = |text: String| {
        text.parse()
            .unwrap_or_else(|_| panic!("{name} is no number"))
    };
    env::var(name).map_or(default, parse)
}

/// Prints past the test harness, which would show the figures only of a test that fails.
fn say(text: impl Display) {
    let _ = writeln!(io::stderr(), "{text}");
}
