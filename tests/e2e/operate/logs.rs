//! The daemon's own log.

use std::io::Write;

use serde_json::Value;

use super::*;

#[test]
fn json_is_one_flat_object_a_line_with_the_sessions_fields() {
    let mut daemon = Setup::new().args(["--log-level=debug"]).start();
    daemon.build(&template(QUICK), b"", start("two\nlines"));
    daemon.signal(Signal::TERM);
    daemon.wait();
    let records: Vec<Value> = daemon
        .log()
        .lines()
        .map(|line| line.parse().unwrap())
        .collect();
    for record in &records {
        assert!(
            ["time", "severity", "target", "message"]
                .iter()
                .all(|key| record[key].is_string())
        );
        let values = record.as_object().unwrap().values();
        assert!(
            values
                .into_iter()
                .all(|value| !value.is_object() && !value.is_array())
        );
    }
    assert!(
        records
            .iter()
            .any(|it| it["workspace_id"] == "two\nlines" && it["session"].is_string())
    );
    assert_eq!(records.last().unwrap()["message"], "stopped");
}

#[test]
fn text_is_the_default_and_a_client_cannot_forge_a_record_in_it() {
    let root = tempfile::tempdir().unwrap();
    let (log, address) = (
        root.path().join("log"),
        unix(&root.path().join("provisionerd.sock")),
    );
    let mut daemon = Spawned::new(serve(root.path()).stderr(fs::File::create(&log).unwrap()));
    wait_until_serving(&address);
    let mut session = Session::open(&address).unwrap();
    session.send(Request::Config(config(&template(QUICK), b"")));
    session.plan(start("\x1b[2J\nFORGED"));
    session.close().unwrap();
    assert!(daemon.stop().success());

    let text = fs::read_to_string(log).unwrap();
    assert_contains(&text, &format!("INFO    listening address={address}\n"));
    assert_contains(&text, "\\u{1b}[2J\n    FORGED");
    assert!(!text.contains('\x1b') && !text.contains("\nFORGED"));
}

#[test]
fn a_stderr_that_nobody_reads_blocks_neither_a_build_nor_the_exit() {
    let root = tempfile::tempdir().unwrap();
    let (_reader, mut full) = std::io::pipe().unwrap();
    let capacity = rustix::pipe::fcntl_getpipe_size(&full).unwrap();
    full.write_all(&vec![0; capacity]).unwrap();
    let mut daemon = Spawned::new(serve(root.path()).arg("--log-level=trace").stderr(full));

    let address = unix(&root.path().join("provisionerd.sock"));
    wait_until_serving(&address);
    let session = Session::open(&address).unwrap();
    session.send(Request::Config(config(&template(QUICK), b"")));
    session.build(start("w"));
    assert!(daemon.stop().success());
}

#[test]
fn a_critical_record_passes_the_strictest_filter_whole() {
    // A real engine cannot be made to crash.
    let crash = "plan) seq -f 'goroutine %g' 2000 >&2; exit 11 ;;";
    let filter = "--log-level=off,provisionerd::daemon=info";
    let daemon = Setup::new().fake(crash).args([filter]).start();
    daemon.configured(&template(QUICK), b"").plan(start("w"));
    let record: Value = wait_for("a critical record", || {
        let log = daemon.log();
        log.lines()
            .find(|line| line.contains(r#""severity":"critical""#))?
            .parse()
            .ok()
    });
    assert_eq!(record["workspace_id"], "w");
    assert_eq!(record["stacks"].as_str().unwrap().lines().count(), 2000);
}
