//! What is damaged is named, stops its own workspace and no other, and can be fetched and dropped.

use std::fs;

use super::site::*;
use crate::{
    formats::{KEPT, SETTLED, sample, start_of_sample},
    support::*,
};

fn plan_error(daemon: &Daemon, state: &[u8], request: PlanRequest) -> String {
    let mut session = daemon.configured(&template(KEPT), state);
    session.plan(request).error
}

#[test]
fn an_emptied_state_fails_the_plan_and_never_replaces_the_clients() {
    let setup = Setup::new();
    let first = setup.start();
    let main = machines(setup.dir(), &["a"]);
    let good = first.build(&main, b"", start("w")).apply.state;
    lose_result(first, &["a", "b"], &good);
    let (id, file) = only_record(&setup);
    fs::write(file, "").unwrap();

    let daemon = setup.start();
    assert_contains(
        &plan_error(&daemon, &good, start("w")),
        &format!("the recovery record {id} is damaged"),
    );
    assert_eq!(statuses(&daemon, &[]), ["damaged"]);
    assert!(!daemon.cli(&["recover", "get", &id]).status.success());

    daemon.cli_json(&["recover", "drop", &id]);
    daemon.build(&main, &good, start("w"));
    assert_eq!(history(setup.dir()), "+a+b");
}

#[test]
fn a_damaged_or_missing_ledger_stops_only_its_workspace() {
    let daemon = Daemon::start();
    for damage in [Some(r#"{"entries":[{"id"#), Some(""), None] {
        let unconfirmed = daemon.applying(&template(KEPT), b"", start("w")).applied();
        wait_until("the session to end", || daemon.work_dirs().is_empty());
        let (id, state) = only_record(&daemon.setup);
        let ledger = state.parent().unwrap().with_file_name("ledger.json");
        match damage {
            Some(content) => fs::write(ledger, content).unwrap(),
            None => fs::remove_file(ledger).unwrap(),
        }

        assert_contains(
            &plan_error(&daemon, b"", start("w")),
            "ledger.json` is damaged",
        );
        assert_eq!(plan_error(&daemon, b"", start("other")), "");
        assert_eq!(statuses(&daemon, &[]), ["damaged"]);
        assert_eq!(fetch(&daemon, &id), unconfirmed.state);
        daemon.cli_json(&["recover", "drop", &id]);
        assert!(stored(&daemon.setup).is_empty());
    }
}

#[test]
fn a_damaged_record_of_the_earlier_format_stops_only_its_workspace() {
    let setup = sample();
    let record = setup.data_dir.join("recovery/v1").join(SETTLED);
    let state = fs::read(record.join("state.tfstate")).unwrap();
    fs::write(record.join("intent.json"), r#"{"workspace":"#).unwrap();

    let daemon = setup.start();
    assert_eq!(statuses(&daemon, &[]), ["damaged", "unsent"]);
    assert_contains(
        &plan_error(&daemon, b"", start_of_sample("settled")),
        &format!("{SETTLED}/intent.json` is damaged"),
    );
    let healed = daemon.build(&template(KEPT), b"", start_of_sample("interrupted"));
    assert_contains(&healed.text(), "0 added, 0 changed, 0 destroyed");

    assert_eq!(fetch(&daemon, SETTLED), state);
    daemon.cli_json(&["recover", "drop", SETTLED]);
    assert!(stored(&setup).is_empty());
    assert_eq!(plan_error(&daemon, &state, start_of_sample("settled")), "");
    wait_until("the old directory to go", || daemon.work_dirs().is_empty());
}

#[test]
fn an_idle_daemon_does_without_its_run_directory() {
    let setup = Setup::new();
    lose_result(setup.start(), &["a"], b"");
    let daemon = setup.start();
    fs::remove_dir_all(setup.data_dir.join("run")).unwrap();
    assert_eq!(statuses(&daemon, &[]), ["unsent"]);
    assert!(sessions(&daemon).is_empty());

    let mut holder = held_apply(&daemon, &["a", "b"], b"");
    let mut waiter = daemon.configured(&machines(setup.dir(), &["a", "b"]), b"");
    queue(&mut waiter, start("w"));
    open_gate(setup.dir(), "b");
    let result = holder.applied().state;
    holder.confirm();
    assert_eq!(finish(&mut waiter), result);
    assert_eq!(history(setup.dir()), "+a+b");
    wait_until("every record to go", || stored(&setup).is_empty());
}
