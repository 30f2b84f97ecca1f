//! Only the newest undelivered result is healed from, and only its own state proves its delivery.

use std::fs::File;

use serde_json::Value;

use super::site::*;
use crate::support::*;

#[test]
fn a_healing_build_that_crashes_too_leaves_no_record_behind() {
    let setup = Setup::new();
    lose_result(setup.start(), &["a"], b"");
    let (mut healer, daemon) = (setup.start(), setup.start());
    let _lost = held_apply(&healer, &["a", "b"], b"");
    let healing = sessions(&healer)[0]["id"].as_str().unwrap().to_owned();
    healer.crash();

    let main = machines(setup.dir(), &["a", "b", "c"]);
    let mut retry = daemon.configured(&main, b"");
    queue(&mut retry, start("w"));
    let leftover = File::open(setup.data_dir.join("run/v1/sessions").join(healing)).unwrap();
    open_gate(setup.dir(), "b");
    // However slow this machine is, the retry comes before any clean-up of the second crash.
    leftover.lock().unwrap();
    let state = finish(&mut retry);
    drop(leftover);
    assert_eq!(statuses(&daemon, &[]), [""; 0]);

    daemon.build(&main, &state, destroy("w"));
    daemon.build(&machines(setup.dir(), &["a"]), b"", start("w"));
    assert_eq!(history(setup.dir()), "+a+b+c-c-b-a+a");
    wait_until("every record to go", || stored(&setup).is_empty());
}

#[test]
fn a_result_that_the_workspace_has_gone_past_is_never_adopted() {
    let setup = Setup::new();
    lose_result(setup.start(), &["a"], b"");
    let (daemon, (id, _)) = (setup.start(), only_record(&setup));
    let other = machines(setup.dir(), &["b"]);
    let mut state = daemon.build(&other, b"", start("")).apply.state;
    for names in [&["b"][..], &["b", "c"], &["b", "c"]] {
        let main = machines(setup.dir(), names);
        state = daemon.build(&main, &state, start("w")).apply.state;
    }

    let built = daemon.build(&machines(setup.dir(), &["d"]), b"", start("w"));
    assert_contains(&built.text(), "1 added, 0 changed, 0 destroyed");
    assert_contains(&built.text(), &format!("recover get {id}"));
    assert_eq!(daemon.undelivered()[0]["passed_by"], true);
    assert_eq!(resources_in(&fetch(&daemon, &id)), ["terraform_data.a"]);
}

#[test]
fn a_higher_serial_of_the_same_lineage_proves_no_delivery() {
    let daemon = Daemon::start();
    let main = |names| machines(daemon.dir(), names);
    let base = daemon.build(&main(&["a"]), b"", start("w")).apply.state;
    let unstored = daemon
        .applying(&main(&["a", "b"]), &base, start("w"))
        .applied();
    let mut sibling = base;
    for names in [&["a", "c"], &["a", "d"]] {
        sibling = daemon.build(&main(names), &sibling, start("")).apply.state;
    }
    let [lost, later] =
        [&unstored.state, &sibling].map(|it| serde_json::from_slice::<Value>(it).unwrap());
    assert_eq!(later["lineage"], lost["lineage"]);
    assert!(later["serial"].as_u64() > lost["serial"].as_u64());

    let built = daemon.build(&main(&["a", "d"]), &sibling, start("w"));
    let id = &unstored.recovery_id;
    assert_eq!(fetch(&daemon, id), unstored.state);
    assert_contains(
        &built.text(),
        &format!("is not used; `provisionerd recover get {id}`"),
    );
    assert_contains(&built.text(), "0 added, 0 changed, 0 destroyed");
}
