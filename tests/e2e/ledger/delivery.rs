//! What a clean close confirms, and for how long such a result can still be fetched.

use tonic::Code;

use super::site::*;
use crate::support::*;

#[test]
fn a_result_whose_client_closed_without_storing_it_can_be_fetched() {
    let daemon = Daemon::start();
    let main = machines(daemon.dir(), &["a"]);
    let mut lagging = daemon.applying(&main, b"", start("w"));
    // To the daemon this is the same as a result that lies unread.
    let _lost = lagging.applied();
    assert_eq!(statuses(&daemon, &[]), ["unconfirmed"]);
    let (id, _) = only_record(&daemon.setup);
    lagging.close_sending();
    wait_until("the close to count", || daemon.undelivered().is_empty());
    drop(lagging);
    assert_eq!(resources_in(&fetch(&daemon, &id)), ["terraform_data.a"]);
    assert_eq!(statuses(&daemon, &["--all"]), ["closed"]);

    // The old state may be on purpose, so the next build is told and not healed.
    let mut next = daemon.configured(&main, b"");
    assert_eq!(next.plan(start("w")).error, "");
    assert_contains(&next.text(), "1 to add");
    assert_contains(&next.text(), &format!("recover get {id}"));
}

#[test]
fn a_closed_result_goes_when_its_state_comes_back_or_its_time_is_up() {
    let daemon = Daemon::start();
    let main = machines(daemon.dir(), &["a"]);
    let [state, _] = ["returns", "expires"].map(|workspace| {
        let mut session = daemon.applying(&main, b"", start(workspace));
        let state = session.applied().state;
        session.close().unwrap();
        state
    });
    let unconfirmed = daemon.applying(&main, b"", start("stays")).applied();
    assert_eq!(statuses(&daemon, &[]), ["unconfirmed"]);
    assert_eq!(
        statuses(&daemon, &["--all"]),
        ["closed", "closed", "unconfirmed"]
    );

    daemon.build(&main, &state, start("returns"));
    assert_eq!(statuses(&daemon, &["--all"]), ["closed", "unconfirmed"]);

    let brief = daemon.setup.clone().args(["--closed-ttl=1ms"]).start();
    assert_eq!(statuses(&brief, &["--all"]), ["unconfirmed"]);
    assert_eq!(only_record(&brief.setup).0, unconfirmed.recovery_id);
}

#[test]
fn a_close_confirms_the_result_of_a_session_that_an_operator_canceled() {
    let daemon = Daemon::start();
    let mut session = held_apply(&daemon, &["a"], b"");
    let listed = sessions(&daemon);
    daemon.cli_json(&["sessions", "cancel", listed[0]["id"].as_str().unwrap()]);
    assert_eq!(resources_in(&session.applied().state), ["terraform_data.a"]);
    assert_eq!(session.close().unwrap_err().code(), Code::Cancelled);
    assert_eq!(statuses(&daemon, &[]), [""; 0]);
    assert_eq!(statuses(&daemon, &["--all"]), ["closed"]);
}
