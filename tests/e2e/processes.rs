//! Nothing outlives its command, and nothing hangs in silence.

use std::fs;

use tonic::Code;

use crate::support::*;

/// Providers are started by the monitor, or by the engine.
const BOTH_WAYS: [&[&str]; 2] = [&[], &["--no-supervised-providers"]];

/// One resource that finishes, and then one whose provider waits.
fn sleeping(time: &str) -> Vec<u8> {
    template(&format!(
        "resource \"terraform_data\" \"done\" {{}}\nresource \"time_sleep\" \"slow\" {{\n depends_on = [terraform_data.done]\n create_duration = \"{time}\"\n}}"
    ))
}

/// One resource that finishes, and then a command that runs on, with a child that hides well.
fn stuck_in_a_command(daemon: &Daemon) -> Session {
    let command = format!(
        "env -i setsid sleep 9001 >/dev/null 2>&1 & {}",
        gate(daemon.dir(), "g")
    );
    let main = format!(
        "resource \"null_resource\" \"done\" {{}}\n{}",
        executing(
            "null_resource",
            "slow",
            &command,
            "depends_on = [null_resource.done]"
        )
    );
    let session = daemon.applying(&template(&main), b"", start("w"));
    wait_at_gate(daemon.dir(), "g");
    session
}

#[test]
fn a_killed_engine_leaves_nothing_and_is_described() {
    let daemon = Daemon::start();
    let mut session = stuck_in_a_command(&daemon);
    let engine = daemon.process(" apply ").pid;
    wait_until("a checkpoint", || {
        files_under(&daemon.setup.data_dir.join("recovery"))
            .iter()
            .any(|file| file.ends_with("state.tfstate"))
    });
    kill(engine, Signal::KILL);
    let applied = session.applied();
    assert_contains(
        &applied.error,
        &format!("terraform (pid {engine}) was killed by SIGKILL"),
    );
    assert_eq!(resources_in(&applied.state), ["null_resource.done"]);
    assert_eq!(applied.possibly_existing, ["null_resource.slow"]);
    let warning = session.wait_for_log("Reaped").output;
    assert!(
        warning.contains("terraform-provider-null") && warning.contains("sleep (pid"),
        "{warning}"
    );
    daemon.assert_no_descendants();
}

#[test]
fn a_killed_monitor_is_replaced_and_the_engine_saves_its_state() {
    for engine in Engine::BOTH {
        let daemon = Setup::new().engine(engine).start();
        let mut session = stuck_in_a_command(&daemon);
        kill(daemon.process("__monitor").pid, Signal::KILL);
        let applied = session.applied();
        assert_contains(&applied.error, "its monitor was killed");
        assert_eq!(
            resources_in(&applied.state),
            ["null_resource.done", "null_resource.slow"]
        );
        daemon.assert_no_descendants();
    }
}

#[test]
fn a_supervised_provider_outlives_its_killed_monitor_to_answer_the_engine() {
    let daemon = Setup::new().args(["--heartbeat-interval=1s"]).start();
    let mut session = daemon.applying(&sleeping("1h"), b"", start(""));
    session.wait_for_log("working on time_sleep.slow");
    kill(daemon.process("__monitor").pid, Signal::KILL);
    assert_contains(&session.applied().error, "its monitor was killed");
    assert!(
        session.text().contains("context canceled") && !session.text().contains("did not respond"),
        "{}",
        session.text()
    );
    daemon.assert_no_descendants();
}

#[test]
fn a_stopped_monitor_or_a_scripts_kill_0_does_not_upset_the_stop() {
    let daemon = Daemon::start();
    let mut session = stuck_in_a_command(&daemon);
    kill(daemon.process("__monitor").pid, Signal::STOP);
    session.cancel();
    assert_contains(&session.applied().error, "canceled");

    let mut session = daemon.applying(
        &template(&executing("terraform_data", "x", "kill 0", "")),
        b"",
        start(""),
    );
    assert!(
        !session.applied().error.contains("monitor") && !session.text().contains("Two interrupts")
    );
    daemon.assert_no_descendants();
}

#[test]
fn a_cancel_reaches_the_show_after_an_apply() {
    let setup = Setup::new();
    let show = format!(
        "show) if [ -e terraform.tfstate ]; then {}; fi; echo '{{\"format_version\":\"1.2\"}}' ;;",
        gate(setup.dir(), "g")
    );
    let daemon = setup
        .fake(&show)
        .args(["--no-shortcuts", "--cancel-grace=100ms"])
        .start();
    let mut session = daemon.applying(b"", b"", start(""));
    wait_at_gate(daemon.dir(), "g");
    session.cancel();
    let applied = session.applied();
    assert!(applied.error.contains("canceled") && !applied.state.is_empty());
    daemon.assert_no_descendants();
}

#[test]
fn a_call_that_has_sent_nothing_does_not_hold_up_the_drain() {
    let mut daemon = Daemon::start();
    let mut silent = daemon.session();
    daemon.signal(Signal::TERM);
    assert_eq!(silent.reply().unwrap_err().code(), Code::Unavailable);
    drop(silent);
    assert!(daemon.wait().success());
}

#[test]
fn a_killed_daemon_takes_a_plan_with_it() {
    let setup = Setup::new();
    let program = serde_json::json!(["sh", "-c", gate(setup.dir(), "g")]);
    let mut daemon = setup.start();
    let session = daemon.configured(
        &template(&format!(
            "data \"external\" \"x\" {{ program = {program} }}"
        )),
        b"",
    );
    session.send(Request::Plan(start("w")));
    wait_at_gate(setup.dir(), "g");
    daemon.crash();
    wait_until("the plan to stop", || daemon.descendants().is_empty());
    assert!(setup.start().work_dirs().is_empty());
}

#[test]
fn an_escaped_child_is_reaped_and_named_unless_the_operator_opts_out() {
    let main = template(&executing(
        "null_resource",
        "x",
        "setsid nohup sleep 9002 >/dev/null 2>&1 & until grep -q 9002 /proc/$!/cmdline && grep -q '^sleep' /proc/$!/comm; do :; done",
        "",
    ));
    let daemon = Daemon::start();
    assert_contains(
        &daemon.build(&main, b"", start("")).text(),
        "Reaped 1 left running by terraform apply: sleep (pid",
    );
    daemon.assert_no_descendants();

    let daemon = Setup::new().args(["--keep-orphans"]).start();
    daemon.build(&main, b"", start(""));
    kill(daemon.process("sleep 9002").pid, Signal::KILL);
    wait_until("the daemon to reap it", || daemon.descendants().is_empty());
}

#[test]
fn a_frozen_provider_is_named_dumped_and_killed() {
    for flags in BOTH_WAYS {
        let daemon = Setup::new()
            .args(flags)
            .args(["--liveness-timeout=3s"])
            .start();
        let mut session = daemon.applying(&sleeping("1h"), b"", start(""));
        session.wait_for_log("time_sleep.slow: Creating");
        let provider = daemon.process("terraform-provider-time").pid;
        kill(provider, Signal::STOP);

        let applied = session.applied();
        assert!(
            applied.error.contains("terraform-provider-time")
                && applied
                    .error
                    .contains(&format!("(pid {provider}) was frozen")),
            "{}",
            applied.error
        );
        assert_eq!(resources_in(&applied.state), ["terraform_data.done"]);
        let record = daemon.wait_for_record("apply: a provider is frozen");
        assert_eq!(
            (&record["severity"], &record["pid"]),
            (&"critical".into(), &provider.into())
        );
        assert_contains(record["stacks"].as_str().unwrap(), "goroutine 1 ");
        daemon.assert_no_descendants();
    }
}

#[test]
fn a_slow_but_healthy_provider_is_left_alone_and_the_client_hears_why() {
    std::thread::scope(|scope| {
        for flags in BOTH_WAYS {
            scope.spawn(move || {
                let daemon = Setup::new()
                    .args(flags)
                    .args(["--liveness-timeout=3s", "--heartbeat-interval=1s"])
                    .start();
                let built = daemon.build(&sleeping("7s"), b"", start(""));
                assert_contains(
                    &built.text(),
                    "Still waiting for apply to finish, which is working on time_sleep.slow",
                );
                daemon.assert_no_descendants();
            });
        }
    });
}

#[test]
fn a_killed_provider_is_named_with_its_signal_and_memory() {
    for flags in BOTH_WAYS {
        let daemon = Setup::new()
            .args(flags)
            .args(["--heartbeat-interval=1s"])
            .start();
        let mut session = daemon.applying(&sleeping("1h"), b"", start(""));
        session.wait_for_log("working on time_sleep.slow");
        let provider = daemon.process("terraform-provider-time").pid;
        kill(provider, Signal::KILL);
        let error = session.applied().error;
        // Only since Linux 6.15 can we learn the fate of a process that the engine reaps.
        let kernel = procfs::KernelVersion::current().unwrap();
        let fate = if flags.is_empty() || kernel >= procfs::KernelVersion::new(6, 15, 0) {
            "was killed by SIGKILL (signal 9)"
        } else {
            "ended"
        };
        assert_contains(&error, &format!("(pid {provider}) {fate}, peak memory "));
        daemon.assert_no_descendants();
    }
}

#[test]
fn an_engine_that_hangs_after_its_summary_is_dumped_and_killed() {
    // The real engine does the work. A wrapper then stays, deaf to all but SIGKILL.
    let real = Engine::Terraform.path().display().to_string();
    let apply = format!(
        "apply) '{real}' \"$@\"; trap '' INT TERM; trap 'echo goroutine 1 stuck >&2' QUIT; while :; do sleep 0.02; done ;;\n*) exec '{real}' \"$@\" ;;"
    );
    let daemon = Setup::new()
        .fake(&apply)
        .args(["--liveness-timeout=3s"])
        .start();
    let applied = daemon
        .applying(
            &template(r#"resource "null_resource" "x" {}"#),
            b"",
            start(""),
        )
        .applied();
    assert_contains(&applied.error, "hung for 3s after its summary");
    assert_eq!(resources_in(&applied.state), ["null_resource.x"]);
    assert_contains(
        daemon.wait_for_record("apply: the engine hung and was killed")["stacks"]
            .as_str()
            .unwrap(),
        "goroutine 1",
    );
    daemon.assert_no_descendants();
}

#[test]
fn after_the_grace_period_providers_die_first_so_that_state_is_saved() {
    let daemon = Setup::new()
        .engine(Engine::Tofu)
        .args(["--cancel-grace=1s"])
        .start();
    let mut session = daemon.applying(&sleeping("1h"), b"", start(""));
    session.wait_for_log("time_sleep.slow: Creating");
    pause(daemon.process("terraform-provider-time").pid);
    session.cancel();
    assert_eq!(
        resources_in(&session.applied().state),
        ["terraform_data.done"]
    );
    daemon.wait_for_record("apply: a provider outlasted the grace period");
    daemon.assert_no_descendants();
}

#[test]
fn a_phase_ends_at_its_deadline() {
    let daemon = Setup::new().args(["--apply-timeout=3s"]).start();
    let applied = daemon.applying(&sleeping("1h"), b"", start("")).applied();
    assert_contains(&applied.error, "reaching its deadline of 3s");
    daemon.assert_no_descendants();
}

#[test]
fn every_way_of_cancelling_together_sends_one_sigint() {
    // A real engine cannot count the signals for us.
    let setup = Setup::new();
    let apply = format!(
        "apply) trap 'echo INT >>\"$HERE/signals\"' INT; {}; save; exit 1 ;;",
        gate(setup.dir(), "g")
    );
    let mut daemon = setup.fake(&apply).start();
    let session = daemon.applying(b"", b"", start("w"));
    wait_at_gate(daemon.dir(), "g");
    session.cancel();
    wait_for_file(&daemon.dir().join("signals"));
    session.cancel();
    drop(session);
    // A terminal sends Ctrl-C to the whole process group.
    rustix::process::kill_process_group(
        rustix::process::Pid::from_raw(daemon.pid()).unwrap(),
        Signal::INT,
    )
    .unwrap();
    daemon.wait_for_record("cancelling all sessions");
    open_gate(daemon.dir(), "g");
    assert!(daemon.wait().success());
    assert_eq!(
        fs::read_to_string(daemon.dir().join("signals")).unwrap(),
        "INT\n"
    );
    daemon.assert_no_descendants();
    assert_eq!(daemon.setup.start().undelivered().len(), 1);
}

#[test]
fn cancel_ends_every_phase() {
    let daemon = Setup::new().args(["--cancel-grace=2s"]).start();
    let phase_is =
        |phase: &str| daemon.cli_json(&["sessions", "list"])["sessions"][0]["phase"] == phase;
    let cancel_in = |phase: &str, archive: &[u8], wait: &dyn Fn()| {
        let mut session = daemon.configured(archive, b"");
        session.send(Request::Plan(start("w")));
        wait();
        assert!(phase.is_empty() || phase_is(phase), "{phase}");
        session.cancel();
        assert_contains(&session.planned().error, "canceled");
        session.close().unwrap();
        daemon.assert_no_descendants();
    };

    // The Cancel follows its Config so closely that it finds the session unpacking, or just done.
    let names: Vec<_> = (0..3000).map(|n| format!("files/{n}")).collect();
    cancel_in(
        "",
        &archive(&Vec::from_iter(
            names.iter().map(|name| (name.as_str(), "")),
        )),
        &|| {},
    );

    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let module = format!(
        "module \"m\" {{ source = \"http://{}/m.zip\" }}",
        silent.local_addr().unwrap()
    );
    cancel_in("init", &template(&module), &|| {
        std::mem::forget(silent.accept())
    });

    let program = serde_json::json!(["sh", "-c", gate(daemon.dir(), "plan")]);
    cancel_in(
        "plan",
        &template(&format!(
            "data \"external\" \"x\" {{ program = {program} }}"
        )),
        &|| wait_at_gate(daemon.dir(), "plan"),
    );

    let mut session = stuck_in_a_command(&daemon);
    session.cancel();
    let applied = session.applied();
    assert!(
        applied.error.contains("canceled")
            && resources_in(&applied.state).contains(&"null_resource.done".into())
    );
    daemon.assert_no_descendants();
}

#[test]
fn an_operator_can_look_inside_and_cancel() {
    let daemon = Daemon::start();
    let mut session = stuck_in_a_command(&daemon);
    let listed = daemon.cli_json(&["sessions", "list"])["sessions"][0].take();
    assert_eq!(
        (&listed["phase"], &listed["workspace_id"]),
        (&"apply".into(), &"w".into())
    );
    assert_contains(&listed["processes"].to_string(), "terraform-provider-null");

    let id = listed["id"].as_str().unwrap();
    assert_contains(
        &daemon.cli_json(&["sessions", "dump", id]).to_string(),
        "kernel",
    );
    daemon.cli_json(&["sessions", "cancel", id]);
    assert!(!session.applied().state.is_empty());
    assert_eq!(session.reply().unwrap_err().code(), Code::Cancelled);
    daemon.assert_no_descendants();
}

#[test]
fn as_pid_1_a_hundred_orphaning_builds_leave_no_zombie() {
    let daemon = Setup::new()
        .under([
            "unshare",
            "--user",
            "--map-root-user",
            "--pid",
            "--fork",
            "--mount-proc",
            "--kill-child",
        ])
        .start();
    let main = |code| {
        template(&executing(
            "terraform_data",
            "x",
            &format!("setsid sleep 9003 >/dev/null 2>&1 & exit {code}"),
            "",
        ))
    };
    std::thread::scope(|scope| {
        for code in [0, 1] {
            let (daemon, main) = (&daemon, main(code));
            scope.spawn(move || {
                for _ in 0..50 {
                    let error = daemon.applying(&main, b"", start("")).applied().error;
                    assert!(
                        if code == 0 {
                            error.is_empty()
                        } else {
                            error.contains("exit status 1")
                        },
                        "{error}"
                    );
                }
            });
        }
    });
    // Below `unshare` there is only the daemon itself.
    wait_until("no descendant to be left", || {
        daemon.descendants().len() == 1
    });
    let status =
        fs::read_to_string(format!("/proc/{}/status", daemon.descendants()[0].pid)).unwrap();
    assert!(
        status
            .lines()
            .any(|line| line.starts_with("NSpid:") && line.ends_with("\t1"))
    );
}
