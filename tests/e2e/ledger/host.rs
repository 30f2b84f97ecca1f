//! The machine misbehaves: descriptors run out, the clock steps back, a monitor is stopped.

use std::{fs, path::PathBuf, process::Command, time::SystemTime};

use rustix::process::{Pid, Resource, Rlimit, getrlimit, prlimit};

use super::site::*;
use crate::support::*;

/// Runs `work` while the daemon can open no descriptor.
fn short_of_descriptors<T>(daemon: &Daemon, work: impl FnOnce() -> T) -> T {
    let pid = daemon.pid();
    let short = Rlimit {
        // Below all that it has, so that closing one frees none.
        current: Some(3),
        ..getrlimit(Resource::Nofile)
    };
    let usual = prlimit(Pid::from_raw(pid), Resource::Nofile, short).unwrap();
    let result = work();
    prlimit(Pid::from_raw(pid), Resource::Nofile, usual).unwrap();
    result
}

#[test]
fn no_descriptor_as_an_apply_ends_makes_no_duplicate() {
    for retries_in_same_session in [true, false] {
        let daemon = Daemon::start();
        let mut session = held_apply(&daemon, &["a"], b"");
        let applied = short_of_descriptors(&daemon, || {
            open_gate(daemon.dir(), "a");
            session.applied()
        });
        assert_contains(&applied.error, "Too many open files");
        if retries_in_same_session {
            session.send(Request::Acknowledge(AcknowledgeRequest {}));
            let look = session.plan(PlanRequest {
                speculative: true,
                ..start("w")
            });
            assert_eq!((&*look.error, look.has_changes), ("", false));
        } else {
            session.confirm();
            session = daemon.configured(&machines(daemon.dir(), &["a"]), &applied.state);
        }
        session.build(start("w"));
        assert_eq!(history(daemon.dir()), "+a");
        assert!(daemon.undelivered().is_empty());
        wait_until("the directories to go", || daemon.work_dirs().is_empty());
    }
}

#[test]
fn no_descriptor_as_a_monitor_dies_leaves_no_engine_running() {
    let daemon = Daemon::start();
    let mut session = held_apply(&daemon, &["a", "b"], b"");
    session.wait_for_log("terraform_data.b: Creating");
    short_of_descriptors(&daemon, || {
        kill(daemon.process("__monitor").pid, Signal::KILL);
        daemon.wait_for_record("cannot replace a dead monitor yet; trying again");
    });
    let applied = session.applied();
    daemon.assert_no_descendants();
    assert_eq!(
        resources_in(&applied.state),
        ["terraform_data.a", "terraform_data.b"]
    );
}

#[test]
fn a_shortage_that_outlasts_the_wait_for_a_new_monitor_leaves_nothing_running() {
    let daemon = Setup::new().args(["--cancel-grace=1ms"]).start();
    let mut session = held_apply(&daemon, &["a"], b"");
    session.wait_for_log("terraform_data.a: Creating");
    // So that it does not end its script when it is interrupted.
    pause(daemon.process(" apply ").pid);
    short_of_descriptors(&daemon, || {
        kill(daemon.process("__monitor").pid, Signal::KILL);
        daemon.wait_for_record("cannot look for what a command has left; trying again");
    });
    assert_eq!(session.applied().possibly_existing, ["terraform_data.a"]);
    daemon.assert_no_descendants();
}

#[test]
fn no_descriptor_as_a_session_queues_makes_no_duplicate() {
    let daemon = Setup::new().args(["--max-sessions=1"]).start();
    let main = machines(daemon.dir(), &["a"]);
    let mut holder = held_apply(&daemon, &["a"], b"");
    let mut waiter = daemon.session();
    short_of_descriptors(&daemon, || {
        waiter.send(Request::Config(config(&main, b"")));
        waiter.wait_for_log("this session is queued");
    });
    open_gate(daemon.dir(), "a");
    let result = holder.applied().state;
    holder.confirm();

    // Nobody knew that it waited, so it has missed that result.
    assert_contains(&waiter.plan(start("w")).error, "Too many open files");
    drop(waiter);
    daemon.build(&main, &result, start("w"));
    assert_eq!(history(daemon.dir()), "+a");
}

/// Starts a daemon with a library preloaded, which acts until the returned file is removed. It is
/// built by the compiler that Rust links with.
fn start_preloaded(setup: Setup, code: &str) -> (Daemon, PathBuf) {
    let [switch, source, library] = ["on", "shim.c", "shim.so"].map(|it| setup.dir().join(it));
    fs::write(&switch, "").unwrap();
    fs::write(&source, code).unwrap();
    let built = Command::new("cc")
        .args(["-shared", "-fPIC", &format!("-DSWITCH={switch:?}"), "-o"])
        .args([&library, &source])
        .status();
    assert!(built.expect("this test needs `cc`").success());
    (setup.env("LD_PRELOAD", library).start(), switch)
}

#[test]
fn an_apply_is_not_settled_while_its_processes_cannot_be_looked_for() {
    let setup = Setup::new();
    let mut first = setup.start();
    let (daemon, shortage) = start_preloaded(setup, include_str!("environ.c"));
    let _lost = held_apply(&first, &["a"], b"");
    // A daemon that runs would replace the monitor.
    pause(first.pid());
    kill(first.process("__monitor").pid, Signal::KILL);
    first.crash();

    let (settled, failed) = (
        "recovered what an interrupted apply left",
        "upkeep of the data directory failed; trying again later",
    );
    let has_logged = |message| !daemon.records(message).is_empty();
    wait_until("a sweep", || has_logged(settled) || has_logged(failed));
    assert!(!has_logged(settled), "{:#?}", first.descendants());
    let error = daemon.wait_for_record(failed)["error"].to_string();
    assert_contains(&error, "Too many open files");

    fs::remove_file(shortage).unwrap();
    daemon.wait_for_record(settled);
    first.assert_no_descendants();
}

#[test]
fn a_clock_that_steps_back_during_a_wait_changes_nothing() {
    let (daemon, ahead) = start_preloaded(Setup::new(), include_str!("clock.c"));
    let mut holder = held_apply(&daemon, &["a"], b"");
    let mut waiter = daemon.configured(&machines(daemon.dir(), &["a"]), b"");
    queue(&mut waiter, start("w"));
    let opened = humantime::parse_rfc3339(sessions(&daemon)[1]["opened"].as_str().unwrap());
    assert!(opened.unwrap() > SystemTime::now(), "the clock is not fast");

    fs::remove_file(ahead).unwrap();
    open_gate(daemon.dir(), "a");
    let result = holder.applied().state;
    holder.confirm();
    let followed = finish(&mut waiter);
    assert_eq!(history(daemon.dir()), "+a");
    assert_eq!(followed, result);
    assert_contains(&waiter.text(), "finished while this session waited");
}

#[test]
fn a_stopped_monitor_whose_daemon_died_is_resumed_shown_and_canceled() {
    let setup = Setup::new();
    let mut first = setup.start();
    let _lost = held_apply(&first, &["a"], b"");
    // A daemon that runs would resume it.
    pause(first.pid());
    pause(first.process("__monitor").pid);
    first.crash();

    let daemon = setup.start();
    let [orphan] = <[_; 1]>::try_from(sessions(&daemon)).unwrap();
    assert_eq!(
        [&orphan["phase"], &orphan["workspace_id"]],
        ["orphaned", "w"]
    );
    wait_until("the monitor to run", || {
        first.process("__monitor").state != 'T'
    });
    daemon.cli_json(&["sessions", "cancel", orphan["id"].as_str().unwrap()]);

    // The interrupted machine is in the state, tainted, so it is replaced.
    let built = daemon.build(&machines(setup.dir(), &["a"]), b"", start("w"));
    assert_contains(&built.text(), "1 added, 0 changed, 1 destroyed");
    assert!(daemon.undelivered().is_empty());
    first.assert_no_descendants();
}
