//! What one client can make the daemon hold, and what that means for the others.

mod large_inputs;

use tonic::Code;

use crate::support::*;

#[test]
fn calls_that_send_no_config_take_no_place_and_expire() {
    let flags = ["--max-sessions=1", "--max-queued=1"];
    let daemon = Setup::new().fake("").args(flags).start();
    let silent: Vec<_> = (0..20).map(|_| daemon.session()).collect();
    daemon.build(b"", b"", start(""));
    for mut call in silent {
        let status = call.reply().unwrap_err();
        assert_eq!(status.code(), Code::DeadlineExceeded);
        assert_contains(status.message(), "no Config came within 20s");
    }
}

fn plan_of(bytes: usize) -> PlanRequest {
    PlanRequest {
        variable_values: vec![variable("v", &"x".repeat(bytes))],
        ..start("")
    }
}

#[test]
fn requests_sent_ahead_share_the_queues_bytes() {
    let setup = Setup::new();
    let held = format!(
        r#"plan) [ ! -e held ] || {{ {}; }} ;;"#,
        gate(setup.dir(), "g")
    );
    let flags = ["--max-sessions=3", "--max-queued-size=4MiB"];
    let daemon = setup.fake(&held).args(flags).start();
    let main = ("main.tf", r#"variable "v" {}"#);
    let sending_ahead = |plans| {
        let session = daemon.configured(&archive(&[main, ("held", "")]), b"");
        for _ in 0..plans {
            session.send(Request::Plan(plan_of(1 << 20)));
        }
        session
    };
    // Each has two requests of its own. Three and three more would be too many together.
    let (outcomes, received) = std::sync::mpsc::channel();
    std::thread::scope(|scope| {
        for mut session in [sending_ahead(5), sending_ahead(5)] {
            let outcomes = &outcomes;
            scope.spawn(move || {
                let outcome = (0..5).try_for_each(|_| session.reply().map(drop));
                outcomes.send(outcome).unwrap();
            });
        }
        let first = received.recv_timeout(PATIENCE / 6);
        let neighbour = daemon
            .configured(&archive(&[main]), b"")
            .plan(plan_of(8 << 20));
        open_gate(daemon.dir(), "g");
        let refusal = first.unwrap().unwrap_err();
        assert_eq!(refusal.code(), Code::ResourceExhausted);
        assert_contains(refusal.message(), "--max-queued-size");
        assert_eq!(neighbour.error, "");
    });
}

#[test]
fn captured_output_shares_one_budget_and_gives_it_back() {
    let setup = Setup::new();
    let show = format!(
        r#"show) if [ -e large ]; then head -c 300M /dev/zero; [ ! -e held ] || {{ {}; }}; exit 7; fi
                 echo '{{"format_version":"1.2"}}' ;;"#,
        gate(setup.dir(), "g")
    );
    let daemon = setup.fake(&show).args(["--max-sessions=3"]).start();
    let large = || {
        daemon
            .configured(&archive(&[("large", "")]), b"")
            .plan(start(""))
            .error
    };
    let mut holder = daemon.configured(&archive(&[("large", ""), ("held", "")]), b"");
    holder.send(Request::Plan(start("")));
    wait_at_gate(daemon.dir(), "g");

    assert_contains(
        &large(),
        "terraform show printed more than the daemon can hold",
    );
    daemon.build(b"", b"", start(""));
    open_gate(daemon.dir(), "g");
    assert_contains(&holder.planned().error, "exit status 7");
    assert_contains(&large(), "exit status 7");
}
