//! How a daemon becomes a replica, and what keeps it from that.

use std::fs;

use crate::{
    harness::*,
    support::{
        postgres::{PASSWORD, Postgres, free_port},
        *,
    },
};

/// Why `serve` does not start.
fn refusal(url: &str) -> String {
    let dir = tempfile::tempdir().unwrap();
    let mut serve = provisionerd();
    serve
        .arg("serve")
        .arg(format!("--listen=unix:{}/s", dir.path().display()));
    serve
        .env("PROVISIONERD_DATA_DIR", dir.path())
        .env("PROVISIONERD_ENGINE", Engine::Terraform.path());
    let output = serve
        .env("PROVISIONERD_DATABASE_URL", url)
        .output()
        .unwrap();
    let text = String::from_utf8(output.stderr).unwrap();
    assert!(
        !output.status.success() && !text.contains(PASSWORD),
        "{text}"
    );
    text
}

#[test]
fn a_daemon_brings_its_undelivered_records_along() {
    let (postgres, site, alone) = (Postgres::start(), Site::open(), Setup::new());
    let mut daemon = alone.start();
    let state = daemon
        .applying(&site.template, b"", start("w"))
        .applied()
        .state;
    daemon.crash();

    destroy_machine(
        alone
            .env("PROVISIONERD_DATABASE_URL", postgres.url())
            .start(),
    );
    let other = replica("b", &postgres.url()).start();
    let healed = other.build(&site.template, b"", start("w"));
    assert_eq!(resources_in(&healed.apply.state), resources_in(&state));
    site.assert_each_made_once();
}

#[test]
fn a_restarted_daemon_does_not_wait_for_its_own_lease() {
    let (postgres, site) = (Postgres::start(), Site::open());
    let setup = replica("a", &postgres.url()).args(["--lease-timeout=1h"]);
    let mut first = setup.start();
    let mut held = first.configured(&site.template, b"");
    assert_eq!(held.plan(start("w")).error, "");
    first.crash();
    setup.start().build(&site.template, b"", start("w"));
    site.assert_each_made_once();
}

#[test]
fn a_later_schema_is_used_for_as_long_as_it_allows() {
    let postgres = Postgres::start();
    let frozen = fs::read_to_string(testdata("formats/fleet-v1/database.sql")).unwrap();
    postgres.sql(&frozen);
    postgres.sql("update provisionerd_fleet set version = 2; alter table provisionerd_records add later text");
    let kept = ["--run-retention=100years", "--unconfirmed-ttl=100years"];
    let daemon = replica("a", &postgres.url()).args(kept).start();
    let mut replayed = Session::attach(&daemon.address, "ended", 0);
    assert_eq!(replayed.planned().error, "");
    assert_eq!(resources_in(&replayed.applied().state), [ALL[0]]);
    let healed = daemon.build(
        &template(r#"resource "terraform_data" "first" {}"#),
        b"",
        start("w"),
    );
    assert_contains(&healed.text(), "0 added");
    assert_eq!(postgres.sql("select version from provisionerd_fleet"), "2");

    postgres.sql("update provisionerd_fleet set oldest_reader = 2");
    assert_contains(&refusal(&postgres.url()), "upgrade this replica");
}

#[test]
fn the_servers_certificate_and_the_password_are_checked() {
    let dir = tempfile::tempdir().unwrap();
    let made = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    let ca = dir.path().join("ca.pem");
    fs::write(&ca, made.cert.pem()).unwrap();
    let postgres = Postgres::with(|postgres| {
        postgres.write("db/server.crt", &made.cert.pem());
        postgres.write("db/server.key", &made.signing_key.serialize_pem());
        postgres.write(
            "db/pg_hba.conf",
            "hostssl all all 127.0.0.1/32 scram-sha-256\n",
        );
        "ssl = on\n".into()
    });
    let by_name = postgres.url().replace("127.0.0.1", "localhost");
    let trusting = |url: &str| format!("{url}?sslmode=verify-full&sslrootcert={}", ca.display());
    for (url, problem) in [
        (postgres.url(), "no encryption"),
        (format!("{by_name}?sslmode=require"), "certificate"),
        (trusting(&postgres.url()), "not valid for name"),
        (
            trusting(&by_name.replace(PASSWORD, "wrong")),
            "password authentication failed",
        ),
        (Postgres::url_at(free_port()), "Connection refused"),
    ] {
        assert_contains(&refusal(&url), problem);
    }

    let (file, site) = (dir.path().join("url"), Site::open());
    fs::write(&file, trusting(&by_name) + "\n").unwrap();
    let daemon = Setup::new()
        .env("PROVISIONERD_DATABASE_URL_FILE", file)
        .start();
    daemon.applying(&site.template, b"", start("w")).applied();
    assert!(has_uploaded(&postgres, "last", "last"));
}
