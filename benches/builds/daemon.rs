//! What the daemon itself costs, with an engine that does nothing or only prints.

use std::{process::Command, thread};

use crate::{
    measure::{Cost, Series, peak_memory},
    support::*,
};

const FLOODING_SESSIONS: usize = 32;

pub fn measure() {
    println!("\n| The daemon | |\n|---|---|");
    let daemon = Setup::new().fake("").start();
    println!("| Memory when idle | {} |", peak_memory(daemon.pid()));
    println!(
        "| Time added to a session | {:.1} ms |",
        overhead(&daemon) * 1000.0
    );
    println!(
        "| Peak memory, {FLOODING_SESSIONS} sessions flooding | {} |",
        flood()
    );
}

/// A session's time, less that of its three engine commands.
fn overhead(daemon: &Daemon) -> f64 {
    let [mut sessions, mut commands] = <[Series; 2]>::default();
    let engine = |command| {
        Command::new(daemon.dir().join("fake-engine"))
            .arg(command)
            .current_dir(daemon.dir())
            .output()
            .unwrap()
    };
    for _ in 0..101 {
        sessions.push(Cost::of_own(|| {
            drop(daemon.build(&template(""), b"", start("w")))
        }));
        commands.push(Cost::of_own(|| drop(["plan", "show", "apply"].map(engine))));
    }
    sessions.wall() - commands.wall()
}

/// Each engine prints 100 MB. Half of the clients read nothing until all engines have finished.
fn flood() -> bytesize::ByteSize {
    let apply = r#"apply) yes "$(printf %0199d 0)" | head -n 500000; save ;;"#;
    let daemon = Setup::new()
        .fake(apply)
        .args([format!("--max-sessions={FLOODING_SESSIONS}")])
        .start();
    thread::scope(|scope| {
        for index in 0..FLOODING_SESSIONS {
            let daemon = &daemon;
            scope.spawn(move || {
                let mut session = daemon.applying(b"", b"", start(""));
                wait_until("the floods to end", || {
                    index % 2 == 0 || daemon.records("apply succeeded").len() == FLOODING_SESSIONS
                });
                while let Some(Response::Log(_)) = session.next().unwrap() {
                    session.logs.clear();
                }
            });
        }
    });
    peak_memory(daemon.pid())
}
