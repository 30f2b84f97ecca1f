//! Runs seeded sequences of events against the real rules and store, with an oracle watching.
//!
//! `MODEL_SEQUENCES=COUNT` or `MODEL_SEQUENCES=COUNT@FIRST_SEED` chooses other sequences.

use std::{env, fmt::Write, thread};

use super::{
    events::{Dice, Event, Trouble},
    oracle::{Verdict, require},
    storage::Storage,
    world::{Counts, World},
};
use crate::{recovery::Delivery, telemetry::Metrics};

const SEQUENCES: u64 = 10_000;
const SEQUENCES_IN_DATABASE: u64 = 500;
const EVENTS: usize = 22;

/// Each must happen at least once in a thousand sequences.
const REACHED: [&str; 17] = [
    "heal",
    "follow",
    "outdated",
    "refusal",
    "expiry",
    "ledger error",
    "damaged state",
    "unsaved result",
    "crash on arrival",
    "crash in a decision",
    "crash in a beginning",
    "crash in settling",
    "crash in a finish",
    "crash in sending",
    "crash in an acknowledgement",
    "crash in a close",
    "crash in upkeep",
];

type Log = Vec<(Event, Option<Trouble>)>;

#[test]
fn no_sequence_of_events_loses_a_state_or_continues_from_a_wrong_one() {
    check(SEQUENCES, Storage::new);
}

#[test]
#[ignore = "needs a database; scripts/model-on-postgres runs it"]
fn nor_does_one_in_a_database() {
    check(SEQUENCES_IN_DATABASE, || {
        Storage::in_database(&env::var("MODEL_DATABASE_URL").unwrap())
    });
}

fn check(sequences: u64, storage: fn() -> Storage) {
    let (count, first) = chosen_sequences(sequences);
    let threads = thread::available_parallelism().map_or(1, usize::from);
    let shares = Vec::from_iter((0..threads).map(|offset| {
        let seeds = (first..first + count).skip(offset).step_by(threads);
        thread::spawn(move || run_all(seeds, storage))
    }));
    let mut counts = Counts::new();
    for share in Vec::from_iter(shares.into_iter().map(|share| share.join().unwrap())) {
        for (what, count) in share.unwrap_or_else(|failure| panic!("{failure}")) {
            *counts.entry(what).or_default() += count;
        }
    }
    println!("{counts:#?}");
    for what in REACHED {
        let reached = counts.get(what).copied().unwrap_or_default();
        assert!(
            count < SEQUENCES || reached >= count / 1000,
            "too rare: {what}"
        );
    }
}

fn chosen_sequences(usual: u64) -> (u64, u64) {
    let chosen = env::var("MODEL_SEQUENCES").unwrap_or_else(|_| usual.to_string());
    let (count, first) = chosen.split_once('@').unwrap_or((&chosen, "0"));
    let number = |text: &str| {
        text.parse()
            .expect("MODEL_SEQUENCES is COUNT or COUNT@FIRST_SEED")
    };
    (number(count), number(first))
}

fn run_all(seeds: impl Iterator<Item = u64>, new_storage: fn() -> Storage) -> Verdict<Counts> {
    let (mut storage, metrics, mut counts) = (new_storage(), Metrics::default(), Counts::new());
    for seed in seeds {
        // While another test starts a process, the child holds copies of our locks for a moment.
        // A true failure comes again.
        for tries_left in (0..3).rev() {
            let (mut dice, mut log) = (Dice(seed), Log::new());
            let world = World::new(&storage, &metrics, &mut counts, &mut dice);
            match run(world, dice, &mut log) {
                Ok(()) => break,
                Err(failure) if tries_left == 0 => return Err(describe(seed, &log, &failure)),
                Err(_) => storage = new_storage(),
            }
        }
    }
    Ok(counts)
}

/// A sequence that passes leaves the storage empty for the next.
fn run(mut world: World, mut dice: Dice, log: &mut Log) -> Verdict {
    let end = [0, 1].map(|daemon| Event::KillDaemon {
        daemon,
        with_monitors: true,
    });
    for _ in 0..EVENTS {
        let (event, trouble) = (world.choose(&mut dice), dice.trouble());
        log.push((event, trouble));
        world.play(event, trouble)?;
    }
    for event in end.into_iter().chain([Event::Upkeep]) {
        log.push((event, None));
        world.play(event, None)?;
    }
    confirm_all(&world)
}

fn confirm_all(world: &World) -> Verdict {
    let (ledgers, kept) = (world.ledgers(), world.kept());
    world.oracle.check_removed(&kept)?;
    for kept in kept {
        require(!kept.is_running, || {
            "an abandoned apply stays unsettled".into()
        })?;
        let fetched = ledgers.fetch(&kept.record).map(|(_, state)| state);
        let is_fetched = |state| fetched.is_ok_and(|it| it == world.states.content(state));
        require(kept.state.is_none_or(is_fetched), || {
            "a state cannot be fetched".into()
        })?;
        ledgers.report(&kept.record, Delivery::Delivered);
    }
    for entry in world
        .entries()
        .iter()
        .filter(|it| it.was_refused_by_backend())
    {
        ledgers
            .drop_record(&entry.id)
            .map_err(|error| error.to_string())?;
    }
    let remains = world.storage.remains();
    require(remains.is_empty(), || {
        format!("all is confirmed, but {remains:?} remains")
    })
}

fn describe(seed: u64, log: &Log, failure: &str) -> String {
    let mut text = format!("{failure}\nMODEL_SEQUENCES=1@{seed} repeats it:\n");
    for (number, (event, trouble)) in (1..).zip(log) {
        let trouble = trouble.map(|it| format!(", {it:?}")).unwrap_or_default();
        writeln!(text, "{number:3} {event:?}{trouble}").unwrap();
    }
    text
}
