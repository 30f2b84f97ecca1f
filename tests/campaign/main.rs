//! Builds under random faults, and the soak. `CONTRIBUTING.md` gives the method.

#[path = "../support/mod.rs"]
mod support;

mod admin;
mod attempt;
mod call;
mod clock;
mod disk;
mod fault;
mod replica;
mod report;
mod round;
mod schedule;
mod session;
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

use self::{round::Rounds, schedule::Schedule, site::Layout, support::Engine, tally::Tally};

/// What takes longer is a hang. The daemon's own deadlines add up to less than half of it.
const DEADLINE: Duration = Duration::from_secs(120);

/// After so many rounds a site gives way to one with the next layout.
const ROUNDS_PER_SITE: usize = 20;

#[test]
fn faults_break_no_promise() {
    let seed = setting("CAMPAIGN_SEED", 1);
    let tally = Tally::new(
        setting("CAMPAIGN_FAULTS", 60),
        setting("CAMPAIGN_VIOLATIONS", 1),
    );
    let began = Instant::now();
    thread::scope(|scope| {
        for first in 0..setting("CAMPAIGN_SITES", 2) {
            let tally = &tally;
            scope.spawn(move || run(seed, first, tally));
        }
    });
    let seconds = began.elapsed().as_secs();
    say(format!("\nCAMPAIGN_SEED={seed}, {seconds} s\n{tally}"));
    assert!(tally.is_clean(), "see above; CAMPAIGN_SEED={seed} replays");
}

/// Plays rounds on one site after another. A violation spoils a site.
fn run(seed: u64, first: u64, tally: &Tally) {
    for turn in (0..).take_while(|_| !tally.is_done()) {
        // Side by side, the first two have each engine, each store, and the sandbox on and off.
        let bits = turn ^ [0, 7][first as usize % 2] ^ (first / 2);
        let layout = Layout {
            is_fleet: bits & 1 != 0,
            is_sandboxed: bits & 2 != 0,
            engine: Engine::BOTH[(bits >> 2) as usize % 2],
        };
        let mut schedule = Schedule::new(seed ^ (first << 48) ^ (turn << 32), layout.is_fleet);
        let (mut rounds, mut current) = (Rounds::new(layout), "warming up".to_owned());
        let outcome = rounds.warm_up().and_then(|()| {
            for number in (1..=ROUNDS_PER_SITE).take_while(|_| !tally.is_done()) {
                let round = schedule.round(tally.lacking());
                current = format!("round {number}: {round:?}");
                rounds.play(&round, tally)?;
            }
            current = "the final destroy".into();
            rounds.destroy()
        });
        if let Err(violation) = outcome {
            let faults = tally.violated();
            say(format!(
                "\nVIOLATION after {faults} faults, on {layout:?} in {current}\n{violation}\n{}",
                rounds.evidence()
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
