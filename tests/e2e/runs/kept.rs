//! Runs that have ended: how they are listed, and for how long.

use provisionerd::internals::proto::runs::{ListRunsRequest, runs_client::RunsClient};
use tonic::Code;

use super::*;

fn finish(daemon: &Daemon, id: &str, workspace: &str) {
    let mut session = begun(daemon, id, b"");
    session.begin_apply(start(workspace));
    session.applied();
    session.close().unwrap();
}

fn ids(daemon: &Daemon, flags: &[&str]) -> Vec<Value> {
    let listed = daemon.cli_json(&[&["runs", "list"], flags].concat());
    Vec::from_iter(
        listed["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["id"].clone()),
    )
}

#[test]
fn runs_are_listed_newest_first_by_filter_and_in_pages() {
    let daemon = Setup::new().fake("").start();
    for (id, workspace) in [("1", "a"), ("2", "b"), ("3", "a")] {
        finish(&daemon, id, workspace);
    }
    let mut open = begun(&daemon, "4", b"");
    open.plan(start("b"));
    assert_eq!(ids(&daemon, &["--workspace", "a"]), ["3", "1"]);
    assert_eq!(ids(&daemon, &["--status", "running"]), ["4"]);
    assert_eq!(ids(&daemon, &["--limit", "3"]), ["4", "3", "2"]);

    let mut client = RunsClient::new(connect(&daemon.address).unwrap());
    let mut page = |page_token: &str| {
        let request = ListRunsRequest {
            page_size: 2,
            page_token: page_token.into(),
            ..ListRunsRequest::default()
        };
        RUNTIME
            .block_on(client.list_runs(request))
            .map(tonic::Response::into_inner)
    };
    let first = page("").unwrap();
    finish(&daemon, "5", "c");
    let second = page(&first.next_page_token).unwrap();
    assert_eq!(
        Vec::from_iter(second.runs.iter().map(|run| &run.id)),
        ["2", "1"]
    );
    assert_eq!(second.next_page_token, "");
    assert_eq!(page("nonsense").unwrap_err().code(), Code::InvalidArgument);
}

#[test]
fn old_runs_go_and_their_unconfirmed_results_stay() {
    for (flag, left) in [
        ("--run-retention=1s", &[][..]),
        ("--run-max-size=1B", &["2"]),
    ] {
        let daemon = Setup::new().fake("").args([flag]).start();
        finish(&daemon, "1", "a");
        finish(&daemon, "2", "b");
        wait_until("old runs to go", || ids(&daemon, &[]) == left);
        assert_eq!(daemon.undelivered().len(), 2);
    }
}

#[test]
fn the_first_format_is_replayed_and_adopted_after_a_reboot() {
    let setup = Setup::new().args(["--run-retention=100years", "--unconfirmed-ttl=100years"]);
    let mut copy = std::process::Command::new("cp");
    copy.arg("-R")
        .args([&testdata("formats/runs"), &setup.data_dir]);
    assert!(copy.status().unwrap().success());
    let daemon = setup.start();
    for (id, warnings) in [("ended", 0), ("left", 1)] {
        let mut session = Session::attach(&daemon.address, id, 0);
        assert_eq!(session.planned().error, "");
        let applied = session.applied();
        session.confirm();
        assert_eq!(applied.error, "");
        assert_eq!(resources_in(&applied.state), ["terraform_data.kept"]);
        assert_contains(&session.text(), "Apply complete!");
        assert_eq!(
            session.text().matches("machine was restarted").count(),
            warnings
        );
        assert!(session.sequences.is_sorted_by(|a, b| a < b));
    }
    assert!(daemon.undelivered().is_empty());
}
