//! More clients than slots, and clients that stop answering.

use std::{process::Stdio, thread};

use super::*;

#[test]
fn a_burst_of_ten_times_the_slots_ends_in_results_or_resource_exhausted() {
    let daemon = Setup::new()
        .args(["--max-sessions=2", "--max-queued=3"])
        .start();
    let archive = template(QUICK);
    // No session can end before all have had a first answer, since none is closed until then.
    let call = || {
        let mut session = Session::open(&daemon.address)?;
        session.send(Request::Config(config(&archive, b"")));
        session.send(Request::Parse(ParseRequest {}));
        let is_queued = matches!(session.next()?, Some(Response::Log(_)));
        Ok::<_, tonic::Status>((session, is_queued))
    };
    let calls: Vec<_> = thread::scope(|scope| {
        let callers: Vec<_> = (0..20).map(|_| scope.spawn(call)).collect();
        callers
            .into_iter()
            .map(|caller| caller.join().unwrap())
            .collect()
    });
    assert_eq!(calls.iter().flatten().count(), 5);
    thread::scope(|scope| {
        for call in calls {
            scope.spawn(|| match call {
                Err(refusal) => assert_eq!(refusal.code(), Code::ResourceExhausted),
                Ok((mut session, is_queued)) => {
                    if is_queued {
                        assert!(matches!(session.reply(), Ok(Some(Response::Parse(_)))));
                    }
                    let state = session.build(start("")).apply.state;
                    assert_eq!(resources_in(&state), ["terraform_data.quick"]);
                }
            });
        }
    });
    daemon.assert_no_descendants();
}

#[test]
fn the_archives_of_waiting_sessions_are_bounded_together() {
    let daemon = Setup::new()
        .args([
            "--max-sessions=1",
            "--max-queued=9",
            "--max-queued-size=10MiB",
        ])
        .start();
    let mut running = daemon.configured(&template(QUICK), b"");
    running.parse();
    let large = archive(&[("main.tf", QUICK), ("padding", &"x".repeat(4 << 20))]);
    let waiting: Vec<_> = (0..9).map(|_| daemon.configured(&large, b"")).collect();
    let (outcomes, received) = std::sync::mpsc::channel();
    thread::scope(|scope| {
        for mut session in waiting {
            let outcomes = &outcomes;
            scope.spawn(move || {
                session.send(Request::Parse(ParseRequest {}));
                outcomes
                    .send(session.reply().map(drop).map_err(|status| status.code()))
                    .unwrap();
            });
        }
        let next =
            |count| Vec::from_iter((0..count).map(|_| received.recv_timeout(PATIENCE).unwrap()));
        assert_eq!(next(7), [Err(Code::ResourceExhausted); 7]);
        running.close().unwrap();
        assert_eq!(next(2), [Ok(()); 2]);
    });
}

#[test]
fn a_frozen_client_is_noticed_and_its_slot_freed_and_its_state_kept() {
    let flags = [
        "--max-sessions=1",
        "--keepalive-interval=500ms",
        "--keepalive-timeout=4s",
    ];
    let daemon = Setup::new().args(flags).start();
    let (gate, directory) = (Gate(daemon.dir().to_owned()), daemon.dir().join("template"));
    fs::create_dir(&directory).unwrap();
    fs::write(directory.join("main.tf"), gate.main()).unwrap();
    let mut apply = provisionerd();
    apply.args([
        "apply",
        "template",
        "--state=state",
        "--server",
        &daemon.address,
    ]);
    let client = Spawned::new(
        apply
            .current_dir(daemon.dir())
            .stdout(Stdio::null())
            .stderr(Stdio::null()),
    );
    gate.wait_until_reached();

    client.signal(Signal::STOP);
    daemon.build(&template(QUICK), b"", start("next"));
    daemon.wait_for_record("the client stopped answering pings");
    assert_eq!(daemon.undelivered().len(), 1);
    daemon.assert_no_descendants();
}
