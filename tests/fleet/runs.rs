//! Any replica follows, lists, cancels or finishes the runs of the others.

use std::fs;

use serde_json::Value;
use tonic::Code;

use crate::{
    harness::*,
    support::{postgres::Postgres, *},
};

fn begun(address: &str, id: &str, archive: &[u8]) -> Session {
    let session = Session::open(address).unwrap();
    session.send(Request::Config(Config {
        run_id: id.into(),
        ..config(archive, b"")
    }));
    session
}

/// The run `r` of the workspace `w`.
fn at_gate(replica: &Daemon, site: &Site) -> Session {
    let mut session = begun(&replica.address, "r", &site.template);
    session.begin_apply(start("w"));
    session.wait_for_log("(local-exec): at the gate");
    site.wait_at_gate();
    session
}

fn listed(replica: &Daemon, flags: &[&str], field: &str) -> Vec<Value> {
    let listed = replica.cli_json(&[&["runs", "list"], flags].concat());
    Vec::from_iter(
        listed["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run[field].clone()),
    )
}

#[test]
fn a_client_whose_machine_is_lost_attaches_to_another_and_gets_the_state() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let mut fleet = Fleet::on(&postgres, &HASTY);
    let lost = at_gate(&fleet.replicas[0], &site);
    wait_until("the upload", || has_uploaded(&postgres, "first", "gated"));
    destroy_machine(fleet.replicas.remove(0));

    let read = *lost.sequences.last().unwrap();
    let mut attached = Session::attach(&fleet.address(), "r", read);
    let applied = attached.applied();
    attached.confirm();
    assert_contains(&applied.error, "the replica a was lost during the apply");
    assert_contains(&attached.text(), "its last lines may be missing");
    assert_eq!(applied.possibly_existing, ["terraform_data.gated"]);
    assert!(resources_in(&applied.state).contains(&ALL[0].into()));
    assert!(attached.sequences.iter().all(|number| *number > read));
    assert!(fleet.replicas[0].undelivered().is_empty());

    site.open_gate();
    let built = fleet
        .configured(&site.template, &applied.state)
        .build(start("w"));
    assert_eq!(resources_in(&built.apply.state), ALL);
    site.assert_each_made_once();
}

#[test]
fn a_run_is_followed_listed_cancelled_and_acknowledged_elsewhere() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let fleet = Fleet::on(&postgres, &[]);
    let [a, b, c] = &fleet.replicas[..] else {
        unreachable!()
    };
    let mut own = at_gate(a, &site);
    let again = begun(&b.address, "r", &site.template).reply();
    assert_eq!(again.unwrap_err().code(), Code::AlreadyExists);
    let mut follower = Session::attach(&b.address, "r", 0);
    assert_eq!(follower.planned().error, "");
    follower.wait_for_log("(local-exec): at the gate");
    assert_eq!(listed(c, &["--status=running"], "owner"), ["a"]);

    c.cli_json(&["runs", "cancel", "r"]);
    assert_eq!(follower.applied(), own.applied());
    assert_eq!(
        (&follower.logs, &follower.sequences),
        (&own.logs, &own.sequences)
    );
    drop(own);
    follower.confirm();
    assert!(c.undelivered().is_empty());
    assert_eq!(listed(c, &["--workspace=w"], "status"), ["canceled"]);
    assert!(listed(c, &["--workspace=other"], "id").is_empty());
    wait_until("only the database to have it", || {
        files_under(&a.setup.data_dir.join("runs")).is_empty()
    });
}

#[test]
fn the_run_of_a_dead_daemon_is_cancelled_by_its_adopter() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let mut fleet = Fleet::on(&postgres, &HASTY);
    let _lost = at_gate(&fleet.replicas[0], &site);
    fleet.replicas[0].crash();

    let b = &fleet.replicas[1];
    b.cli_json(&["runs", "cancel", "r"]);
    let mut attached = Session::attach(&b.address, "r", 0);
    assert_eq!(attached.planned().error, "");
    assert_eq!(attached.applied().error_kind(), ErrorKind::Cancelled);
    let lost = postgres.sql("select count(*) from provisionerd_lost_applies");
    assert_eq!(lost, "0");
}

#[test]
fn the_run_of_a_restarted_daemon_is_never_free_for_another_machine() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let setup = replica("a", &postgres.url());
    let mut first = setup.start();
    let _lost = at_gate(&first, &site);
    postgres
        .sql("alter table provisionerd_runs add check (replica is not null or ended is not null)");
    first.crash();

    let second = setup.start();
    site.open_gate();
    let mut attached = Session::attach(&second.address, "r", 0);
    attached.planned();
    assert_eq!(attached.applied().error, "");
    assert!(
        attached
            .sequences
            .iter()
            .copied()
            .eq(1..=attached.sequences.len() as i64)
    );
}

#[test]
fn a_daemon_that_joins_in_mid_apply_goes_on_with_its_run() {
    let (postgres, site, setup) = (Postgres::start(), Site::gated(), Setup::new());
    let mut alone = setup.start();
    let _lost = at_gate(&alone, &site);
    alone.crash();
    let _joined = setup
        .env("PROVISIONERD_DATABASE_URL", postgres.url())
        .start();

    let other = replica("b", &postgres.url()).start();
    let mut attached = Session::attach(&other.address, "r", 0);
    assert_eq!(attached.planned().error, "");
    site.open_gate();
    assert_eq!(resources_in(&attached.applied().state), ALL);
    assert_contains(&attached.text(), "Apply complete!");
    attached.confirm();
    assert!(other.undelivered().is_empty());
}

#[test]
fn a_run_that_ends_during_an_outage_is_uploaded_afterwards() {
    let (mut postgres, site) = (Postgres::start(), Site::gated());
    let [a, b] = ["a", "b"].map(|name| replica(name, &postgres.url()).start());
    let mut own = at_gate(&a, &site);
    postgres.crash();
    site.open_gate();
    let applied = own.applied();
    own.close().unwrap();
    let unseen = Session::attach(&b.address, "r", 0).reply();
    assert_eq!(unseen.unwrap_err().code(), Code::Unavailable);

    b.wait_for_record("lost touch with the database");
    postgres.resume();
    b.wait_for_record("the database is back");
    let mut attached = Session::attach(&b.address, "r", 0);
    assert_eq!(attached.planned().error, "");
    assert_eq!(attached.applied(), applied);
    assert_eq!(resources_in(&applied.state), ALL);
    attached.close().unwrap();
}

#[test]
fn a_command_line_that_is_turned_away_says_why_once_and_waits() {
    let (mut postgres, site) = (Postgres::start(), Site::gated());
    let a = replica("a", &postgres.url()).start();
    let mut own = at_gate(&a, &site);
    postgres.crash();
    site.open_gate();
    own.applied();
    own.close().unwrap();

    let said = site.dir().join("said");
    let file = fs::File::create(&said).unwrap();
    let mut follower = provisionerd()
        .args(["runs", "logs", "--follow", "r", "--server", &a.address])
        .stdout(file.try_clone().unwrap())
        .stderr(file)
        .spawn()
        .unwrap();
    let said = || fs::read_to_string(&said).unwrap();
    wait_until("a notice", || said().contains("attaching again"));
    postgres.resume();
    assert!(follower.wait().unwrap().success(), "{}", said());
    assert_contains(&said(), "cannot use the database");
    assert_contains(&said(), "Apply complete!");
    assert_eq!(said().matches("attaching again").count(), 1);
}

#[test]
fn a_flood_loses_its_middle_and_old_runs_go() {
    let postgres = Postgres::start();
    let flood = r#"apply) yes "$(printf %01999d 0)" | head -n 45000; save ;;"#;
    let setup = replica("a", &postgres.url()).fake(flood);
    let daemon = setup.start();
    for id in ["flood", "plan"] {
        let mut session = begun(&daemon.address, id, b"");
        match id {
            "flood" => drop((session.begin_apply(start("w")), session.applied())),
            _ => drop(session.plan(start("w"))),
        }
        session.close().unwrap();
    }
    let kept = postgres.sql("select sum(length(content)) >> 20 from provisionerd_events");
    assert!(
        (60..72).contains(&kept.parse::<u32>().unwrap()),
        "{kept} MiB"
    );
    assert_eq!(listed(&daemon, &[], "id"), ["plan", "flood"]);

    for (flag, left) in [
        ("--run-max-size=1B", &["plan"][..]),
        ("--run-retention=1s", &[]),
    ] {
        let other = replica("b", &postgres.url()).args([flag]).start();
        wait_until("old runs to go", || listed(&other, &[], "id") == left);
    }
    assert_eq!(
        postgres.sql("select count(*) from provisionerd_events"),
        "0"
    );
}
