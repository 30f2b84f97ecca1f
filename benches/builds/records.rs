//! What kept recovery records cost an idle daemon, and the builds of other workspaces.

use std::{env, fs, path::Path, thread, time::Duration};

use sha2::{Digest, Sha256};

use crate::{
    measure::{Cost, Series},
    support::*,
};

const IDLE: Duration = Duration::from_secs(30);
const ROUNDS: usize = 15;
const ORIGINAL: &str = "the-kept-workspace";

/// `RECORDS` sets their number.
pub fn measure() {
    let count = env::var("RECORDS").map_or(10_000, |count| count.parse().unwrap());
    let setup = Setup::new();
    keep_records(&setup, count);
    let daemons = [Daemon::start(), setup.start()];
    assert_eq!(daemons[1].undelivered().len(), count);

    let idle = daemons.each_ref().map(|daemon| {
        let mut rest = Series::default();
        rest.push(Cost::of(daemon.pid(), || thread::sleep(IDLE)));
        100.0 * rest.cpu() / rest.wall()
    });
    let mut builds = <[Series; 2]>::default();
    for daemon in &daemons {
        small_build(daemon);
    }
    for _ in 0..ROUNDS {
        for (series, daemon) in builds.iter_mut().zip(&daemons) {
            series.push(small_build(daemon));
        }
    }

    println!("\n| Kept records | Idle daemon | Small build | Its CPU |\n|---|---|---|---|");
    for ((kept, idle), builds) in [0, count].iter().zip(idle).zip(&builds) {
        let (wall, cpu) = (builds.wall(), builds.cpu());
        println!("| {kept} | {idle:.2}% of a core | {wall:.3} s | {cpu:.2} s |");
    }
}

fn small_build(daemon: &Daemon) -> Cost {
    let request = in_directory(start(&uuid::Uuid::new_v4().to_string()), daemon.dir());
    let archive = packed("small");
    Cost::of(daemon.pid(), || drop(daemon.build(&archive, b"", request)))
}

/// Leaves one result unconfirmed, and copies its ledger for other workspaces.
fn keep_records(setup: &Setup, count: usize) {
    let daemon = setup.start();
    let request = in_directory(start(ORIGINAL), setup.dir());
    let applied = daemon.applying(&packed("small"), b"", request).applied();
    assert_eq!(applied.error, "");
    wait_until("the session to end", || daemon.work_dirs().is_empty());
    drop(daemon);

    let (store, original) = (setup.data_dir.join("recovery/v2"), key(ORIGINAL));
    let files = files_under(&store);
    for workspace in (1..count).map(|number| format!("copy-{number}")) {
        let key = key(&workspace);
        let renamed = |text: &str| text.replace(&original, &key).replace(ORIGINAL, &workspace);
        for file in &files {
            let copy = renamed(file.to_str().unwrap());
            fs::create_dir_all(Path::new(&copy).parent().unwrap()).unwrap();
            let mut content = fs::read_to_string(file).unwrap();
            if file.ends_with("ledger.json") {
                content = renamed(&content);
            }
            fs::write(copy, content).unwrap();
        }
    }
    // Or writing them out would slow the builds that are timed.
    rustix::fs::syncfs(fs::File::open(store).unwrap()).unwrap();
}

/// The name of the ledger of a workspace that has no template id.
fn key(workspace: &str) -> String {
    hex::encode(&Sha256::digest(format!("{workspace}\0"))[..6])
}
