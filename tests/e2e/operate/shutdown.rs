//! SIGTERM, SIGINT and the drain deadline.

use provisionerd::internals::proto::runs::{ListRunsRequest, runs_client::RunsClient};

use super::*;

#[test]
fn sigterm_refuses_new_sessions_and_delivers_the_running_one() {
    let mut daemon = Daemon::start();
    let (gate, mut session) = Gate::hold(&daemon);
    let channel = connect(&daemon.address).unwrap();
    // A peer that has only asked about health gets too little time to be sure of its last message.
    let mut runs = RunsClient::new(channel.clone());
    RUNTIME
        .block_on(runs.list_runs(ListRunsRequest::default()))
        .unwrap();
    let mut client = HealthClient::new(channel);
    let mut watch = RUNTIME
        .block_on(client.watch(HealthCheckRequest::default()))
        .unwrap()
        .into_inner();
    let mut watched = || {
        RUNTIME
            .block_on(watch.message())
            .map(|reply| reply.unwrap().status())
    };
    assert_eq!(watched().unwrap(), ServingStatus::Serving);

    daemon.signal(Signal::TERM);
    assert_eq!(watched().unwrap(), ServingStatus::NotServing);
    daemon.signal(Signal::TERM);
    assert_eq!(health(&daemon.address), Some(ServingStatus::NotServing));
    assert_eq!(
        Session::open(&daemon.address).err().unwrap().code(),
        Code::Unavailable
    );
    assert_eq!(
        daemon.cli_json(&["sessions", "list"])["sessions"]
            .as_array()
            .unwrap()
            .len(),
        1
    );

    gate.open();
    let applied = session.applied();
    assert_eq!(applied.error, "");
    assert_eq!(
        resources_in(&applied.state),
        ["terraform_data.gated", "terraform_data.quick"]
    );
    session.close().unwrap();
    assert_eq!(
        watched().unwrap_err().message(),
        "the daemon is shutting down"
    );
    assert!(daemon.wait().success());
    daemon.assert_no_descendants();
    assert!(!Path::new(&daemon.address["unix:".len()..]).exists());
    assert!(daemon.setup.start().undelivered().is_empty());
}

/// The daemon ends the session itself here, so only its flush stands between the state and the exit.
fn assert_cancelled_with_state(mut daemon: Daemon, stop: impl Fn(&Daemon)) {
    let (_gate, mut session) = Gate::hold(&daemon);
    stop(&daemon);
    let applied = session.applied();
    assert_ne!(applied.error, "");
    assert!(resources_in(&applied.state).contains(&"terraform_data.quick".into()));
    assert!(daemon.wait().success());
    daemon.assert_no_descendants();
}

#[test]
fn sigint_cancels_and_returns_the_state() {
    assert_cancelled_with_state(Daemon::start(), |daemon| daemon.signal(Signal::INT));
}

#[test]
fn sigint_cuts_a_drain_short() {
    assert_cancelled_with_state(Daemon::start(), |daemon| {
        daemon.signal(Signal::TERM);
        daemon.wait_for_record("draining");
        daemon.signal(Signal::INT);
    });
}

#[test]
fn a_drain_that_runs_out_of_time_cancels() {
    let daemon = Setup::new().args(["--drain-timeout=100ms"]).start();
    assert_cancelled_with_state(daemon, |daemon| {
        daemon.signal(Signal::TERM);
        daemon.wait_for_record("the drain timed out");
    });
}

#[test]
fn a_result_larger_than_any_request_may_be_is_flushed_to_a_late_reader() {
    // Only a script makes a large state cheaply.
    let apply = r#"apply)
        { printf '{"version":4,"serial":1,"lineage":"l","resources":[],"padding":"'
          head -c 12000000 /dev/zero | tr '\0' x; echo '"}'; } >terraform.tfstate
        touch "$HERE/saved" ;;"#;
    let mut daemon = Setup::new()
        .fake(apply)
        .args(["--max-message-size=64KiB"])
        .start();
    let mut oversized = daemon.configured(&template(QUICK), &[b' '; 65 << 10]);
    assert_contains(
        oversized.reply().unwrap_err().message(),
        "--max-message-size",
    );

    let mut session = daemon.applying(&template(QUICK), b"", start("w"));
    wait_for_file(&daemon.dir().join("saved"));
    session.close_sending();
    daemon.signal(Signal::TERM);
    wait_until("the daemon to stop listening", || {
        connect(&daemon.address).is_err()
    });
    assert!(session.applied().state.len() > 12_000_000);
    session.close().unwrap();
    assert!(daemon.wait().success());
}
