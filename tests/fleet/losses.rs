//! A machine, its line to the database, or the database is lost.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use tonic::Code;

use crate::{
    harness::*,
    support::{postgres::Postgres, *},
};

/// An apply of the first replica, whose progress up to the gate is in the database.
fn stuck_apply(fleet: &Fleet, postgres: &Postgres, site: &Site) -> Session {
    let session = fleet.replicas[0].applying(&site.template, b"", start("w"));
    site.wait_at_gate();
    wait_until("the upload", || has_uploaded(postgres, "first", "gated"));
    session
}

#[test]
fn a_lost_machine_costs_only_the_creation_in_flight_which_is_named() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let mut fleet = Fleet::on(&postgres, &HASTY);
    let _lost = stuck_apply(&fleet, &postgres, &site);
    destroy_machine(fleet.replicas.remove(0));

    let destroyed = fleet.configured(&site.template, b"").build(destroy("w"));
    assert_contains(
        &destroyed.text(),
        "terraform_data.first: Destruction complete",
    );
    assert_eq!(destroyed.apply.possibly_existing, ["terraform_data.gated"]);
}

#[test]
fn a_replica_that_is_cut_off_has_stopped_its_engine_before_another_starts_one() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let line = Proxy::to(&postgres);
    let fleet = Fleet::start([line.url(), postgres.url(), postgres.url()], &HASTY);
    let [a, b, _] = &fleet.replicas[..] else {
        unreachable!()
    };
    let mut cut_off = stuck_apply(&fleet, &postgres, &site);
    line.signal(Signal::STOP);

    let mut next = b.configured(&site.template, b"");
    next.send(Request::Plan(start("w")));
    let runs_engine = |replica: &Daemon| {
        let engine = Engine::Terraform.path().display().to_string();
        (replica.descendants().iter()).any(|it| it.command.starts_with(&engine))
    };
    wait_until("the engine to stop", || {
        let (has_begun, has_stopped) = (runs_engine(b), !runs_engine(a));
        assert!(has_stopped || !has_begun, "two engines ran at once");
        has_stopped
    });
    cut_off.wait_for_log("its lease could not be renewed");
    a.wait_for_record("lost touch with the database");
    assert_eq!(
        Session::open(&a.address).err().unwrap().code(),
        Code::Unavailable
    );

    assert_eq!(next.planned().error, "");
    site.open_gate();
    next.send(Request::Apply(ApplyRequest {
        metadata: start("w").metadata,
        ..ApplyRequest::default()
    }));
    assert_eq!(resources_in(&next.applied().state), ALL);
    site.assert_each_made_once();
}

#[test]
fn a_replica_that_was_frozen_cannot_overwrite_newer_state() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let fleet = Fleet::on(&postgres, &HASTY);
    let [a, b, c] = &fleet.replicas[..] else {
        unreachable!()
    };
    let mut applying = stuck_apply(&fleet, &postgres, &site);
    let other = Site::open();
    let mut planned = a.configured(&other.template, b"");
    assert_eq!(planned.plan(start("other")).error, "");
    freeze(a);

    site.open_gate();
    let newer = b.applying(&site.template, b"", start("w")).applied().state;
    assert_eq!(resources_in(&newer), ALL);
    b.build(&other.template, b"", start("other"));
    thaw(a);

    // Neither client is given a state, which it might store.
    planned.send(Request::Apply(ApplyRequest {
        metadata: start("other").metadata,
        ..ApplyRequest::default()
    }));
    for session in [&mut applying, &mut planned] {
        assert_contains(session.reply().unwrap_err().message(), "out of touch");
    }
    other.assert_each_made_once();
    let late = all_records(c)
        .into_iter()
        .find(|it| it["owner"] == "a" && it["passed_by"] == true);
    let fetched = c.cli(&["recover", "get", late.unwrap()["id"].as_str().unwrap()]);
    assert!(resources_in(&fetched.stdout).contains(&ALL[0].into()) && fetched.stdout != newer);

    let healed = a.build(&site.template, b"", start("w"));
    assert_contains(&healed.text(), "0 added");
    assert_eq!(resources_in(&healed.apply.state), ALL);
}

#[test]
fn a_frozen_daemon_whose_apply_ended_gives_no_state_once_another_has_built() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let fleet = Fleet::on(&postgres, &HASTY);
    let mut applying = stuck_apply(&fleet, &postgres, &site);
    pause(fleet.replicas[0].pid());
    site.open_gate();
    fleet.replicas[1].build(&site.template, b"", start("w"));
    fleet.replicas[0].signal(Signal::CONT);
    assert_contains(applying.reply().unwrap_err().message(), "out of touch");
    site.assert_each_made_once();
}

#[test]
fn a_result_that_only_a_replicas_disk_has_is_fetched_without_the_database() {
    let (mut postgres, site, alone) = (Postgres::start(), Site::gated(), Setup::new());
    let joined = (alone.clone()).env("PROVISIONERD_DATABASE_URL", postgres.url());
    let replica = joined.start();
    let mut session = replica.applying(&site.template, b"", start("w"));
    site.wait_at_gate();
    postgres.crash();
    site.open_gate();
    let state = session.applied().state;
    freeze(&replica);
    drop(replica);

    let daemon = alone.start();
    let [record] = <[_; 1]>::try_from(daemon.undelivered()).unwrap();
    assert_contains(record["cause"].as_str().unwrap(), "database");
    let id = record["id"].as_str().unwrap();
    assert_eq!(daemon.cli(&["recover", "get", id]).stdout, state);
    let refused = daemon.configured(&site.template, b"").plan(start("w"));
    assert_contains(&refused.error, id);
    daemon.cli_json(&["recover", "drop", id]);
    daemon.build(&site.template, &state, start("w"));
    site.assert_each_made_once();
}

#[test]
fn a_result_that_was_stored_just_before_an_outage_reaches_its_client() {
    let (mut postgres, site) = (Postgres::start(), Site::gated());
    let daemon = replica("a", &postgres.url()).start();
    let mut session = daemon.applying(&site.template, b"", start("w"));
    site.wait_at_gate();
    pause(daemon.pid());
    site.open_gate();
    wait_until("the monitor to end", || {
        daemon.descendants().iter().all(|it| it.state == 'Z')
    });
    postgres.crash();
    daemon.signal(Signal::CONT);
    session.wait_for_log("Waiting for the database");
    postgres.resume();
    let applied = session.applied();
    assert_eq!(applied.error, "");
    assert!(resources_in(&applied.state).contains(&"terraform_data.gated".into()));
}

#[test]
fn an_outage_beyond_the_lease_stops_applies_whose_results_are_uploaded_afterwards() {
    let (mut postgres, site) = (Postgres::start(), Site::gated());
    let mut fleet = Fleet::on(&postgres, &HASTY);
    let mut stopped = stuck_apply(&fleet, &postgres, &site);
    postgres.crash();
    let applied = stopped.applied();
    assert_contains(&applied.error, "its lease could not be renewed");
    assert_eq!(
        Session::open(&fleet.address()).err().unwrap().code(),
        Code::Unavailable
    );

    // Only the disk has the result now.
    let setup = fleet.replicas.remove(0).setup.clone();
    postgres.resume();
    let _restarted = setup.start();
    let b = &fleet.replicas[0];
    b.wait_for_record("the database is back");
    let record = b.undelivered().remove(0);
    assert_eq!(
        b.cli(&["recover", "get", record["id"].as_str().unwrap()])
            .stdout,
        applied.state
    );
    assert_eq!(record["status"], "unsent");
}

#[test]
fn a_database_that_crashes_under_load_loses_nothing() {
    let mut postgres = Postgres::start();
    let fleet = Fleet::on(&postgres, &["--max-sessions=8"]);
    let (site, finished, is_over) = (Site::gated(), AtomicUsize::new(0), AtomicBool::new(false));
    let mut across = stuck_apply(&fleet, &postgres, &site);
    // These clients never keep a state, so each workspace's is the ledger's to remember.
    let forgetful = |number: usize| {
        let site = Site::open();
        wait_until("a build after the last crash", || {
            let is_last = is_over.load(SeqCst);
            let state = try_build(&fleet, &site, &number.to_string());
            finished.fetch_add(state.iter().len(), SeqCst);
            state.is_some_and(|state| is_last && resources_in(&state) == ALL)
        });
        site.assert_each_made_once();
    };
    std::thread::scope(|scope| {
        scope.spawn(|| together(0..4, forgetful));
        for _ in 0..3 {
            let before = finished.load(SeqCst);
            wait_until("a build", || finished.load(SeqCst) > before);
            postgres.crash();
            postgres.resume();
        }
        postgres.crash();
        site.open_gate();
        assert_eq!(resources_in(&across.applied().state), ALL);
        postgres.resume();
        is_over.store(true, SeqCst);
    });
    drop(across);
    let state = wait_for("a build", || try_build(&fleet, &site, "w"));
    assert_eq!(resources_in(&state), ALL);
    site.assert_each_made_once();
}

/// A build from no state that confirms nothing. It may fail only because of the database.
fn try_build(fleet: &Fleet, site: &Site, workspace: &str) -> Option<Vec<u8>> {
    let mut session = Session::open(&fleet.address()).ok()?;
    session.send(Request::Config(config(&site.template, b"")));
    session.send(Request::Plan(start(workspace)));
    let succeeded = |error: &str| {
        assert!(error.is_empty() || error.contains("database"), "{error}");
        error.is_empty().then_some(())
    };
    let Some(Response::Plan(planned)) = session.reply().ok()? else {
        panic!("no plan")
    };
    succeeded(&planned.error)?;
    session.send(Request::Apply(ApplyRequest {
        metadata: start(workspace).metadata,
        ..ApplyRequest::default()
    }));
    let applied = session.applied();
    succeeded(&applied.error).map(|()| applied.state.into())
}
