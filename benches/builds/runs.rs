//! What many kept runs, and many followers of one, cost the daemon.

use std::{fs, path::Path, thread};

use provisionerd::internals::proto::runs::{ListRunsRequest, runs_client::RunsClient};
use sha2::{Digest, Sha256};

use crate::{
    measure::{Cost, Series, peak_memory},
    support::*,
};

const KEPT: usize = 10_000;
const FOLLOWERS: usize = 100;
const ORIGINAL: &str = "the-kept-run";

pub fn measure() {
    let setup = Setup::new();
    let (gate, flood) = (
        gate(setup.dir(), "flood"),
        r#"yes "$(printf %0199d 0)" | head -n 100000"#,
    );
    let setup = setup.fake(&format!(
        "apply) [ -e flood.tf ] && {{ {gate}; {flood}; }}; save ;;"
    ));
    keep_runs(&setup);
    let daemon = setup.start();
    follow_flood(&daemon);
    println!("\n| {KEPT} kept runs | |\n|---|---|");
    println!(
        "| Peak memory, with {FOLLOWERS} followers of a flooding run | {} |",
        peak_memory(daemon.pid())
    );
    println!(
        "| A page of `ListRuns` | {:.1} ms |",
        page(&daemon) * 1000.0
    );
}

fn applying(daemon: &Daemon, id: &str, file: &str) -> Session {
    let mut session = daemon.session();
    session.send(Request::Config(Config {
        run_id: id.into(),
        ..config(&archive(&[(file, "")]), b"")
    }));
    session.begin_apply(start("w"));
    session
}

/// The engine prints 20 MB. Half of the followers read nothing until it has finished.
fn follow_flood(daemon: &Daemon) {
    let own = applying(daemon, "flood", "flood.tf");
    wait_at_gate(daemon.dir(), "flood");
    drop(own);
    let followers =
        Vec::from_iter((0..FOLLOWERS).map(|_| Session::attach(&daemon.address, "flood", 0)));
    open_gate(daemon.dir(), "flood");
    thread::scope(|scope| {
        for (index, mut follower) in followers.into_iter().enumerate() {
            scope.spawn(move || {
                while index % 2 == 1 && daemon.records("apply succeeded").is_empty() {
                    thread::sleep(std::time::Duration::from_secs(1));
                }
                while !matches!(follower.next().unwrap().unwrap(), Response::Apply(_)) {
                    follower.logs.clear();
                }
                assert!(follower.sequences.len() > 100_000);
            });
        }
    });
    // Until it ends it holds the workspace.
    daemon.cli_json(&["runs", "cancel", "flood"]);
}

/// Each is asked for just after a run was added, so the directory is read again.
fn page(daemon: &Daemon) -> f64 {
    let mut client = RunsClient::new(connect(&daemon.address).unwrap());
    let mut pages = Series::default();
    for round in 0..21 {
        applying(daemon, &format!("new-{round}"), "main.tf").applied();
        pages.push(Cost::of_own(|| {
            let page = RUNTIME.block_on(client.list_runs(ListRunsRequest::default()));
            assert_eq!(page.unwrap().into_inner().runs.len(), 100);
        }));
        daemon.cli_json(&["runs", "cancel", &format!("new-{round}")]);
    }
    pages.wall()
}

/// Finishes one run, and copies it under other ids.
fn keep_runs(setup: &Setup) {
    let daemon = setup.start();
    let mut session = applying(&daemon, ORIGINAL, "main.tf");
    session.applied();
    session.confirm();
    drop(daemon);
    let store = setup.data_dir.join("runs/v1");
    let dir = |id: &str| store.join(hex::encode(&Sha256::digest(id)[..16]));
    let files = files_under(&dir(ORIGINAL));
    for id in (1..KEPT).map(|number| format!("copy-{number}")) {
        for file in &files {
            let copy = dir(&id).join(file.strip_prefix(dir(ORIGINAL)).unwrap());
            fs::create_dir_all(Path::parent(&copy).unwrap()).unwrap();
            match file.ends_with("run.json") {
                true => fs::write(
                    copy,
                    fs::read_to_string(file).unwrap().replace(ORIGINAL, &id),
                ),
                false => fs::hard_link(file, copy),
            }
            .unwrap();
        }
    }
    rustix::fs::syncfs(fs::File::open(store).unwrap()).unwrap();
}
