//! The engine's words reach the client whole, and the build's log file has what the client got.

use std::fs;

use crate::support::*;

#[test]
fn an_actions_messages_are_logged_as_text() {
    let main = r#"
        action "local_command" "greet" {
          config {
            command   = "echo"
            arguments = ["hello from the action"]
          }
        }
        resource "terraform_data" "a" {
          lifecycle {
            action_trigger {
              events  = [after_create]
              actions = [action.local_command.greet]
            }
          }
        }"#;
    let text = Daemon::start()
        .build(&template(main), b"", start(""))
        .text();
    assert_contains(&text, "Action started: action.local_command.greet\n");
    assert_contains(&text, "\nhello from the action\n");
    assert!(!text.contains("@message"), "{text}");
}

#[test]
fn an_error_that_the_engine_wraps_is_whole() {
    let mislead = "[ $1 != show ] || set -- show -no-color absent.plan";
    let daemon = Setup::new().before_engine(mislead).start();
    let main = template(r#"resource "terraform_data" "a" {}"#);
    assert_contains(
        &daemon.configured(&main, b"").plan(start("")).error,
        "state or plan file: State read error: Error loading statefile: \
         open absent.plan: no such file or directory",
    );
}

#[test]
fn the_build_log_has_the_daemons_warnings_and_refusals() {
    let setup = Setup::new().fake("apply) sleep 600 & save ;;");
    let logs = setup.dir().join("logs");
    let daemon = setup.env("PROVISIONERD_BUILD_LOG_DIR", &logs).start();
    let built = daemon.build(b"", b"", start(""));
    assert_contains(&built.text(), "Reaped 1");
    let parameter = RichParameterValue {
        name: "p".into(),
        value: "x".repeat(200_000),
    };
    let refused = daemon.configured(b"", b"").plan(PlanRequest {
        rich_parameter_values: vec![parameter],
        ..start("")
    });
    assert_contains(&refused.error, "too large");
    let ended = daemon.configured(b"no archive", b"").reply().unwrap_err();

    let read = |file| fs::read_to_string(file).unwrap();
    let kept: String = files_under(&logs).into_iter().map(read).collect();
    for line in built
        .text()
        .lines()
        .chain([&refused.error, ended.message()])
    {
        assert_contains(&kept, line);
    }
}
