//! State is never lost, and never goes to the wrong build.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use tonic::Code;

use crate::support::*;

/// A chain of resources `r1` to `rN`. Each notes its creation and its destruction in `ledger`, and
/// the one numbered `gated` waits at the gate `g`.
fn chain(dir: &Path, length: usize, gated: usize) -> Vec<u8> {
    let ledger = dir.join("ledger").display().to_string();
    let resource = |n| {
        let wait = if n == gated {
            gate(dir, "g")
        } else {
            "true".into()
        };
        let after = if n > 1 {
            format!("depends_on = [null_resource.r{}]", n - 1)
        } else {
            String::new()
        };
        let undo = format!(
            "provisioner \"local-exec\" {{\n when = destroy\n command = \"printf -- -{n} >>{ledger}\"\n }}"
        );
        executing(
            "null_resource",
            &format!("r{n}"),
            &format!("printf +{n} >>{ledger}; {wait}"),
            &format!("{after}\n{undo}"),
        )
    };
    template(&(1..=length).map(resource).collect::<String>())
}

fn ledger(dir: &Path) -> String {
    fs::read_to_string(dir.join("ledger")).unwrap_or_default()
}

fn stored(setup: &Setup) -> Vec<std::path::PathBuf> {
    files_under(&setup.data_dir.join("recovery"))
}

fn recovered_state(daemon: &Daemon) -> Vec<u8> {
    daemon
        .cli(&[
            "recover",
            "get",
            daemon.undelivered()[0]["id"].as_str().unwrap(),
        ])
        .stdout
}

/// Leaves the record of a two-resource apply from no state that its client never heard of.
fn lose_a_result(setup: &Setup, workspace: &str) -> Vec<u8> {
    let (mut daemon, main) = (setup.start(), chain(setup.dir(), 2, 2));
    let _session = daemon.applying(&main, b"", start(workspace));
    wait_at_gate(setup.dir(), "g");
    daemon.crash();
    open_gate(setup.dir(), "g");
    wait_until("the apply to finish", || daemon.descendants().is_empty());
    main
}

#[test]
fn after_kill_9_the_same_request_creates_each_resource_once() {
    for engine in Engine::BOTH {
        let setup = Setup::new().engine(engine);
        let (mut first, main) = (setup.start(), chain(setup.dir(), 5, 3));
        let _lost = first.applying(&main, b"", start("w"));
        wait_at_gate(setup.dir(), "g");
        first.crash();

        let second = setup.start();
        assert_eq!(second.undelivered()[0]["status"], "running");
        let mut again = second.configured(&main, b"");
        again.send(Request::Plan(start("w")));
        again.wait_for_log("Waiting for the workspace lock");
        open_gate(setup.dir(), "g");
        assert_eq!(again.planned().error, "");
        again.send(Request::Apply(ApplyRequest::default()));
        assert_eq!(resources_in(&again.applied().state).len(), 5);
        assert_eq!(
            again
                .wait_for_log("Continuing from the recovered state")
                .level(),
            LogLevel::Warn
        );
        again.confirm();

        assert_eq!(ledger(setup.dir()), "+1+2+3+4+5");
        assert!(stored(&setup).is_empty(), "delivered state is not kept");
        wait_until("the old directory to go", || second.work_dirs().is_empty());
        first.assert_no_descendants();
    }
}

#[test]
fn when_everything_dies_the_checkpoint_and_the_list_remain() {
    for (engine, checkpointed) in [(Engine::Terraform, 2), (Engine::Tofu, 0)] {
        let setup = Setup::new().engine(engine);
        let mut daemon = setup.start();
        let mut session = daemon.applying(&chain(setup.dir(), 4, 3), b"", start("w"));
        wait_at_gate(setup.dir(), "g");
        session.wait_for_log("null_resource.r3: Creating");
        let checkpoint = || {
            fs::read(
                stored(&setup)
                    .into_iter()
                    .find(|file| file.ends_with("state.tfstate"))?,
            )
            .ok()
        };
        wait_until("the checkpoint", || {
            resources_in(&checkpoint().unwrap_or_default()).len() == checkpointed
        });

        let victims = [
            daemon.process("__monitor").pid,
            daemon.process(" apply ").pid,
        ];
        pause(daemon.pid());
        victims
            .into_iter()
            .for_each(|pid| assert!(kill(pid, Signal::KILL)));
        daemon.crash();
        // As if the engine had died in the middle of a write.
        fs::write(
            daemon.work_dirs()[0].join("terraform.tfstate"),
            "{\"version\": 4, \"res",
        )
        .unwrap();

        let restarted = setup.start();
        let record = wait_for("the record", || {
            restarted
                .undelivered()
                .pop()
                .filter(|it| it["status"] == "unsent")
        });
        daemon.assert_no_descendants();
        let missing: Vec<_> = (checkpointed + 1..=3)
            .map(|n| format!("null_resource.r{n}"))
            .collect();
        assert_eq!(record["possibly_existing"], serde_json::json!(missing));
        assert_eq!(
            resources_in(&recovered_state(&restarted)).len(),
            checkpointed
        );
        assert!(
            stored(&setup)
                .iter()
                .all(|file| file.metadata().unwrap().permissions().mode() & 0o777 == 0o600)
        );

        open_gate(setup.dir(), "g");
        // The build that is told first never confirms its result, so the next is told again.
        let (mut restarted, main) = (restarted, chain(setup.dir(), 4, 3));
        let mut unheard = restarted.applying(&main, b"", start("w"));
        assert_eq!(unheard.applied().possibly_existing, missing);
        restarted.crash();
        let restarted = setup.start();
        let built = restarted.build(&main, b"", start("w"));
        assert_eq!(built.apply.possibly_existing, missing);
        let text = built.text();
        assert_contains(&text, &format!("possibly exist: {}\n", missing.join(", ")));
        assert_contains(
            &text,
            "not seen to begin, but could have: null_resource.r4\n",
        );
        assert!(restarted.undelivered().is_empty());
        let later = restarted.build(&main, &built.apply.state, start("w"));
        assert!(later.apply.possibly_existing.is_empty());
    }
}

#[test]
fn opentofus_first_snapshot_is_complete() {
    let daemon = Setup::new()
        .engine(Engine::Tofu)
        .args(["--cancel-grace=1h"])
        .start();
    let main = "resource \"terraform_data\" \"a\" {}\nresource \"terraform_data\" \"b\" { input = terraform_data.a.id }\nresource \"time_sleep\" \"c\" {\n depends_on = [terraform_data.b]\n create_duration = \"1h\"\n}";
    let mut session = daemon.applying(&template(main), b"", start(""));
    session.wait_for_log("time_sleep.c: Creating");
    // With its provider frozen, the engine gets as far as the snapshot that SIGINT asks for.
    pause(daemon.process("terraform-provider-time").pid);
    session.cancel();
    wait_until("the snapshot", || {
        stored(&daemon.setup)
            .iter()
            .any(|file| file.ends_with("state.tfstate"))
    });
    kill(daemon.process(" apply ").pid, Signal::KILL);
    assert_eq!(
        resources_in(&session.applied().state),
        ["terraform_data.a", "terraform_data.b"]
    );
}

#[test]
fn a_result_that_may_not_have_arrived_can_be_fetched_again() {
    let main = template(
        "resource \"terraform_data\" \"x\" { input = uuid() }\noutput \"big\" { value = join(\"\", [for _ in range(1000) : terraform_data.x.id]) }",
    );
    let fetches_it_after = |give_up: &dyn Fn(&Daemon, Session)| {
        let daemon = Daemon::start();
        let mut session = Session::open_with(&daemon.address, 20_000, &[]).unwrap();
        session.send(Request::Config(config(&main, b"")));
        session.begin_apply(start("w"));
        give_up(&daemon, session);
        wait_until("the session to end", || daemon.work_dirs().is_empty());
        assert_eq!(
            resources_in(&recovered_state(&daemon)),
            ["terraform_data.x"]
        );
    };
    fetches_it_after(&|_, mut session| {
        assert_eq!(session.reply().unwrap_err().code(), Code::OutOfRange)
    });
    fetches_it_after(&|daemon, _unread| drop(daemon.wait_for_record("apply succeeded")));
}

#[test]
fn each_acknowledgement_confirms_one_result() {
    let daemon = Daemon::start();
    let main = template(r#"resource "terraform_data" "x" { input = uuid() }"#);
    let mut session = daemon.session();
    session.send(Request::Config(Config {
        explicit_acknowledge: true,
        ..config(&main, b"")
    }));
    let [_, second] = [(); 2].map(|()| {
        session.begin_apply(start("w"));
        session.applied()
    });
    session.send(Request::Acknowledge(AcknowledgeRequest {}));
    session.close().unwrap();
    assert_eq!(recovered_state(&daemon), second.state);
}

#[test]
fn a_disconnect_cancels_and_keeps_the_state() {
    let daemon = Daemon::start();
    let session = daemon.applying(&chain(daemon.dir(), 2, 2), b"", start("w"));
    wait_at_gate(daemon.dir(), "g");
    drop(session);
    let record = wait_for("the record", || daemon.undelivered().pop());
    assert_eq!(
        (&record["status"], &record["workspace_id"]),
        (&"unsent".into(), &"w".into())
    );
    assert_eq!(resources_in(&recovered_state(&daemon)).len(), 2);
    wait_until("the session to end", || daemon.work_dirs().is_empty());
    daemon.cli_json(&["recover", "drop", record["id"].as_str().unwrap()]);
    assert!(stored(&daemon.setup).is_empty());
    daemon.assert_no_descendants();
}

#[test]
fn only_a_result_that_was_sent_expires() {
    let setup = Setup::new().args(["--unconfirmed-ttl=1ms"]);
    lose_a_result(&setup, "never-sent");
    let daemon = setup.start();
    let mut session = daemon.session_with(&Config {
        explicit_acknowledge: true,
        ..config(&template(r#"resource "terraform_data" "x" {}"#), b"")
    });
    session.begin_apply(start("sent"));
    session.close_sending();
    assert!(!session.applied().recovery_id.is_empty());
    daemon.wait_for_record("a result that was sent but never confirmed has expired");
    wait_until("one record to be left", || daemon.undelivered().len() == 1);
    assert_eq!(daemon.undelivered()[0]["workspace_id"], "never-sent");
}

#[test]
fn a_torn_state_file_gives_way_to_the_last_that_parsed() {
    for ruin in [
        ": >terraform.tfstate",
        "printf '{\"version\":4,' >terraform.tfstate; exit 1",
    ] {
        let checkpointed = "until ls \"$HERE\"/data/recovery/*/*/*/state.tfstate >/dev/null 2>&1; do sleep 0.02; done";
        let daemon = Setup::new()
            .fake(&format!("apply) save; {checkpointed}; {ruin} ;;"))
            .start();
        let mut session = daemon.applying(b"", b"", start(""));
        let applied = session.applied();
        assert!(
            !applied.error.is_empty(),
            "a checkpoint may be partial, so it is never a success"
        );
        assert_contains(
            &String::from_utf8_lossy(&applied.state),
            "\"lineage\":\"fake\"",
        );
        assert_eq!(
            session.wait_for_log("the last checkpoint is used").level(),
            LogLevel::Warn
        );
    }
    let daemon = Setup::new().fake("apply) : >terraform.tfstate ;;").start();
    let applied = daemon
        .applying(b"", b"{\"resources\":[]}", start(""))
        .applied();
    assert!(applied.state == b"{\"resources\":[]}"[..] && !applied.error.is_empty());
}

#[test]
fn a_full_disk_loses_no_state_and_the_next_build_works() {
    for engine in Engine::BOTH {
        let daemon = Setup::new().engine(engine).on_disk_of(8 << 20).start();
        let inside = daemon.data_dir_inside();
        let main = template(&format!(
            "resource \"terraform_data\" \"a\" {{}}\n{}resource \"terraform_data\" \"c\" {{\n depends_on = [terraform_data.b]\n input = format(\"canary%90000d\", 0)\n}}",
            executing(
                "terraform_data",
                "b",
                &gate(daemon.dir(), "g"),
                "depends_on = [terraform_data.a]"
            )
        ));

        let mut session = daemon.applying(&main, b"", start("w"));
        wait_at_gate(daemon.dir(), "g");
        fs::write(inside.join("filler"), vec![0; 9 << 20]).unwrap_err();
        open_gate(daemon.dir(), "g");
        let applied = session.applied();
        assert_contains(&applied.error, "the disk is full");
        assert_eq!(
            resources_in(&applied.state),
            ["terraform_data.a", "terraform_data.b", "terraform_data.c"]
        );
        assert!(!session.text().contains("canary") && !daemon.log().contains("canary"));

        // The client loses it too, so the only copy is in the monitor's memory until there is room.
        drop(session);
        wait_until("the session to end", || {
            let listed = daemon.cli_json(&["sessions", "list"])["sessions"].take();
            listed
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["phase"] == "orphaned")
        });
        fs::remove_file(inside.join("filler")).unwrap();
        // A daemon that takes the result over may have no other word of the cause.
        let error = wait_for("the outcome", || {
            let files = files_under(&inside.join("recovery"));
            let ledger = files.iter().find(|it| it.ends_with("ledger.json"))?;
            (fs::read_to_string(ledger).ok()).filter(|it| it.contains("exit status"))
        });
        assert_contains(&error, "the disk is full");
        assert_contains(
            &daemon.build(&main, b"", start("w")).text(),
            "0 added, 0 changed",
        );
        daemon.assert_no_descendants();
    }
}

#[test]
fn a_destroy_without_state_removes_what_a_crashed_apply_created() {
    let setup = Setup::new();
    let main = lose_a_result(&setup, "w");
    let daemon = setup.start();
    assert_eq!(daemon.configured(&main, b"").plan(start("w")).error, "");
    assert_eq!(
        daemon.undelivered().len(),
        1,
        "a session that only plans keeps the record"
    );
    daemon.build(&main, b"", destroy("w"));
    assert_eq!(ledger(setup.dir()), "+1+2-2-1");
    assert!(daemon.undelivered().is_empty());
}

#[test]
fn an_operator_may_refuse_or_ignore_healing() {
    let setup = Setup::new();
    let main = lose_a_result(&setup, "w");
    let error = setup
        .clone()
        .args(["--healing=refuse"])
        .start()
        .configured(&main, b"")
        .plan(start("w"))
        .error;
    assert_contains(&error, "provisionerd recover get");

    let daemon = setup.clone().args(["--healing=ignore"]).start();
    assert_contains(&daemon.build(&main, b"", start("w")).text(), "is not used");
    assert_eq!(
        (ledger(setup.dir()).as_str(), daemon.undelivered().len()),
        ("+1+2+1+2", 1)
    );
}

#[test]
fn state_goes_to_no_other_workspace() {
    let setup = Setup::new();
    lose_a_result(&setup, "");
    fs::remove_file(setup.dir().join("g.reached"))
        .and_then(|()| fs::remove_file(setup.dir().join("g.open")))
        .unwrap();
    lose_a_result(&setup, "w");
    let daemon = setup.start();
    let mut other_template = start("w");
    other_template.metadata.as_mut().unwrap().template_id = "other".into();
    for request in [start(""), start("x"), other_template] {
        let built = daemon.build(
            &template(r#"resource "terraform_data" "x" {}"#),
            b"",
            request,
        );
        assert_contains(&built.text(), "1 added, 0 changed, 0 destroyed");
    }
    assert_eq!(daemon.undelivered().len(), 2);
}

#[test]
fn a_session_carries_its_state_forward_and_ignores_the_archives() {
    let daemon = Daemon::start();
    let foreign = daemon
        .build(
            &template(r#"resource "terraform_data" "foreign" {}"#),
            b"",
            start(""),
        )
        .apply
        .state;
    let files = [
        ("main.tf", r#"resource "terraform_data" "x" {}"#),
        ("terraform.tfstate", str::from_utf8(&foreign).unwrap()),
    ];
    let mut session = daemon.applying(&archive(&files), b"", start("w"));
    let first = session.applied();
    session.begin_apply(start("w"));
    assert_eq!(session.applied().state, first.state);
    assert!(
        session.text().contains("1 added, 0 changed, 0 destroyed")
            && session.text().contains("0 added, 0 changed, 0 destroyed")
    );
    assert_eq!(
        session.wait_for_log("terraform.tfstate").level(),
        LogLevel::Warn
    );
    session.send(Request::Acknowledge(AcknowledgeRequest {}));
    session.confirm();
    assert!(stored(&daemon.setup).is_empty());
}

#[test]
fn a_local_backend_or_workspace_inside_the_directory_is_still_returned() {
    let resource = r#"resource "terraform_data" "x" {}"#;
    let custom = format!(
        "terraform {{\n backend \"local\" {{ path = \"states/mine.tfstate\" }}\n}}\n{resource}"
    );
    for (setup, main) in [
        (Setup::new(), custom.as_str()),
        (Setup::new().env("TF_WORKSPACE", "blue"), resource),
    ] {
        let daemon = setup.start();
        let state = daemon.build(&template(main), b"", start("w")).apply.state;
        assert_contains(
            &daemon.build(&template(main), &state, destroy("w")).text(),
            "1 destroyed",
        );
    }
}

#[test]
fn the_second_session_of_a_workspace_waits_and_continues_from_the_first() {
    let setup = Setup::new();
    let (one, two, main) = (setup.start(), setup.start(), chain(setup.dir(), 2, 2));
    let elsewhere = one
        .build(
            &template(r#"resource "terraform_data" "x" {}"#),
            b"",
            start(""),
        )
        .apply
        .state;
    let mut request = start("w");
    request.metadata.as_mut().unwrap().workspace_build_id = "build-1".into();
    let mut holder = one.applying(&main, b"", request);
    wait_at_gate(setup.dir(), "g");

    let [mut same, mut different, mut impatient] = [&b""[..], &elsewhere, b""].map(|state| {
        let mut waiter = two.configured(&main, state);
        waiter.send(Request::Plan(start("w")));
        waiter.wait_for_log("Waiting for the workspace lock, held by build build-1");
        waiter
    });
    impatient.cancel();
    assert_contains(&impatient.planned().error, "canceled");
    impatient.close().unwrap();
    let brief = setup.clone().args(["--lock-timeout=200ms"]).start();
    assert_contains(
        &brief.configured(&main, b"").plan(start("w")).error,
        "timed out after 200ms waiting for the workspace lock, held by build build-1",
    );

    open_gate(setup.dir(), "g");
    let result = holder.applied().state;
    holder.confirm();
    // Either may get the lock first, and holds it until its session ends.
    different.close_sending();
    same.send(Request::Apply(ApplyRequest::default()));
    assert_eq!(same.planned().error, "");
    assert_eq!(same.applied().state, result);
    same.confirm();
    assert_contains(&different.planned().error, "outdated");
    assert_eq!(ledger(setup.dir()), "+1+2");
    wait_until("the delivered state to go", || stored(&setup).is_empty());
}
