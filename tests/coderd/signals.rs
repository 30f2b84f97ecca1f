//! How an operator stops a daemon or a job: the signals of Coder's provisioner, and the admin socket.

use provisionerd::internals::proto::coderd::UpdateJobRequest;
use rustix::process::Signal;
use serde_json::Value;

use crate::harness::{Coderd, Gate, Home, Job, assert_contains, resources_in, start, wait_for};

#[test]
fn an_idle_daemon_cancels_its_acquire_and_exits() {
    for signal in [Signal::TERM, Signal::HUP, Signal::INT] {
        let (coderd, _home, mut daemon) = start();
        coderd.nth("acquiring", 0);
        daemon.signal(signal);
        assert_eq!(daemon.exit_code(), 0);
        assert_eq!(coderd.nth("acquire-ended", 0)["canceled"], true);
    }
}

#[test]
fn a_daemon_that_never_got_in_exits_too() {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    coderd.refuse(503);
    let mut daemon = home.connect(&coderd, &[]);
    coderd.nth("refused", 0);
    daemon.signal(Signal::TERM);
    assert_eq!(daemon.exit_code(), 0);
}

#[test]
fn sigterm_lets_the_job_finish_even_if_sigint_follows() {
    let ((coderd, _home, mut daemon), gate) = (start(), Gate::closed());
    let job = gate.build();
    coderd.enqueue(&job);
    gate.reached(1);
    daemon.signal(Signal::TERM);
    daemon.logged("draining");
    daemon.signal(Signal::INT);
    daemon.logged("still stopping");
    gate.open();
    assert_eq!(resources_in(&coderd.built(&job).state).len(), 3);
    assert_eq!(daemon.exit_code(), 0);
}

#[test]
fn sigint_cancels_the_job_and_reports_its_state() {
    let ((coderd, _home, mut daemon), gate) = (start(), Gate::closed());
    let job = gate.build();
    coderd.enqueue(&job);
    gate.reached(1);
    daemon.signal(Signal::INT);
    assert_eq!(daemon.exit_code(), 0);
    assert_eq!(
        resources_in(&coderd.failed_build(&job).1),
        ["first", "gate"]
    );
}

#[test]
fn sigquit_exits_at_once_and_leaves_the_job_to_the_next_start() {
    let ((coderd, home, mut daemon), gate) = (start(), Gate::closed());
    let job = gate.build();
    coderd.enqueue(&job);
    gate.reached(1);
    daemon.signal(Signal::QUIT);
    assert_eq!(daemon.exit_code(), 130);
    gate.open();
    let _daemon = home.connect(&coderd, &[]);
    assert_eq!(resources_in(&coderd.built(&job).state).len(), 3);
}

#[test]
fn a_job_that_is_handed_over_has_its_whole_log_and_its_timings() {
    let ((coderd, home, mut daemon), gate) = (start(), Gate::closed());
    let job = gate.build();
    coderd.enqueue(&job);
    gate.reached(1);
    wait_for("the log so far", || coderd.log_text(&job).find("Executing"));
    // The daemon notes what the server has taken before it sends anything more.
    let updates = || coderd.calls::<UpdateJobRequest>(&job, "UpdateJob").len();
    let so_far = updates();
    wait_for("one more update", || (updates() > so_far).then_some(()));
    daemon.signal(Signal::USR2);
    assert_eq!(daemon.exit_code(), 0);
    gate.open();
    let _daemon = home.connect(&coderd, &[]);
    let built = coderd.built(&job);
    assert_eq!(resources_in(&built.state).len(), 3);
    assert!(
        built
            .timings
            .iter()
            .any(|it| it.stage == "apply" && it.resource == "terraform_data.last")
    );
    let logs = coderd.logs(&job);
    let stages_of = |part| {
        let found = logs.iter().filter(|log| log.output.contains(part));
        Vec::from_iter(found.map(|log| log.stage.as_str()))
    };
    assert_eq!(stages_of("Plan: 3 to add"), ["Planning Infrastructure"]);
    assert_eq!(stages_of("last: Creation complete"), ["Starting workspace"]);
    assert_eq!(stages_of("Apply complete!"), ["Starting workspace"]);
}

#[test]
fn a_job_that_races_the_signal_is_run_or_failed() {
    for signal in [Signal::TERM, Signal::INT] {
        let (coderd, _home, mut daemon) = start();
        let job = Job::build(r#"resource "terraform_data" "one" {}"#);
        coderd.offer("race", &job);
        coderd.nth("acquiring", 0);
        daemon.signal(signal);
        if signal == Signal::TERM {
            assert_eq!(resources_in(&coderd.built(&job).state), ["one"]);
        } else {
            assert_contains(&coderd.failed(&job).error, "canceled");
        }
        assert_eq!(daemon.exit_code(), 0);
    }
}

#[test]
fn the_admin_socket_shows_and_cancels_jobs_and_reports_a_drain() {
    let (coderd, home, gate) = (Coderd::start(&[]), Home::new(), Gate::closed());
    let address = format!("unix:{}", home.path("admin.sock").display());
    let mut daemon = home.connect(&coderd, &["--admin-listen", &address]);
    let ask = |args: &[&str]| {
        let output = home.command(args).args(["--server", &address]).output();
        String::from_utf8(output.unwrap().stdout).unwrap()
    };
    let job = gate.build();
    coderd.enqueue(&job);
    gate.reached(1);
    assert_eq!(ask(&["health"]), "serving\n");
    daemon.signal(Signal::TERM);
    wait_for("the drain", || {
        (ask(&["health"]) == "not serving\n").then_some(())
    });

    let listed: Value = ask(&["sessions", "list", "--json"]).parse().unwrap();
    let session = &listed["sessions"][0];
    assert_eq!(session["phase"], "apply");
    let id = session["id"].as_str().unwrap();
    assert!(ask(&["sessions", "cancel", id, "--json"]).contains(id));
    assert_eq!(
        resources_in(&coderd.failed_build(&job).1),
        ["first", "gate"]
    );
    assert_eq!(daemon.exit_code(), 0);
}
