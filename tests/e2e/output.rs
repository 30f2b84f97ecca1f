//! No volume, line length, encoding or slow client can block the engine.

use std::fs;

use crate::support::*;

fn run_fake(apply: &str) -> Built {
    Setup::new()
        .fake(&format!("apply) {apply}; save ;;"))
        .start()
        .build(b"", b"", start(""))
}

#[test]
fn a_trace_log_of_200_resources_ends_and_is_kept_whole() {
    let main = r#"
        variable "secret" { default = "" }
        resource "null_resource" "many" {
          count    = 200
          triggers = { secret = var.secret }
        }"#;
    let setup = Setup::new();
    let logs = setup.dir().join("logs");
    let daemon = setup
        .env("TF_LOG", "TRACE")
        .env("PROVISIONERD_BUILD_LOG_DIR", &logs)
        .start();
    let secret = VariableValue {
        sensitive: true,
        ..variable("secret", "many[199]")
    };
    let built = daemon.build(
        &template(main),
        b"",
        PlanRequest {
            variable_values: vec![secret],
            ..start("")
        },
    );

    assert_eq!(built.apply.resources.len(), 200);
    assert_contains(&built.text(), "Apply complete! Resources: 200 added");
    assert!(built.logs.iter().any(|log| log.level() == LogLevel::Debug));
    let errors: Vec<_> = built
        .logs
        .iter()
        .filter(|log| log.level() == LogLevel::Error && !log.output.contains("[ERROR]"))
        .take(5)
        .collect();
    assert!(
        errors.is_empty(),
        "the engine's log is taken for errors: {errors:#?}"
    );
    let kept = fs::read_to_string(&files_under(&logs)[0]).unwrap();
    assert!(kept.matches("[TRACE]").count() > 20_000 && kept.contains("Apply complete!"));
    assert!(kept.contains("many[198]") && !kept.contains("many[199]"));
}

#[test]
fn either_stream_can_flood_while_the_other_is_silent() {
    let flood =
        "yes 0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef | head -n 30000";
    let built = run_fake(&format!(
        "{flood} >&2; echo last-err >&2; {flood}; echo last-out"
    ));
    assert_eq!(
        built
            .logs
            .iter()
            .filter(|log| log.output.starts_with("0123"))
            .count(),
        60_000
    );
    assert!(built.text().contains("last-err\n") && built.text().contains("last-out\n"));
}

#[test]
fn hundreds_of_resources_over_a_large_state() {
    let main = |filler| {
        format!(
            "resource \"terraform_data\" \"r\" {{\n count = 300\n input = format(\"%{filler}d\", count.index)\n}}"
        )
    };
    let daemon = Setup::new().engine(Engine::Tofu).start();
    let first = daemon.build(&template(&main(6000)), b"", start(""));
    assert!(first.apply.state.len() > 3 << 20);
    let mut session = daemon.configured(&template(&main(6001)), &first.apply.state);
    assert_eq!(session.plan(start("")).resources.len(), 300);
    assert_contains(&session.text(), "Plan: 0 to add, 300 to change");
}

#[test]
fn a_client_that_reads_nothing_does_not_hold_the_engine_up() {
    let flood = r#"yes "$(printf %01023d 0)" | head -n 102400"#;
    let daemon = Setup::new()
        .fake(&format!(
            "apply) {flood}; echo the-end; save; touch \"$HERE/done\" ;;"
        ))
        .start();
    let mut session = daemon.applying(b"", b"", start(""));
    wait_for_file(&daemon.dir().join("done"));
    daemon.wait_for_record("apply succeeded");

    assert_eq!(session.applied().error, "");
    let notice = session.wait_for_log("lines of output were dropped").output;
    let dropped: usize = notice.split(' ').next().unwrap().parse().unwrap();
    assert_eq!(
        session
            .logs
            .iter()
            .filter(|log| log.output.starts_with("000"))
            .count()
            + dropped,
        102_400
    );
    assert_eq!(session.logs.last().unwrap().output, "the-end");
}

#[test]
fn a_frozen_daemon_does_not_hold_the_engine_up() {
    let setup = Setup::new();
    let apply = format!(
        "apply) {}; yes \"$(printf %0999d 0)\" | head -n 20000; echo the-end; save; touch \"$HERE/done\" ;;",
        gate(setup.dir(), "a")
    );
    let daemon = setup.fake(&apply).start();
    let mut session = daemon.applying(b"", b"", start(""));
    wait_at_gate(daemon.dir(), "a");
    pause(daemon.pid());
    open_gate(daemon.dir(), "a");
    wait_for_file(&daemon.dir().join("done"));
    daemon.signal(Signal::CONT);
    assert_eq!(session.applied().error, "");
    assert!(
        session
            .text()
            .contains("dropped while the daemon was stalled")
            && session.text().ends_with("the-end\n")
    );
}

#[test]
fn long_lines_are_split_or_cut_and_the_next_arrives() {
    let line = |bytes| {
        format!(
            "head -c {bytes} /dev/zero | tr '\\0' {}; echo",
            if bytes > 1 << 20 { 'x' } else { 'y' }
        )
    };
    let built = run_fake(&format!("{}; {}; echo short", line(5 << 20), line(1 << 20)));
    assert!(built.logs.iter().all(|log| log.output.len() <= 64 << 10));
    assert!(
        built
            .logs
            .iter()
            .any(|log| log.output.starts_with("xxx") && log.output.contains("[cut"))
    );
    assert_eq!(
        built
            .logs
            .iter()
            .filter(|log| log.output.starts_with('y'))
            .map(|log| log.output.len())
            .sum::<usize>(),
        1 << 20
    );
    assert_eq!(built.logs.last().unwrap().output, "short");
}

#[test]
fn any_bytes_become_valid_logs() {
    let built = run_fake(
        r#"printf '{"@level":"warn","@message":"json"}\nplain\r\n\n\377a\000b\n{"broken\nunterminated'"#,
    );
    let logs: Vec<_> = built
        .logs
        .iter()
        .filter(|log| log.stage() == Stage::Apply)
        .map(|log| (log.level(), log.output.as_str()))
        .collect();
    let info = |text| (LogLevel::Info, text);
    assert_eq!(
        logs,
        [
            (LogLevel::Warn, "json"),
            info("plain"),
            info("\u{fffd}a\u{fffd}b"),
            info("{\"broken"),
            info("unterminated")
        ]
    );
}

#[test]
fn a_descendant_that_holds_the_pipe_does_not_hold_the_step() {
    for flags in [&[][..], &["--keep-orphans"]] {
        let daemon = Setup::new()
            .fake("apply) setsid sleep 9000 & save ;;")
            .args(flags)
            .start();
        assert!(!daemon.build(b"", b"", start("")).apply.state.is_empty());
    }
}

#[test]
fn a_panic_is_called_a_crash_and_its_stack_is_logged() {
    let main =
        "resource \"null_resource\" \"x\" {\n provisioner \"local-exec\" { command = null }\n}";
    for engine in Engine::BOTH {
        let daemon = Setup::new().engine(engine).start();
        let mut session = daemon.applying(&template(main), b"", start(""));
        let error = session.applied().error;
        assert!(
            error.contains("crashed") && error.contains("exit status 11"),
            "{error}"
        );
        assert_contains(&session.text(), "goroutine");
        assert_contains(
            daemon.wait_for_record("apply: the engine crashed")["stacks"]
                .as_str()
                .unwrap(),
            "goroutine",
        );
        daemon.assert_no_descendants();
    }
}

#[test]
fn output_and_state_that_come_after_sigint_arrive() {
    let farewell = r#"yes "$(printf %01023d 0)" | head -n 1024; save; exit 1"#;
    let daemon = Setup::new()
        .fake(&format!(
            "apply) trap '{farewell}' INT; echo ready; while :; do sleep 0.02; done ;;"
        ))
        .start();
    let mut session = daemon.applying(b"", b"", start(""));
    session.wait_for_log("ready");
    session.cancel();
    let applied = session.applied();
    assert!(applied.error.contains("canceled") && !applied.state.is_empty());
    assert_eq!(
        session
            .logs
            .iter()
            .filter(|log| log.output.len() == 1023)
            .count(),
        1024
    );
}
