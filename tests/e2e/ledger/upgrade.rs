//! An apply that bec4c19 began, and that still runs when its successor starts.

use std::{
    fs::{self, File},
    path::Path,
    process::{Child, Command},
};

use serde_json::json;

use super::site::*;
use crate::{
    formats::{INTERRUPTED, KEPT, sample, start_of_sample},
    support::*,
};

const SAMPLE_SESSION: &str = "921779b1-f11e-4b95-a607-ebdf4feab561";

/// Gives the sample's interrupted session a new id. Processes are found by it across the machine,
/// and other tests open the sample too.
fn rename_session(data: &Path) -> String {
    let id = uuid::Uuid::new_v4().to_string();
    for prefix in ["work/Session", "run/v1/sessions/"] {
        let [from, to] = [SAMPLE_SESSION, &id].map(|it| data.join(format!("{prefix}{it}")));
        fs::rename(from, to).unwrap();
    }
    let intent = data.join(format!("recovery/v1/{INTERRUPTED}/intent.json"));
    let text = fs::read_to_string(&intent).unwrap();
    fs::write(intent, text.replace(SAMPLE_SESSION, &id)).unwrap();
    id
}

/// The locks that the old monitor holds: on its record, its session and its workspace.
fn old_locks(data: &Path, session: &str) -> [File; 3] {
    let (key, _) = INTERRUPTED.split_once('-').unwrap();
    let paths = [
        format!("recovery/v1/{INTERRUPTED}"),
        format!("run/v1/sessions/{session}"),
        format!("run/v1/locks/{key}"),
    ];
    paths.map(|path| {
        let file = File::open(data.join(path)).unwrap();
        file.try_lock().unwrap();
        file
    })
}

/// Looks like the old monitor: one argument, and a marked child. It succeeds if SIGTERM ends it.
fn old_monitor(dir: &Path, session: &str) -> Child {
    let text = format!(
        r#"trap 'kill $!; wait; exit 0' TERM
        SUPERVISED_COMMAND={session}/1 sh -c 'touch began; while [ -e began ]; do sleep 0.1; done' &
        wait; exit 1"#
    );
    fs::write(dir.join("__monitor"), text).unwrap();
    // Whatever shares a marked process's session may be reaped with it.
    let monitor = Command::new("setsid")
        .args(["sh", "__monitor"])
        .current_dir(dir)
        .spawn();
    wait_for_file(&dir.join("began"));
    monitor.unwrap()
}

#[test]
fn a_running_apply_is_listed_canceled_and_taken_over_when_it_ends() {
    let setup = sample();
    let session = rename_session(&setup.data_dir);
    let locks = old_locks(&setup.data_dir, &session);
    let mut monitor = old_monitor(setup.dir(), &session);
    let old_record = setup.data_dir.join("recovery/v1").join(INTERRUPTED);

    let daemon = setup.start();
    assert_eq!(statuses(&daemon, &[]), ["unconfirmed", "running"]);
    let [orphan] = <[_; 1]>::try_from(sessions(&daemon)).unwrap();
    assert_eq!(
        json!([orphan["id"], orphan["phase"], orphan["workspace_id"]]),
        json!([session, "orphaned", "interrupted"])
    );
    let checkpoint = fetch(&daemon, INTERRUPTED);
    assert_eq!(resources_in(&checkpoint), ["terraform_data.kept"]);
    let dropped = daemon.cli(&["recover", "drop", INTERRUPTED]);
    assert_contains(&String::from_utf8_lossy(&dropped.stderr), "still running");
    let mut next = daemon.configured(&template(KEPT), b"");
    queue(&mut next, start_of_sample("interrupted"));

    daemon.cli_json(&["sessions", "cancel", &session]);
    assert!(wait_for("the monitor to end", || monitor.try_wait().unwrap()).success());
    assert!(old_record.exists(), "it stays while it is locked");
    drop(locks);
    finish(&mut next);
    assert_contains(&next.text(), "0 added, 0 changed, 0 destroyed");
    assert_contains(&next.text(), "possibly exist: terraform_data.begun");
    assert_eq!(statuses(&daemon, &[]), ["unconfirmed"]);
    assert!(!old_record.exists());
    wait_until("the old directory to go", || daemon.work_dirs().is_empty());
}
