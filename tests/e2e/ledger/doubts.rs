//! "Possibly existing" names what is in real doubt, all of it, and no secret.

use std::fs;

use serde_json::{Value, json};

use crate::support::*;

fn with(variable: VariableValue) -> PlanRequest {
    PlanRequest {
        variable_values: vec![variable],
        ..start("w")
    }
}

/// Kills an apply's monitor and engine, with the daemon stopped so that it cannot step in between.
fn freeze_and_kill_apply(daemon: &Daemon) {
    let victims = ["__monitor", " apply "].map(|part| daemon.process(part).pid);
    pause(daemon.pid());
    for pid in victims {
        assert!(kill(pid, Signal::KILL));
    }
}

/// Kills a daemon with its apply's monitor and engine, and returns the next daemon and its record.
fn kill_everything(daemon: &mut Daemon) -> (Daemon, Value) {
    freeze_and_kill_apply(daemon);
    daemon.crash();
    let next = daemon.setup.start();
    let record = wait_for("the record", || {
        next.undelivered()
            .pop()
            .filter(|it| it["status"] == "unsent")
    });
    (next, record)
}

#[test]
fn a_tainted_replacement_that_the_state_has_is_not_in_doubt() {
    let main = template(
        r#"variable "v" {}
        resource "terraform_data" "x" {
          triggers_replace = var.v
          lifecycle { create_before_destroy = true }
          provisioner "local-exec" { command = "test ${var.v} != bad" }
        }"#,
    );
    for engine in Engine::BOTH {
        let daemon = Setup::new().engine(engine).start();
        let good = daemon.build(&main, b"", with(variable("v", "good"))).apply;
        let bad = daemon
            .applying(&main, &good.state, with(variable("v", "bad")))
            .applied();
        assert_contains(&String::from_utf8_lossy(&bad.state), "tainted");
        assert_eq!(bad.possibly_existing, [""; 0]);
        assert_contains(&bad.error, "local-exec provisioner error");
        assert!(!bad.error.contains("possibly"), "{}", bad.error);
    }
}

#[test]
fn what_a_plan_creates_and_replaces_is_known_though_its_log_was_dropped() {
    let setup = Setup::new();
    let dir = setup.dir();
    // The real plan, between two floods that each overflow what is kept for a frozen daemon.
    let noisy = format!(
        r#"flood() {{ yes "$(printf %0999d 0)" | head -n 4000; }}
        if [ "$1" = plan ] && [ -e "$HERE/noisy" ]; then
          {}; flood; "$ENGINE" "$@"; status=$?; flood; touch "$HERE/flooded"; exit $status
        fi"#,
        gate(dir, "plan"),
    );
    let mut daemon = setup.clone().before_engine(&noisy).start();
    let before = template(r#"resource "terraform_data" "replaced" {}"#);
    let state = daemon.build(&before, b"", start("w")).apply.state;
    let main = executing("terraform_data", "first", &gate(dir, "apply"), "")
        + r#"resource "terraform_data" "created" { input = terraform_data.first.id }
        resource "terraform_data" "replaced" { triggers_replace = terraform_data.first.id }"#;

    fs::write(dir.join("noisy"), "").unwrap();
    let mut session = daemon.configured(&template(&main), &state);
    session.send(Request::Plan(start("w")));
    wait_at_gate(dir, "plan");
    pause(daemon.pid());
    open_gate(dir, "plan");
    wait_for_file(&dir.join("flooded"));
    daemon.signal(Signal::CONT);
    assert_eq!(session.planned().error, "");
    assert!(!session.text().contains("terraform_data.created"));

    session.send(Request::Apply(ApplyRequest::default()));
    wait_at_gate(dir, "apply");
    session.wait_for_log("terraform_data.first: Creating");
    let (_, record) = kill_everything(&mut daemon);
    assert_contains(
        record["error"].as_str().unwrap(),
        "could have: terraform_data.created, terraform_data.replaced",
    );
}

#[test]
fn a_secret_in_an_address_is_masked_wherever_the_address_is_named() {
    let mut daemon = Daemon::start();
    let keyed = "for_each = toset([var.key])";
    let main = executing("terraform_data", "begun", &gate(daemon.dir(), "g"), keyed)
        + r#"variable "key" {}
        resource "terraform_data" "unseen" { for_each = terraform_data.begun }"#;
    let secret = VariableValue {
        sensitive: true,
        ..variable("key", r#"canary "quoted" ${é} %{"#)
    };
    let mut session = daemon.applying(&template(&main), b"", with(secret));
    wait_at_gate(daemon.dir(), "g");
    session.wait_for_log(": Creating");

    // This daemon has never seen the secret, and so cannot mask it.
    let (next, record) = kill_everything(&mut daemon);
    let built = next.build(&template(""), b"", start("w"));
    let begun = [r#"terraform_data.begun["[masked]"]"#];
    assert_eq!(record["possibly_existing"], json!(begun));
    assert_eq!(built.apply.possibly_existing, begun);
    assert_contains(
        &built.text(),
        r#"could have: terraform_data.unseen["[masked]"]"#,
    );
    for text in [session.text(), record.to_string(), built.text(), next.log()] {
        assert!(!text.contains("canary"), "{text}");
    }
}

#[test]
fn a_monitor_that_takes_over_knows_that_it_may_have_missed_a_creation() {
    let daemon = Daemon::start();
    let main = executing("terraform_data", "begun", &gate(daemon.dir(), "g"), "")
        + r#"resource "terraform_data" "unseen" { input = terraform_data.begun.id }"#;
    let mut session = daemon.applying(&template(&main), b"", start("w"));
    wait_at_gate(daemon.dir(), "g");
    session.wait_for_log(": Creating");
    freeze_and_kill_apply(&daemon);
    daemon.signal(Signal::CONT);
    session.applied();
    assert_contains(&session.text(), "could have: terraform_data.unseen");
}
