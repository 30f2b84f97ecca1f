//! Replicas that are all well act as one daemon.

use crate::{
    harness::*,
    support::{
        postgres::{PASSWORD, Postgres},
        *,
    },
};

fn build_one_workspace_at_once(fleet: &Fleet, postgres: &Postgres, builds: usize) {
    let site = Site::open();
    let sessions = Vec::from_iter((0..builds).map(|_| {
        let mut session = fleet.configured(&site.template, b"");
        session.parse();
        session
    }));
    for replica in &fleet.replicas {
        let listed = replica.cli_json(&["sessions", "list"]);
        assert!(listed["sessions"].as_array().unwrap().len() >= builds / 3);
    }
    for built in together(sessions, |session| session.build(start("w"))) {
        assert_eq!(resources_in(&built.apply.state), ALL);
    }
    site.assert_each_made_once();
    let rows = "select (select count(*) from provisionerd_ledgers), (select count(*) from provisionerd_records),
                (select count(*) from provisionerd_leases where kind <> 'upkeep')";
    wait_until("nothing to be left", || {
        let is_empty = |it: &Daemon| files_under(&it.setup.data_dir.join("recovery")).is_empty();
        postgres.sql(rows) == "0|0|0" && fleet.replicas.iter().all(is_empty)
    });
}

#[test]
fn twenty_builds_of_one_workspace_at_once_make_each_resource_once() {
    let postgres = Postgres::start();
    build_one_workspace_at_once(&Fleet::on(&postgres, &["--max-sessions=20"]), &postgres, 20);
}

#[test]
fn it_works_through_pgbouncer_in_transaction_mode() {
    let postgres = Postgres::start();
    let pooler = Proxy::pgbouncer(&postgres);
    let fleet = Fleet::start([(); 3].map(|()| pooler.url()), &["--max-sessions=6"]);
    build_one_workspace_at_once(&fleet, &postgres, 6);
}

#[test]
fn an_apply_that_outlives_its_daemon_is_waited_for_listed_and_cancelled_elsewhere() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let mut fleet = Fleet::on(&postgres, &HASTY);
    let _lost = fleet.replicas[0].applying(&site.template, b"", start("w"));
    site.wait_at_gate();
    fleet.replicas[0].crash();

    let [_, b, c] = &fleet.replicas[..] else {
        unreachable!()
    };
    let mut next = b.configured(&site.template, b"");
    next.send(Request::Plan(start("w")));
    let renewals = || {
        postgres
            .sql("select renewals from provisionerd_records")
            .parse::<u32>()
    };
    wait_until("more than a takeover's time", || renewals().unwrap() > 48);
    let record = c.undelivered().remove(0);
    assert_eq!(
        (&record["status"], &record["owner"]),
        (&"running".into(), &"a".into())
    );
    let id = record["id"].as_str().unwrap();
    assert!(!c.cli(&["recover", "drop", id]).status.success());

    assert!(c.cli(&["sessions", "cancel", id]).status.success());
    assert_eq!(next.planned().error, "");
    assert_contains(&next.text(), "Continuing from the recovered state");
    assert_eq!(
        postgres.sql("select count(*) from provisionerd_lost_applies"),
        "0"
    );
}

#[test]
fn a_template_finds_the_password_in_no_environment_command_line_or_file() {
    let postgres = Postgres::start();
    let daemon = replica("a", &postgres.url()).start();
    let seen = daemon.dir().join("seen");
    let look = format!(
        "(env; cat /proc/{}/cmdline; find {} -type f -size -100k -exec cat {{}} +) >{} || true",
        daemon.pid(),
        daemon.setup.data_dir.display(),
        seen.display()
    );
    let built = daemon.build(
        &template(&executing("terraform_data", "x", &look, "")),
        b"",
        start("w"),
    );
    let seen = String::from_utf8_lossy(&std::fs::read(seen).unwrap()).into_owned();
    for part in ["TF_IN_AUTOMATION", "--replica-name", "\"owner\""] {
        assert_contains(&seen, part);
    }
    assert!(
        ![seen, built.text(), daemon.log()]
            .concat()
            .contains(PASSWORD)
    );
}

#[test]
fn tenants_stay_apart_on_every_replica() {
    let (postgres, site) = (Postgres::start(), Site::gated());
    let file = |name: &str, text: &str| {
        std::fs::write(site.dir().join(name), text).unwrap();
        site.dir().join(name).to_str().unwrap().to_owned()
    };
    let tenants = file(
        "tenants",
        "[red]\ntokens = ['red']\n[blue]\ntokens = ['blue']\n",
    );
    let [a, b] = ["a", "b"].map(|name| {
        let setup = replica(name, &postgres.url()).args(HASTY);
        setup.env("PROVISIONERD_TENANTS", &tenants).start()
    });
    let planning = |replica: &Daemon, token: &str, run_id: &str| {
        let header = [("authorization", &*format!("Bearer {token}"))];
        let session = Session::open_with(&replica.address, usize::MAX, &header).unwrap();
        session.send(Request::Config(Config {
            run_id: run_id.into(),
            ..config(&site.template, b"")
        }));
        session
    };
    let at_b = |token: &str, args: &[&str]| {
        b.cli(&[args, &["--json", "--token-file", &file("token", token)]].concat())
    };
    let listed = |token: &str, command: &str, member: &str| {
        let printed = at_b(token, &[command, "list"]).stdout;
        let printed: serde_json::Value = serde_json::from_slice(&printed).unwrap();
        printed[member].as_array().unwrap().clone()
    };
    let mut red = planning(&a, "red", "r");
    red.begin_apply(start("prod"));
    site.wait_at_gate();

    assert_eq!(listed("red", "runs", "runs").len(), 1);
    assert!(listed("blue", "runs", "runs").is_empty());
    assert!(listed("blue", "recover", "records").is_empty());
    let record = listed("red", "recover", "records").remove(0);
    let cancel = ["sessions", "cancel", record["id"].as_str().unwrap()];
    assert!(!at_b("blue", &cancel).status.success());
    let blue = planning(&b, "blue", "r").plan(start("prod"));
    assert_eq!((&*blue.error, &*blue.recovered_from), ("", ""));

    assert!(at_b("red", &cancel).status.success());
    assert_eq!(red.applied().error_kind(), ErrorKind::Cancelled);
}

#[test]
fn a_sandbox_closes_the_file_with_the_url_inside_an_opened_folder() {
    let (postgres, dir) = (Postgres::start(), tempfile::tempdir().unwrap());
    let file = dir.path().join("url");
    std::fs::write(&file, postgres.url()).unwrap();
    let setup = Setup::new()
        .sandboxed()
        .env("PROVISIONERD_DATABASE_URL_FILE", &file);
    let daemon = setup.args(["--sandbox-read"]).args([dir.path()]).start();
    let look = format!("cat {} || true", file.display());
    let main = template(&executing("terraform_data", "x", &look, ""));
    assert_contains(
        &daemon.build(&main, b"", start("w")).text(),
        "Permission denied",
    );
}
