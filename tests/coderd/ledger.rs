//! What the ledger knows reaches Coder after a restart or an upgrade, and never destroys by a guess.

use std::{process::Command, sync::Mutex, time::UNIX_EPOCH};

use provisionerd::internals::proto::WorkspaceTransition::{Destroy, Start};
use serde_json::{Value, json};

use crate::{
    harness::{Coderd, Daemon, Gate, Home, Job, KEY, assert_contains, resources_in, start},
    support::{Engine, script, testdata, wait_for_file, wait_until, web},
};

const ONE: &str = r#"resource "terraform_data" "one" {}"#;

/// A daemon whose engine begins no apply while the file `hold` exists. No resource can hold up an
/// apply that changes nothing.
fn connect_with_hold(home: &Home, coderd: &Coderd) -> Daemon {
    let (dir, real) = (home.path(""), Engine::Terraform.path());
    let (dir, real) = (dir.display(), real.display());
    let text = format!(
        r#"#!/bin/sh
        while [ "$1" = apply ] && [ -e {dir}/hold ]; do touch {dir}/held; sleep 0.1; done
        exec {real} "$@""#
    );
    let mut command = home.dial(coderd, &[]);
    command.env("PROVISIONERD_ENGINE", script(&home.path("engine"), &text));
    Daemon::spawn(command.env("CODER_PROVISIONER_DAEMON_KEY", KEY))
}

fn restart_during_apply(home: &Home, coderd: &Coderd, daemon: Daemon, job: &Job) -> Daemon {
    let hold = home.write("hold", "");
    coderd.enqueue(job);
    wait_for_file(&home.path("held"));
    daemon.kill();
    let restarted = home.connect(coderd, &[]);
    restarted.logged("resuming a job");
    fs_err::remove_file(hold).unwrap();
    restarted
}

#[test]
fn a_restart_during_an_apply_that_changes_nothing_is_a_success() {
    let (coderd, home, first) = (Coderd::start(&[]), Home::new(), Job::build(ONE));
    let daemon = connect_with_hold(&home, &coderd);
    coderd.enqueue(&first);
    let before = coderd.built(&first);
    home.settled();

    let job = first.then(Start, &before.state);
    let _daemon = restart_during_apply(&home, &coderd, daemon, &job);
    let built = coderd.built(&job);
    assert_eq!(built.state, before.state);
    assert_eq!(built.resources[0].name, "one");
    assert_eq!(built.resources, before.resources);
}

#[test]
fn a_restart_during_an_apply_with_a_remote_backend_is_a_success() {
    static STATE: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    let port = web::serve(None, |request| {
        let mut state = STATE.lock().unwrap();
        if request.method == "POST" {
            *state = request.body;
        }
        (if state.is_empty() { 404 } else { 200 }, state.clone())
    });
    let job = Job::build(&format!(
        "terraform {{\n backend \"http\" {{ address = \"http://127.0.0.1:{port}/\" }}\n}}\n{ONE}"
    ));
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    let daemon = connect_with_hold(&home, &coderd);
    let _daemon = restart_during_apply(&home, &coderd, daemon, &job);

    let built = coderd.built(&job);
    assert_eq!(resources_in(&STATE.lock().unwrap()), ["one"]);
    assert!(built.state.is_empty(), "the backend owns the state");
    assert_eq!(built.resources[0].name, "one");
    home.settled();
    let records = crate::support::files_under(&home.path("data/recovery"));
    assert!(records.is_empty(), "{records:?}");
}

/// A workspace whose first build Coder never got the result of, and whose deletion without a state
/// has been refused. Also returns the id of the record that the refusal names.
fn refused_deletion() -> (Coderd, Home, Daemon, Job, String) {
    let ((coderd, home, daemon), first) = (start(), Job::build(ONE));
    coderd.fault("CompleteJob", "cut-after");
    coderd.enqueue(&first);
    daemon.logged("may lack");
    home.settled();

    let deletion = first.then(Destroy, b"");
    coderd.enqueue(&deletion);
    wait_until("the deletion's end", || {
        coderd.failure(&deletion).is_some() || coderd.log_text(&deletion).contains("destroyed")
    });
    home.settled();
    assert_eq!(resources_in(&home.kept_states()[0]), ["one"]);
    let (error, state) = coderd.failed_build(&deletion);
    assert!(state.is_empty());
    let (_, rest) = error.split_once("recovery record ").unwrap();
    let id = rest.split(' ').next().unwrap().to_owned();
    assert_contains(&error, &format!("get {id} -o FILE`, `coder state push"));
    assert_contains(&error, &format!("drop {id}`, `coder delete --orphan"));
    (coderd, home, daemon, first, id)
}

fn recover(home: &Home, args: &[&str]) -> Vec<u8> {
    let output = home.command(&["recover"]).args(args).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{complaint}");
    output.stdout
}

#[test]
fn a_deletion_without_state_is_refused_until_the_record_is_dropped() {
    let (coderd, home, _daemon, first, id) = refused_deletion();
    recover(&home, &["drop", &id]);
    let orphaning = first.then(Destroy, b"");
    coderd.enqueue(&orphaning);
    assert!(coderd.built(&orphaning).state.is_empty());
    assert!(!coderd.log_text(&orphaning).contains("terraform_data.one"));
}

#[test]
fn a_deletion_without_state_is_refused_until_the_state_is_pushed() {
    let (coderd, home, _daemon, first, id) = refused_deletion();
    let deletion = first.then(Destroy, &recover(&home, &["get", &id]));
    coderd.enqueue(&deletion);
    assert!(resources_in(&coderd.built(&deletion).state).is_empty());
    assert_contains(&coderd.log_text(&deletion), "1 destroyed");
    home.settled();
    assert!(home.kept_states().is_empty());
}

/// Of the sample's record `settled`.
const RECORD: &str = "91a8f2034429-e536ad7ecd2b";
const BUILD: &str = "24b131ea-fb43-42e6-a5b5-4ed2a41d6409";

/// Starts on the data directory of bec4c19, with its job file of this step tied to the record `settled`.
fn upgraded_at(step: &str) -> (Coderd, Home, Daemon, Job) {
    let file = testdata(&format!("formats/bec4c19/coder-job-v1/{step}.json"));
    let mut stored: Value = serde_json::from_slice(&fs_err::read(file).unwrap()).unwrap();

    // The server takes a report only from the daemon that it gave the job to.
    let ((coderd, elsewhere, namesake), gate) = (start(), Gate::closed());
    let mut job = gate.build();
    job.message.job_id = stored["job_id"].as_str().unwrap().into();
    coderd.enqueue(&job);
    coderd.nth("call", 0);
    namesake.kill();
    drop(elsewhere);

    let home = Home::new();
    let sample = testdata("formats/bec4c19/data-v1");
    let copied = Command::new("cp")
        .arg("-R")
        .args([sample, home.path("data")])
        .status();
    assert!(copied.unwrap().success());
    stored["server"] = coderd.url().into();
    stored["daemon"] = "tested".into();
    stored["build_id"] = BUILD.into();
    stored["acknowledged_at"] = json!(UNIX_EPOCH.elapsed().unwrap().as_secs());
    if stored["recovery_id"] != "" {
        stored["recovery_id"] = RECORD.into();
    }
    home.write(
        &format!("data/coder/{}/job.json", job.id()),
        stored.to_string(),
    );
    let daemon = home.connect(&coderd, &[]);
    home.settled();
    (coderd, home, daemon, job)
}

#[test]
fn the_jobs_of_the_last_release_are_reported_and_confirm_their_records() {
    let record = testdata("formats/bec4c19/data-v1/recovery/v1").join(RECORD);
    let state = fs_err::read(record.join("state.tfstate")).unwrap();
    for step in ["started", "applying", "completed", "failed"] {
        let (coderd, home, _daemon, job) = upgraded_at(step);
        match step {
            "started" => assert_contains(&coderd.failed(&job).error, "restarted"),
            "applying" => {
                let built = coderd.built(&job);
                assert_eq!(built.state, state);
                assert_eq!((built.resources.len(), built.modules.len()), (2, 1));
            }
            "completed" => assert_eq!(coderd.built(&job).state, "{}"),
            _ => assert_eq!(coderd.failed_build(&job), ("no".into(), "{}".into())),
        }
        let is_kept = home.kept_states().contains(&state);
        assert_eq!(is_kept, step == "started", "{step}");
    }
}
