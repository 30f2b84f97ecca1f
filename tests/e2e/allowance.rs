//! The limits on a session's memory, processes and disk.

use crate::support::*;

/// Builds one resource and then runs a command that goes on until it is stopped.
fn exceed(setup: Setup, flag: &str, command: &str) -> ApplyComplete {
    let daemon = setup.args([flag]).start();
    let first = r#"resource "terraform_data" "first" {}"#;
    let after = "depends_on = [terraform_data.first]";
    let greedy = executing("terraform_data", "greedy", command, after);
    let mut session = daemon.applying(&template(&format!("{first}\n{greedy}")), b"", start("w"));
    let applied = session.applied();
    assert_eq!(applied.error_kind(), ErrorKind::Limit, "{}", applied.error);
    assert_contains(&applied.error, flag.split('=').next().unwrap());
    assert!(resources_in(&applied.state).contains(&"terraform_data.first".into()));
    session.confirm();
    daemon.assert_no_descendants();

    let modest = daemon.build(&template(first), &applied.state, start("w"));
    assert_eq!(resources_in(&modest.apply.state), ["terraform_data.first"]);
    applied
}

#[test]
fn the_memory_of_all_processes_counts_together() {
    let hog = "perl -e 'vec($x, 100e6, 8) = 1; sleep'";
    let command = format!("{hog} & {hog} & {hog}");
    let applied = exceed(Setup::new(), "--session-max-memory=256MiB", &command);
    assert_contains(&applied.error, "more than the 256.0 MiB of memory");
}

#[test]
fn too_many_processes_stop_a_build() {
    let command = "for i in $(seq 210); do sleep 1000 & done; wait";
    exceed(
        Setup::new().sandboxed(),
        "--session-max-processes=200",
        command,
    );
}

#[test]
fn files_count_wherever_the_session_keeps_them() {
    let command =
        "for dir in . $HOME $TMPDIR; do head -c 4000000 /dev/zero >$dir/large; done; sleep 1000";
    exceed(Setup::new().sandboxed(), "--session-max-disk=10MB", command);
}

#[test]
fn at_twice_the_limit_a_process_is_killed_and_the_engine_still_saves() {
    let apply = r#"apply) trap '' INT; perl -e 'vec($x, 120e6, 8) = 1; sleep'; save; exit 1 ;;"#;
    let flags = ["--session-max-memory=50MB", "--cancel-grace=1h"];
    let daemon = Setup::new().fake(apply).args(flags).start();
    let applied = daemon.applying(b"", b"", start("w")).applied();
    assert_eq!(applied.error_kind(), ErrorKind::Limit, "{}", applied.error);
    assert_contains(&String::from_utf8_lossy(&applied.state), "fake");
}

#[test]
fn an_engine_that_takes_twice_the_limit_itself_is_killed() {
    let plan = r#"plan) trap '' INT; exec perl -e 'vec($x, 120e6, 8) = 1; sleep' ;;"#;
    let flags = ["--session-max-memory=50MB", "--cancel-grace=1h"];
    let daemon = Setup::new().fake(plan).args(flags).start();
    let planned = daemon.configured(b"", b"").plan(start("w"));
    assert_eq!(planned.error_kind(), ErrorKind::Limit, "{}", planned.error);
}

#[test]
fn a_folder_that_is_no_cgroup_is_refused() {
    let dir = tempfile::tempdir().unwrap();
    let mut serve = provisionerd();
    serve.args(["serve", "--data-dir=data", "--cgroup=."]);
    let output = serve.current_dir(dir.path()).output().unwrap();
    assert_eq!(output.status.code(), Some(2));
    assert_contains(&String::from_utf8_lossy(&output.stderr), "--cgroup: ");
}
