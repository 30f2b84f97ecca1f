//! What the calls of one run may do.

use std::thread;

use tonic::Code;

use super::*;

#[test]
fn a_lost_call_cancels_nothing_and_the_next_goes_on_where_it_stopped() {
    let daemon = Daemon::start();
    let first = at_gate(&daemon, "r");
    let mut sequences = first.sequences.clone();
    drop(first);
    let mut second = Session::attach(&daemon.address, "r", sequences.len() as i64);
    let mut follower = Session::attach(&daemon.address, "r", 0);
    follower.close_sending();
    assert_eq!(shown(&daemon, "r")["phase"], "apply");
    open_gate(daemon.dir(), "apply");

    assert_made_once(daemon.dir(), &second.applied());
    assert_eq!(daemon.undelivered().len(), 1);
    second.confirm();
    assert!(daemon.undelivered().is_empty());
    follower.planned();
    follower.applied();
    follower.close().unwrap();
    sequences.extend(&second.sequences);
    assert_eq!(sequences, Vec::from_iter(1..=sequences.len() as i64));
    assert_eq!(follower.sequences, sequences);
    assert_eq!(shown(&daemon, "r")["status"], "succeeded");
}

#[test]
fn a_plain_session_has_no_numbers_and_is_no_run() {
    let daemon = Setup::new().fake("").start();
    let mut session = daemon.applying(b"", b"", start("w"));
    session.applied();
    assert!(session.sequences.iter().all(|number| *number == 0));
    assert_eq!(
        daemon.cli_json(&["runs", "list"])["runs"],
        Value::from([0; 0])
    );
}

#[test]
fn only_an_acknowledgement_confirms_also_after_the_end() {
    let daemon = Daemon::start();
    let mut session = at_gate(&daemon, "r");
    open_gate(daemon.dir(), "apply");
    let applied = session.applied();
    session.close().unwrap();
    let mut replay = Session::attach(&daemon.address, "r", 0);
    replay.planned();
    assert_eq!(replay.applied(), applied);
    replay.close().unwrap();
    assert_eq!(replay.logs, session.logs);
    assert_eq!(daemon.undelivered().len(), 1);

    Session::attach(&daemon.address, "r", replay.sequences.len() as i64).confirm();
    assert!(daemon.undelivered().is_empty());
}

#[test]
fn a_retried_config_starts_nothing_even_at_once_at_two_daemons() {
    let setup = Setup::new().args(["--max-sessions=8"]);
    let daemons = [setup.start(), setup.start()];
    let archive = template(&gated_source(setup.dir()));
    open_gate(setup.dir(), "apply");
    let attempt = |daemon| {
        let mut session = begun(daemon, "r", &archive);
        session.send(Request::Plan(start("w")));
        session.send(Request::Apply(ApplyRequest::default()));
        session.reply().map(|_| session.applied())
    };
    let outcomes = thread::scope(|scope| {
        let attempts = [0, 1, 0, 1, 0, 1].map(|at| {
            let (attempt, daemon) = (&attempt, &daemons[at]);
            scope.spawn(move || attempt(daemon))
        });
        attempts.map(|attempt| attempt.join().unwrap())
    });
    let refusals = outcomes
        .iter()
        .filter_map(|it| Some(it.as_ref().err()?.code()));
    assert_eq!(Vec::from_iter(refusals), [Code::AlreadyExists; 5]);
    assert_made_once(setup.dir(), outcomes.iter().flatten().next().unwrap());
}

#[test]
fn an_attached_call_sends_requests_and_its_mistakes_leave_the_run_alone() {
    let daemon = Setup::new()
        .args(["--max-sessions=1", "--max-queued=0"])
        .start();
    let mut first = begun(&daemon, "r", &template(&gated_source(daemon.dir())));
    assert_eq!(first.plan(start("w")).error, "");
    let planned = first.sequences.len() as i64;
    drop(first);
    let busy = Session::open(&daemon.address).err().unwrap();
    assert_eq!(busy.code(), Code::ResourceExhausted);

    let mut follower = Session::attach(&daemon.address, "r", planned);
    follower.close_sending();
    let mut mistaken = Session::attach(&daemon.address, "r", planned);
    mistaken.send(Request::Config(Config::default()));
    assert_eq!(mistaken.reply().unwrap_err().code(), Code::InvalidArgument);

    let mut second = Session::attach(&daemon.address, "r", planned);
    second.send(Request::Apply(ApplyRequest::default()));
    wait_at_gate(daemon.dir(), "apply");
    assert_eq!(shown(&daemon, "r")["requests"], 3);
    second.cancel();
    assert_eq!(follower.applied().error_kind(), ErrorKind::Cancelled);
    second.applied();
    second.confirm();
    assert_eq!(ended(&daemon, "r")["status"], "canceled");
}

#[test]
fn a_client_that_has_only_attached_ends_its_run_after_a_failed_plan_or_with_a_cancel() {
    let daemon = Daemon::start();
    for (id, source) in [("failed", "locals { a = local.b }"), ("declined", "")] {
        let mut first = begun(&daemon, id, &template(source));
        first.plan(start(id));
        // As the clients do that close a call before they reset it.
        first.close_sending();
        drop(first);

        let mut second = Session::attach(&daemon.address, id, 0);
        if second.planned().error.is_empty() {
            assert_eq!(shown(&daemon, id)["status"], "running");
            second.cancel();
        }
        second.close().unwrap();
        ended(&daemon, id);
    }
}

#[test]
fn a_follower_ends_a_complete_run_also_if_the_loss_of_its_client_is_noticed_later() {
    let daemon = Setup::new().fake("").start();
    let mut first = begun(&daemon, "r", b"");
    first.begin_apply(start("w"));
    let mut follower = Session::attach(&daemon.address, "r", 0);
    follower.planned();
    first.applied();
    follower.close_sending();
    follower.applied();
    assert_eq!(shown(&daemon, "r")["status"], "running");
    drop(first);
    assert!(follower.reply().unwrap().is_none());
    assert_eq!(shown(&daemon, "r")["status"], "succeeded");
}

#[test]
fn another_daemon_follows_and_cancels_a_run_but_sends_it_nothing_else() {
    let setup = Setup::new();
    let (owner, other) = (setup.start(), setup.start());
    drop(at_gate(&owner, "r"));
    let mut asking = Session::attach(&other.address, "r", i64::MAX);
    asking.send(Request::Plan(start("w")));
    assert_eq!(asking.reply().unwrap_err().code(), Code::FailedPrecondition);

    let mut follower = Session::attach(&other.address, "r", 0);
    follower.planned();
    other.cli_json(&["runs", "cancel", "r"]);
    assert_eq!(follower.applied().error_kind(), ErrorKind::Cancelled);
    follower.confirm();
    assert_eq!(ended(&other, "r")["status"], "canceled");
}

#[test]
fn a_run_that_nobody_attends_expires() {
    let daemon = Setup::new().fake("").args(["--idle-timeout=5s"]).start();
    let mut attended = begun(&daemon, "attended", b"");
    attended.plan(start("a"));
    begun(&daemon, "left", b"").plan(start("b"));
    assert_eq!(ended(&daemon, "left")["error_kind"], "timeout");
    let mut replay = Session::attach(&daemon.address, "left", 0);
    replay.planned();
    assert_eq!(replay.reply().unwrap_err().code(), Code::DeadlineExceeded);
    attended.send(Request::Apply(ApplyRequest::default()));
    assert_eq!(attended.applied().error, "");
}

#[test]
fn an_id_is_a_name_and_never_a_path() {
    let daemon = Setup::new().fake("").start();
    for id in ["../../escaped", "/", ".", "a b/ü"] {
        let mut session = begun(&daemon, id, b"");
        session.plan(start(""));
        session.close().unwrap();
        assert_eq!(shown(&daemon, id)["id"], id);
    }
    let names = Vec::from_iter(
        files_under(daemon.dir())
            .iter()
            .map(|it| it.display().to_string()),
    );
    assert!(!names.concat().contains("escaped"), "{names:?}");
    for id in ["a\nb".to_owned(), "x".repeat(257)] {
        assert_eq!(
            begun(&daemon, &id, b"").reply().unwrap_err().code(),
            Code::InvalidArgument
        );
    }
    let refusal = |id, after| {
        Session::attach(&daemon.address, id, after)
            .reply()
            .unwrap_err()
            .code()
    };
    assert_eq!(refusal("unknown", 0), Code::NotFound);
    assert_eq!(refusal(".", -1), Code::InvalidArgument);
}

#[test]
fn runs_take_the_session_token() {
    let setup = Setup::new().fake("");
    let [session, admin] = ["session", "admin"].map(|name| {
        let file = setup.dir().join(name);
        fs::write(&file, name.repeat(8)).unwrap();
        file.display().to_string()
    });
    let daemon = setup
        .args(["--token-file", &session, "--admin-token-file", &admin])
        .start();
    let list = |more: &[&str]| {
        daemon
            .cli(&[&["runs", "list"], more].concat())
            .status
            .code()
    };
    assert_eq!(list(&[]), Some(3));
    assert_eq!(list(&["--token-file", &admin]), Some(3));
    assert_eq!(list(&["--token-file", &session]), Some(0));
}

#[test]
fn a_repeated_acknowledgement_does_not_confirm_a_later_result() {
    let daemon = Daemon::start();
    let source = r#"resource "terraform_data" "a" { triggers_replace = timestamp() }"#;
    let mut session = begun(&daemon, "r", &template(source));
    session.begin_apply(start("w"));
    session.applied();
    let first = session.sequences.len() as i64;
    session.begin_apply(start("w"));
    session.applied();
    session.close().unwrap();

    let mut again = Session::attach(&daemon.address, "r", first);
    again.send(Request::Acknowledge(Default::default()));
    again.planned();
    again.applied();
    again.close().unwrap();
    assert_eq!(daemon.undelivered().len(), 1);
}

#[test]
fn two_calls_that_answer_one_plan_apply_it_once() {
    let daemon = Daemon::start();
    let mut first = at_gate(&daemon, "r");
    let mut second = Session::attach(&daemon.address, "r", 0);
    second.planned();
    second.send(Request::Apply(ApplyRequest::default()));
    // Requests are taken in order, so this refusal says that the Apply has been.
    second.send(Request::Config(Config::default()));
    second.reply().unwrap_err();
    open_gate(daemon.dir(), "apply");
    assert_made_once(daemon.dir(), &first.applied());
    first.close().unwrap();
    assert_eq!(shown(&daemon, "r")["status"], "succeeded");
}

#[test]
fn a_run_that_has_applied_and_has_no_client_does_not_hold_a_drain() {
    let mut daemon = Daemon::start();
    drop(at_gate(&daemon, "r"));
    daemon.signal(Signal::TERM);
    open_gate(daemon.dir(), "apply");
    assert!(daemon.wait().success());
    let next = daemon.setup.start();
    assert_eq!(shown(&next, "r")["status"], "succeeded");
    assert_eq!(next.undelivered().len(), 1);
}
