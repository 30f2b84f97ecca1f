//! The real provider's socket gives its goroutine stacks.

use crate::support::*;

/// Only a dump that came through the socket shows the handler that wrote it.
const HANDLER: &str = "net/http/pprof";

fn agent(command: &str) -> String {
    let providers =
        "terraform {\n required_providers {\n coder = { source = \"coder/coder\" }\n }\n}\n";
    let settings = "os = \"linux\"\n arch = \"amd64\"";
    providers.to_owned() + &executing("coder_agent", "main", command, settings)
}

/// A build whose provider is alive, and has taken the socket.
fn holding(daemon: &Daemon, root: &str) -> Session {
    let open = daemon.setup.open_dir();
    let main = agent(&gate(&open, "g"));
    let mut session = daemon.session_with(&Config {
        root_directory: root.into(),
        ..config(&archive(&[(&format!("{root}/main.tf"), &main)]), b"")
    });
    session.begin_apply(start("holder"));
    wait_at_gate(&open, "g");
    wait_until("the provider's socket", || {
        let id = daemon.cli_json(&["sessions", "list"])["sessions"][0]["id"].take();
        daemon
            .cli_json(&["sessions", "dump", id.as_str().unwrap()])
            .to_string()
            .contains(HANDLER)
    });
    session
}

#[test]
fn text_file_busy_logs_the_real_stacks_as_critical() {
    for root in [".", "live/prod"] {
        diagnose_busy_file(Setup::new(), root);
    }
}

#[test]
fn it_does_so_in_a_sandbox_too() {
    for root in [".", "live/prod"] {
        let setup = Setup::new().sandboxed();
        diagnose_busy_file(setup.args(["--inherit-env=TF_PLUGIN_CACHE_DIR"]), root);
    }
}

fn diagnose_busy_file(setup: Setup, root: &str) {
    let cache = setup.open_dir().join("plugins");
    std::fs::create_dir(&cache).unwrap();
    let daemon = setup.env("TF_PLUGIN_CACHE_DIR", cache).start();
    let mut holder = holding(&daemon, root);

    let second = daemon.build(&template(&agent("true")), b"", start("second"));
    assert!(!second.text().contains("goroutine"));
    let record = daemon.wait_for_record("init: text file busy");
    let stacks = record["provider_coder_stacktrace"].as_str().unwrap();
    assert_eq!(record["severity"], "critical");
    assert!(
        stacks.contains(HANDLER) && stacks.contains("terraform-provider-coder"),
        "{stacks}"
    );
    println!("{}", stacks.lines().take(12).collect::<Vec<_>>().join("\n"));

    open_gate(&daemon.setup.open_dir(), "g");
    assert_eq!(holder.applied().error, "");
    daemon.assert_no_descendants();
}

#[test]
fn a_frozen_provider_is_dumped_through_its_own_socket() {
    let daemon = Setup::new().args(["--liveness-timeout=8s"]).start();
    let mut session = holding(&daemon, ".");
    kill(daemon.process("terraform-provider-coder").pid, Signal::STOP);
    assert_contains(&session.applied().error, "was frozen");
    assert_contains(
        daemon.wait_for_record("apply: a provider is frozen")["stacks"]
            .as_str()
            .unwrap(),
        HANDLER,
    );
    daemon.assert_no_descendants();
}

#[test]
fn a_templates_own_folder_where_the_socket_would_be_is_kept() {
    let (daemon, main) = (Daemon::start(), agent("test -f ../.coder/notes"));
    let config = Config {
        root_directory: "live".into(),
        ..config(
            &archive(&[("live/main.tf", &main), (".coder/notes", "")]),
            b"",
        )
    };
    let request = PlanRequest {
        save: true,
        ..start("w")
    };
    let saved_plan = daemon.session_with(&config).plan(request).saved_plan;
    let mut session = daemon.session_with(&config);
    session.send(Request::Apply(ApplyRequest {
        saved_plan,
        ..ApplyRequest::default()
    }));
    assert_eq!(session.applied().error, "");
}
