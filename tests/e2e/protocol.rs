//! The Session call: whole builds, the order of requests, the queue, and cancelling.

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
};

use base64::{Engine as _, prelude::BASE64_STANDARD};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::*;

const ONE: &str = r#"resource "terraform_data" "one" {}"#;

#[test]
fn every_engine_creates_stops_and_destroys() {
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let (small, file) = (packed("small"), daemon.dir().join("hostname"));
        let request = |transition| in_directory(plan("w", transition), daemon.dir());

        let started = daemon.build(&small, b"", request(WorkspaceTransition::Start));
        assert_eq!(
            (started.plan.resources.len(), started.apply.resources.len()),
            (7, 7),
            "{engine:?}"
        );
        let json: Value = serde_json::from_slice(&started.plan.plan).unwrap();
        assert_eq!(json["resource_changes"].as_array().unwrap().len(), 7);
        assert!(file.exists());

        let stopped = daemon.build(
            &small,
            &started.apply.state,
            request(WorkspaceTransition::Stop),
        );
        assert_contains(&stopped.text(), "0 added, 0 changed, 0 destroyed");
        let destroyed = daemon.build(
            &small,
            &stopped.apply.state,
            request(WorkspaceTransition::Destroy),
        );
        assert!(resources_in(&destroyed.apply.state).is_empty() && !file.exists());
        assert!(daemon.work_dirs().is_empty() && daemon.undelivered().is_empty());
        daemon.assert_no_descendants();
    }
}

/// Sends all the requests at once and closes, as the manual's example does.
fn grpcurl(daemon: &Daemon, state: &str, transition: &str) -> Value {
    let metadata = json!({"workspace_id": "demo", "workspace_transition": transition});
    let requests = [
        json!({"config": {"template_source_archive": BASE64_STANDARD.encode(packed("small")), "state": state}}),
        json!({"plan": {"metadata": metadata, "variable_values": [{"name": "directory", "value": daemon.dir()}]}}),
        json!({"apply": {"metadata": metadata}}),
    ];
    let mut client = Command::new(tool("bin/grpcurl"));
    client.args([
        "-plaintext",
        "-d",
        "@",
        &daemon.address,
        "provisioner.Provisioner/Session",
    ]);
    let mut client = client
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    client
        .stdin
        .take()
        .unwrap()
        .write_all(requests.map(|it| it.to_string()).concat().as_bytes())
        .unwrap();
    let output = client.wait_with_output().unwrap();
    assert!(output.status.success());
    let last = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .last();
    last.unwrap().unwrap()["apply"].take()
}

#[test]
fn grpcurl_builds_and_destroys_through_reflection() {
    let daemon = Setup::new().args(["--listen=127.0.0.1:0"]).start();
    let created = grpcurl(&daemon, "", "START");
    assert_eq!(
        (
            created["resources"].as_array().unwrap().len(),
            &created["error"]
        ),
        (7, &Value::Null)
    );
    assert!(daemon.dir().join("fstab").exists());
    // It closed before it had the result, so nothing proves that it has it.
    assert_eq!(daemon.undelivered()[0]["status"], "unconfirmed");

    let destroyed = grpcurl(&daemon, created["state"].as_str().unwrap(), "DESTROY");
    assert_eq!(destroyed["error"], Value::Null);
    assert!(!daemon.dir().join("fstab").exists());
    assert_eq!(
        daemon.undelivered().len(),
        1,
        "presenting the first state confirms it"
    );
}

#[test]
fn requests_out_of_order_end_the_call() {
    let daemon = Setup::new()
        .fake("plan) ! test -e \"$HERE/fail\" ;;")
        .start();
    let (configure, apply) = (
        Some(Request::Config(config(b"", b""))),
        Some(Request::Apply(ApplyRequest::default())),
    );
    let cases = [
        (vec![], Code::InvalidArgument, "Config"),
        (
            vec![Some(Request::Cancel(CancelRequest {}))],
            Code::InvalidArgument,
            "Config",
        ),
        (
            vec![Some(Request::Plan(start("")))],
            Code::InvalidArgument,
            "Config",
        ),
        (
            vec![configure.clone(), configure.clone()],
            Code::InvalidArgument,
            "only one Config",
        ),
        (
            vec![configure.clone(), None],
            Code::InvalidArgument,
            "no member",
        ),
        (
            vec![configure, apply.clone()],
            Code::FailedPrecondition,
            "successful plan",
        ),
    ];
    for (requests, code, message) in cases {
        let mut session = daemon.session();
        requests
            .into_iter()
            .for_each(|request| session.send(request));
        let status = session.close().unwrap_err();
        assert_eq!(status.code(), code);
        assert_contains(status.message(), message);
    }

    let mut session = daemon.configured(b"", b"");
    session.cancel();
    assert_eq!(
        session.plan(start("")).error,
        "",
        "a Cancel while idle is ignored"
    );
    fs::write(daemon.dir().join("fail"), "").unwrap();
    assert_contains(&session.plan(start("")).error, "exit status 1");
    session.send(apply);
    assert_eq!(
        session.reply().unwrap_err().code(),
        Code::FailedPrecondition
    );
}

#[test]
fn a_failed_plan_logs_its_diagnostic_and_leaves_the_session_usable() {
    let main = "variable \"n\" { type = number }\noutput \"x\" { value = [1][var.n] }";
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let mut session = daemon.configured(&template(main), b"");
        let with = |n| PlanRequest {
            variable_values: vec![variable("n", n)],
            ..start("")
        };
        let failed = session.plan(with("3"));
        assert_contains(&failed.error, "terraform plan failed");
        assert_eq!(
            failed,
            PlanComplete {
                error: failed.error.clone(),
                error_kind: ErrorKind::Template.into(),
                diagnostics: failed.diagnostics.clone(),
                ..PlanComplete::default()
            }
        );
        assert_contains(
            &session.text(),
            "on main.tf line 2, in output \"x\":\n  2: output",
        );
        assert_contains(&session.text(), "    │ var.n is 3\n");
        assert_eq!(
            session.wait_for_log("Invalid index").level(),
            LogLevel::Error
        );
        assert_eq!(session.plan(with("0")).error, "");
    }
}

#[test]
fn a_failed_apply_returns_its_state_and_timings() {
    let failing = r#"resource "terraform_data" "two" {
      depends_on = [terraform_data.one]
      provisioner "local-exec" { command = "exit 3" }
    }"#;
    let daemon = Daemon::start();
    let applied = daemon
        .applying(&template(&format!("{ONE}\n{failing}")), b"", start(""))
        .applied();
    assert_contains(
        &applied.error,
        "terraform apply failed: terraform ended with exit status 1",
    );
    assert_eq!(
        resources_in(&applied.state),
        ["terraform_data.one", "terraform_data.two"]
    );
    assert!(applied.resources.is_empty());
    assert!(
        applied
            .timings
            .iter()
            .any(|it| it.resource == "coder_stage_apply" && it.state() == TimingState::Failed)
    );
}

#[test]
fn destroying_nothing_needs_no_working_template() {
    let daemon = Daemon::start();
    let built = daemon.build(&template("not { terraform"), b"", destroy("w"));
    assert_eq!(
        (&built.plan, &built.apply),
        (&PlanComplete::default(), &ApplyComplete::default())
    );
    assert_eq!(built.text().matches("nothing to do").count(), 2);
}

#[test]
fn the_log_level_filters_and_turns_on_the_engines_log() {
    let daemon = Setup::new().env("TF_VAR_token", "hunter2-hunter2").start();
    let build = |level: &str| {
        let session = daemon.session();
        session.send(Request::Config(Config {
            provisioner_log_level: level.into(),
            ..config(&template(ONE), b"")
        }));
        session.build(start(""))
    };
    let lowest = |built: &Built| built.logs.iter().map(Log::level).min().unwrap();
    assert_eq!(lowest(&build("")), LogLevel::Info);
    assert_eq!(lowest(&build("Debug")), LogLevel::Debug);
    let quiet = build("warn");
    assert_eq!(lowest(&quiet), LogLevel::Warn);
    assert_eq!(
        quiet
            .text()
            .matches("TF_VAR_token=<value redacted>")
            .count(),
        2
    );
}

#[test]
fn an_engine_that_is_too_old_is_named() {
    let daemon = Setup::new()
        .fake(r#"version) echo '{"terraform_version":"1.0.11"}' ;;"#)
        .start();
    let error = daemon.configured(b"", b"").plan(start("")).error;
    assert!(
        error.contains("1.0.11") && error.contains("1.1.0"),
        "{error}"
    );
}

#[test]
fn a_plan_that_succeeds_in_spite_of_a_cancel_leaves_it_to_the_apply_behind_it() {
    let setup = Setup::new();
    // Only a claim's log needs the plan as text, and the plan succeeds without that.
    let held = format!(
        r#"case "$*" in *-json*) ;; show*) trap exit INT; {} ;; esac"#,
        gate(setup.dir(), "text")
    );
    let daemon = setup.before_engine(&held).start();
    let main = |version| {
        template(&format!(
            r#"resource "terraform_data" "one" {{ triggers_replace = {version} }}"#
        ))
    };
    let state = daemon.build(&main(1), b"", start("w")).apply.state;
    let mut claim = start("w");
    let metadata = claim.metadata.as_mut().unwrap();
    metadata.set_prebuilt_workspace_build_stage(PrebuiltWorkspaceBuildStage::Claim);

    let mut session = daemon.configured(&main(2), &state);
    session.send(Request::Plan(claim));
    session.send(Request::Apply(ApplyRequest::default()));
    wait_at_gate(daemon.dir(), "text");
    session.cancel();
    assert_eq!(session.planned().error, "");
    let applied = session.applied();
    assert_eq!(applied.error_kind(), ErrorKind::Cancelled);
    assert_eq!(applied.state, state);
}

#[test]
fn the_queue_is_bounded_announced_and_cancellable() {
    let daemon = Setup::new()
        .fake("")
        .args([
            "--max-sessions=1",
            "--max-queued=2",
            "--heartbeat-interval=50ms",
        ])
        .start();
    let mut running = daemon.configured(b"", b"");
    running.parse();
    let [mut cancelled, mut patient] = [(); 2].map(|()| {
        let mut queued = daemon.configured(b"", b"");
        queued.send(Request::Plan(start("")));
        queued.wait_for_log("Waiting for a free slot");
        queued
    });
    assert_eq!(
        Session::open(&daemon.address).err().unwrap().code(),
        Code::ResourceExhausted
    );

    cancelled.send(Request::Apply(ApplyRequest::default()));
    cancelled.cancel();
    assert_contains(&cancelled.planned().error, "canceled");
    cancelled.close().expect("the Apply behind it is dropped");

    patient.wait_for_log("Still waiting for a free slot");
    running.close().unwrap();
    assert_eq!(patient.planned().error, "");
}

#[test]
fn queued_archives_share_a_budget() {
    let daemon = Setup::new()
        .fake("")
        .args(["--max-sessions=1", "--max-queued-size=1MiB"])
        .start();
    let large = template(&"#".repeat(700 << 10));
    let mut running = daemon.configured(&large, b"");
    running.parse();
    let mut first = daemon.configured(&large, b"");
    first.wait_for_log("Waiting for a free slot");
    assert_eq!(
        daemon.configured(&large, b"").reply().unwrap_err().code(),
        Code::ResourceExhausted
    );
    first.cancel();
    assert_eq!(first.reply().unwrap_err().code(), Code::Cancelled);
}

#[test]
fn an_idle_session_expires() {
    let daemon = Setup::new().args(["--idle-timeout=200ms"]).start();
    let status = daemon.configured(&template(ONE), b"").reply().unwrap_err();
    assert_eq!(status.code(), Code::DeadlineExceeded);
    assert!(daemon.work_dirs().is_empty());
}
