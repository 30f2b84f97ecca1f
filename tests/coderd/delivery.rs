//! No state is lost to a cut, an outage, a refusal or the daemon's death.

use provisionerd::internals::proto::WorkspaceTransition::Start;
use serde_json::{Value, json};

use crate::harness::{Coderd, Daemon, Gate, Home, Job, assert_contains, resources_in, start};

const ALL: [&str; 3] = ["first", "gate", "last"];
const SUCCEEDING: &str = r#"resource "terraform_data" "one" {}"#;
const FAILING: &str = r#"
    resource "terraform_data" "one" {
      provisioner "local-exec" { command = "false" }
    }"#;

/// A daemon in the middle of an apply.
fn applying() -> (Coderd, Home, Daemon, Gate, Job) {
    let ((coderd, home, daemon), gate) = (start(), Gate::closed());
    let job = gate.build();
    coderd.enqueue(&job);
    gate.reached(1);
    (coderd, home, daemon, gate, job)
}

/// Makes it look as if the server last heard of the journal's job six minutes earlier.
fn age_journal(home: &Home) {
    let file = home.journal()[0].join("job.json");
    let mut record: Value = serde_json::from_slice(&fs_err::read(&file).unwrap()).unwrap();
    record["acknowledged_at"] = (record["acknowledged_at"].as_u64().unwrap() - 360).into();
    fs_err::write(file, record.to_string()).unwrap();
}

#[test]
fn a_cut_before_a_final_call_only_delays_it() {
    let (coderd, home, _daemon) = start();
    let (good, bad) = (Job::build(SUCCEEDING), Job::build(FAILING));
    coderd.fault("CompleteJob", "cut-before");
    coderd.enqueue(&good);
    assert_eq!(resources_in(&coderd.built(&good).state), ["one"]);
    home.settled();
    coderd.fault("FailJob", "cut-before");
    coderd.enqueue(&bad);
    assert_eq!(resources_in(&coderd.failed_build(&bad).1), ["one"]);
    home.settled();
    assert_eq!(coderd.events("fault").len(), 2);
    assert!(home.kept_states().is_empty());
}

#[test]
fn after_a_cut_that_hides_the_answer_the_state_is_kept_until_it_comes_back() {
    for (method, template) in [("CompleteJob", SUCCEEDING), ("FailJob", FAILING)] {
        let (coderd, home, daemon) = start();
        let job = Job::build(template);
        coderd.fault(method, "cut-after");
        coderd.enqueue(&job);
        assert_contains(&daemon.logged("may lack"), "job already completed");
        home.settled();
        let state = coderd.failed_build(&job).1;
        assert_eq!(home.kept_states(), std::slice::from_ref(&state));

        let mut next = job.then(Start, &state);
        next.message.template_source_archive = Job::build("").message.template_source_archive;
        coderd.enqueue(&next);
        coderd.built(&next);
        home.settled();
        assert!(home.kept_states().is_empty());
    }
}

#[test]
fn a_refused_success_becomes_a_failure_with_the_state() {
    let (coderd, home, _daemon) = start();
    let job = Job::build(SUCCEEDING);
    coderd.fault("CompleteJob", "error");
    coderd.enqueue(&job);
    let (error, state) = coderd.failed_build(&job);
    assert_contains(&error, "on purpose");
    assert_eq!(resources_in(&state), ["one"]);
    home.settled();
    assert!(home.kept_states().is_empty());
}

#[test]
fn an_apply_runs_on_through_an_outage_in_which_no_refusal_is_fatal() {
    let (coderd, home, mut daemon, gate, job) = applying();
    coderd.refuse(403);
    coderd.cut();
    coderd.nth("refused", 0);
    gate.open();
    daemon.logged("waits for a connection");
    coderd.nth("refused", 2);
    assert!(daemon.is_running());
    coderd.refuse(0);
    assert_eq!(resources_in(&coderd.built(&job).state), ALL);
    assert_contains(&coderd.log_text(&job), "Apply complete!");
    home.settled();
}

#[test]
fn heartbeats_go_on_during_the_final_call_and_a_restart_repeats_it() {
    let (coderd, home, daemon) = start();
    let job = Job::build(SUCCEEDING);
    coderd.fault("CompleteJob", "hold");
    coderd.enqueue(&job);
    coderd.nth("fault", 0);
    coderd.nth("call", coderd.events("call").len() + 1);
    daemon.kill();

    let _daemon = home.connect(&coderd, &[]);
    assert_eq!(resources_in(&coderd.built(&job).state), ["one"]);
    home.settled();
    assert!(home.kept_states().is_empty());
}

#[test]
fn an_apply_outlives_kill_9_and_the_restarted_daemon_reports_it() {
    let (coderd, home, daemon, gate, job) = applying();
    daemon.kill();
    coderd.nth("disconnected", 0);
    let before = coderd.events("call").len();
    let _daemon = home.connect(&coderd, &[]);
    // The new daemon keeps the job alive while the old one's apply is still running.
    coderd.nth("call", before + 1);
    gate.open();

    let built = coderd.built(&job);
    assert_eq!(resources_in(&built.state), ALL);
    assert_eq!(built.resources.len(), 3);
    assert!(built.timings.iter().any(|timing| timing.stage == "plan"));
    home.settled();
    assert_eq!((gate.arrivals(), home.kept_states().len()), (1, 0));
}

#[test]
fn a_cancel_reaches_an_apply_that_outlived_its_daemon() {
    let (coderd, home, daemon, _gate, job) = applying();
    daemon.kill();
    coderd.tell(json!({"do": "cancel", "id": job.id()}));
    let _daemon = home.connect(&coderd, &[]);
    assert_eq!(
        resources_in(&coderd.failed_build(&job).1),
        ["first", "gate"]
    );
}

#[test]
fn a_job_that_was_killed_before_its_apply_fails_at_the_restart() {
    let (coderd, home, daemon) = start();
    let job = Job::import(r#"variable "a" { default = "b" }"#, vec![]);
    coderd.fault("Declare", "hold");
    coderd.enqueue(&job);
    coderd.nth("fault", 0);
    daemon.kill();
    let _daemon = home.connect(&coderd, &[]);
    assert_contains(&coderd.failed(&job).error, "restarted");
}

#[test]
fn after_five_silent_minutes_a_success_is_reported_as_a_failure_with_its_state() {
    let (coderd, home, daemon, gate, job) = applying();
    daemon.kill();
    gate.open();
    age_journal(&home);
    let _daemon = home.connect(&coderd, &[]);
    let (error, state) = coderd.failed_build(&job);
    assert_contains(&error, "5 minutes");
    assert_eq!(resources_in(&state), ALL);
    assert!(coderd.calls::<()>(&job, "CompleteJob").is_empty());
}

#[test]
fn the_state_of_a_reaped_build_heals_the_next_one() {
    let (coderd, home, daemon, gate, job) = applying();
    daemon.kill();
    gate.open();
    age_journal(&home);
    coderd.tell(json!({"do": "reap", "id": job.id()}));
    let daemon = home.connect(&coderd, &[]);
    assert_contains(&daemon.logged("may lack"), "state.tfstate");
    home.settled();
    assert_eq!(resources_in(&home.kept_states()[0]), ALL);

    let next = job.then(Start, b"");
    coderd.enqueue(&next);
    assert_eq!(resources_in(&coderd.built(&next).state), ALL);
    home.settled();
    assert_eq!((gate.arrivals(), home.kept_states().len()), (1, 0));
}

#[test]
fn a_job_is_left_to_the_daemon_and_the_deployment_that_it_belongs_to() {
    let (coderd, home, daemon, gate, job) = applying();
    let twin = home.connect(&coderd, &[]);
    coderd.nth("connected", 1);
    assert!(!twin.log().contains("resuming"));
    drop((twin, daemon));
    gate.open();

    let other = Coderd::start(&[]);
    home.connect(&other, &[])
        .logged("leaving an unreported job");
    let renamed = home.connect(&coderd, &["--name", "renamed"]);
    renamed.logged("leaving an unreported job");
    assert!(other.events("call").is_empty());

    let _daemon = home.connect(&coderd, &[]);
    assert_eq!(resources_in(&coderd.built(&job).state), ALL);
}

#[test]
fn the_state_of_another_daemons_lapsed_apply_is_pointed_out() {
    let (coderd, home, daemon, gate, _job) = applying();
    daemon.kill();
    gate.open();
    age_journal(&home);
    let renamed = home.connect(&coderd, &["--name", "renamed"]);
    assert_contains(&renamed.logged("may lack"), "state.tfstate");
    home.settled();
    assert_eq!(resources_in(&home.kept_states()[0]), ALL);
}

#[test]
fn a_state_too_large_to_send_is_named_in_the_error() {
    let (coderd, home, _daemon) = start();
    let job = Job::build(
        // No plan knows the time, and so none can tell the size.
        r#"resource "terraform_data" "huge" {
             input = join(timestamp(), [for n in range(1000) : format("%02200d", n)])
           }"#,
    );
    coderd.enqueue(&job);
    let (error, state) = coderd.failed_build(&job);
    assert!(state.is_empty());
    home.settled();
    let file = error.rsplit(" in ").next().unwrap();
    assert_eq!(resources_in(&fs_err::read(file).unwrap()), ["huge"]);
}
