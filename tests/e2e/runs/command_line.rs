//! `--detach`, `--run-id` and `runs`.

use std::thread;

use super::*;
use crate::desk::Desk;

fn desk() -> Desk {
    let desk = Desk::with(&[]);
    desk.write("t/main.tf", &gated_source(desk.0.dir()));
    desk
}

#[test]
fn a_detached_apply_is_followed_and_its_state_fetched_later() {
    let desk = desk();
    let id = desk.exits(0, "p apply t --detach").0.trim().to_owned();
    wait_at_gate(desk.0.dir(), "apply");
    assert_contains(&desk.exits(0, "p runs list --status running").0, &id);
    wait_until("the log so far", || {
        desk.exits(0, &format!("p runs logs {id}"))
            .0
            .contains("before")
    });
    open_gate(desk.0.dir(), "apply");
    assert_contains(
        &desk.exits(0, &format!("p runs logs -f {id}")).0,
        "Apply complete!",
    );
    assert_contains(&desk.exits(0, &format!("p runs show {id}")).0, "succeeded");
    assert_eq!(shown(&desk.0, &id)["transition"], "start");
    assert_eq!(desk.0.undelivered().len(), 1);

    let other = desk.exits(2, &format!("p apply t --state other.tfstate --run-id {id}"));
    assert_contains(&other.1, "for another workspace");
    desk.write("terraform.tfstate", "");
    let destroy = desk.exits(2, &format!("p destroy t --run-id {id}"));
    assert_contains(&destroy.1, "for another transition");
    desk.exits(0, &format!("p apply t --run-id {id}"));
    assert_eq!(desk.saved(), ["terraform_data.gated"]);
    assert!(desk.0.undelivered().is_empty());
    assert_eq!(
        fs::read_to_string(desk.0.dir().join("made")).unwrap(),
        "one\n"
    );

    desk.exits(0, "p destroy t");
    assert_contains(
        &desk.exits(2, &format!("p apply t --run-id {id}")).1,
        "another state",
    );
    assert!(desk.saved().is_empty());
}

#[test]
fn a_run_of_a_saved_plan_is_joined_with_that_plan() {
    let desk = Desk::with(&[("t/main.tf", r#"resource "terraform_data" "x" {}"#)]);
    desk.exits(0, "p plan t --out saved");
    desk.exits(0, "p apply t --plan saved --run-id r --detach");
    assert_contains(&desk.exits(2, "p apply t --run-id r").1, "with --plan");
    desk.exits(0, "p apply t --plan saved --run-id r");
    assert_eq!(desk.saved(), ["terraform_data.x"]);
}

#[test]
fn following_a_run_that_fails_exits_with_its_error() {
    let desk = Desk::with(&[("t/main.tf", "output \"o\" { value = var.missing }")]);
    desk.sh("p apply t --detach --run-id r");
    assert_contains(
        &desk.exits(1, "p runs logs -f r").1,
        "undeclared input variable",
    );
    desk.exits(0, "p runs logs r");
    assert_contains(&desk.exits(1, "p runs logs unknown").1, "there is no run");
}

#[test]
fn the_command_line_attaches_again_by_itself() {
    let desk = desk();
    let setup = desk.0.setup.clone();
    let socket = format!("unix:{}", setup.dir().join("same.sock").display());
    let setup = setup.args(["--listen", &socket]);
    let mut daemons = vec![setup.start()];
    thread::scope(|scope| {
        let client =
            scope.spawn(|| desk.exits(0, &format!("p apply t --run-id r --server {socket}")));
        wait_at_gate(setup.dir(), "apply");
        daemons[0].crash();
        daemons.push(setup.start());
        open_gate(setup.dir(), "apply");
        let (_, said) = client.join().unwrap();
        assert_contains(&said, "attaching again");
    });
    assert_eq!(desk.saved(), ["terraform_data.gated"]);
    assert!(daemons[1].undelivered().is_empty());
}

#[test]
fn a_client_that_is_interrupted_behind_its_run_still_stores_the_state() {
    let setup = Setup::new();
    let gate = gate(setup.dir(), "plan");
    let hold = format!("if [ $1 = plan ]; then echo waiting >&2; {gate}; fi");
    let desk = Desk(setup.before_engine(&hold).start());
    desk.write("t/main.tf", r#"resource "terraform_data" "x" {}"#);
    desk.exits(
        0,
        r#"p apply t --run-id r --detach
        : >said; "$P" apply t --run-id r --verbose >said 2>&1 &
        until grep -q waiting said; do kill -0 $!; sleep 0.02; done
        kill -STOP $!; touch ../plan.open; p runs logs -f r
        kill -TERM $!; kill -CONT $!; wait $!"#,
    );
    assert_eq!(desk.saved(), ["terraform_data.x"]);
    assert!(desk.0.undelivered().is_empty());
}

#[test]
fn a_busy_daemon_lets_the_command_line_join_a_run() {
    let desk = desk();
    let setup = desk.0.setup.clone();
    let busy = setup.args(["--max-sessions=1", "--max-queued=0"]).start();
    let apply = format!("p apply t --run-id r --server {}", busy.address);
    desk.exits(0, &format!("{apply} --detach"));
    wait_at_gate(busy.dir(), "apply");
    desk.exits(0, &format!("{apply} --detach"));
    open_gate(busy.dir(), "apply");
    desk.exits(0, &apply);
    assert_eq!(desk.saved(), ["terraform_data.gated"]);
}
