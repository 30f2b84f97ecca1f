//! Replicas that share a database report each other's jobs.

use crate::{
    harness::{Coderd, Daemon, Gate, Home, KEY, assert_contains, resources_in},
    support::{Signal, kill, postgres::Postgres, tagged, wait_until},
};

fn replica(name: &str, home: &Home, coderd: &Coderd, postgres: &Postgres) -> Daemon {
    let mut command = home.dial(coderd, &["--lease-timeout=4s", "--cancel-grace=1s"]);
    command
        .env("CODER_PROVISIONER_DAEMON_KEY", KEY)
        .env("CODER_PROVISIONER_DAEMON_NAME", name)
        .env("PROVISIONERD_DATABASE_URL", postgres.url())
        .env("TEST_TAG", home.path(""));
    Daemon::spawn(&mut command)
}

#[test]
fn the_job_of_a_lost_machine_is_failed_by_another_with_its_state() {
    let (coderd, postgres, gate) = (Coderd::start(&[]), Postgres::start(), Gate::closed());
    let (homes, job) = ([Home::new(), Home::new()], gate.build());
    let lost = replica("aa", &homes[0], &coderd, &postgres);
    coderd.enqueue(&job);
    gate.reached(1);
    let uploaded = "select count(*) from provisionerd_records
                    where position('first' in encode(state, 'escape')) > 0
                    and position('gate' in encode(creations, 'escape')) > 0";
    wait_until("the upload", || postgres.sql(uploaded) == "1");
    let _other = replica("bb", &homes[1], &coderd, &postgres);

    let processes = tagged(homes[0].path("").to_str().unwrap(), &[]);
    for signal in [Signal::STOP, Signal::KILL] {
        processes.iter().for_each(|it| _ = kill(it.pid, signal));
    }
    drop(lost);
    provisionerd::internals::fs::remove_all(&homes[0].path("data")).unwrap();

    let (error, state) = coderd.failed_build(&job);
    assert_contains(&error, "was lost during the apply");
    assert_contains(&error, "possibly exist: terraform_data.gate");
    assert!(resources_in(&state).contains(&"first".into()));
    let rows = "select (select count(*) from provisionerd_jobs), (select count(*) from provisionerd_ledgers)";
    wait_until("nothing to be left", || postgres.sql(rows) == "0|0");
}

#[test]
fn an_apply_that_outlives_its_daemon_is_reported_as_a_success_by_another() {
    let (coderd, postgres, gate) = (Coderd::start(&[]), Postgres::start(), Gate::closed());
    let (homes, job) = ([Home::new(), Home::new()], gate.build());
    let lost = replica("aa", &homes[0], &coderd, &postgres);
    coderd.enqueue(&job);
    gate.reached(1);
    let other = replica("bb", &homes[1], &coderd, &postgres);
    lost.kill();
    other.logged("resuming a job");
    gate.open();
    let built = coderd.built(&job);
    assert_eq!(resources_in(&built.state), ["first", "gate", "last"]);
    assert!(!built.resources.is_empty());

    // Its own journal still has the job.
    replica("aa", &homes[0], &coderd, &postgres).logged("has taken a job over");
}
