//! A run whose daemon is killed, or hands over.

use std::time::{Duration, Instant};

use proptest::{
    prelude::RngExt,
    test_runner::{RngAlgorithm, TestRng},
};
use tonic::Code;

use super::*;

fn hand_over(daemon: &mut Daemon) {
    daemon.signal(Signal::USR2);
    assert!(daemon.wait().success());
}

#[test]
fn an_apply_outlives_three_clients_and_three_daemons() {
    const LINES: usize = 100;
    let setup = Setup::new();
    let made = setup.dir().join("made");
    // Three resources in a row, each of which prints for ten seconds.
    let resource = |number: usize| {
        let command = format!(
            "echo {number} >> {}; for i in $(seq {LINES}); do echo line-$(({number} * {LINES} + i)); sleep 0.1; done",
            made.display()
        );
        let after = format!("depends_on = [terraform_data.r{}]", number.wrapping_sub(1));
        executing(
            "terraform_data",
            &format!("r{number}"),
            &command,
            if number > 0 { &after } else { "" },
        )
    };
    let archive = template(&String::from_iter((0..3).map(resource)));
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[16; 32]);
    let mut moments: [usize; 6] = std::array::from_fn(|_| random.random_range(1..3 * LINES - 10));
    moments.sort();

    let mut daemons = vec![setup.start()];
    let mut session = begun(&daemons[0], "r", &archive);
    session.begin_apply(start("w"));
    let (mut sequences, mut text) = (Vec::new(), String::new());
    for (fault, moment) in moments.into_iter().enumerate() {
        let line = format!("line-{moment}\n");
        while !text.contains(&line) && !session.text().contains(&line) {
            session.next().unwrap();
        }
        match fault {
            1 | 5 => daemons.last_mut().unwrap().crash(),
            3 => hand_over(daemons.last_mut().unwrap()),
            _ => {}
        }
        if fault % 2 == 1 {
            // The engine goes on printing while there is no daemon.
            let absent = Instant::now() + Duration::from_millis(random.random_range(0..1000));
            wait_until("the outage to end", || Instant::now() > absent);
            daemons.push(setup.start());
        }
        text += &session.text();
        sequences.append(&mut session.sequences);
        session = Session::attach(
            &daemons.last().unwrap().address,
            "r",
            sequences.len() as i64,
        );
    }
    let applied = session.applied();
    session.confirm();
    text += &session.text();
    sequences.append(&mut session.sequences);

    assert_eq!(applied.error, "");
    assert_eq!(sequences, Vec::from_iter(1..=sequences.len() as i64));
    let printed = text
        .lines()
        .filter_map(|line| line.rsplit_once("line-")?.1.parse().ok());
    assert_eq!(
        Vec::<usize>::from_iter(printed),
        Vec::from_iter(1..=3 * LINES)
    );
    assert_eq!(text.matches("Creation complete").count(), 3);
    assert_contains(&text, "Apply complete! Resources: 3 added");
    assert_eq!(fs::read_to_string(made).unwrap(), "0\n1\n2\n");
    assert_eq!(resources_in(&applied.state).len(), 3);
    assert_eq!(applied.resources.len(), 3);
    assert!(daemons.last().unwrap().undelivered().is_empty());
}

#[test]
fn an_adopted_apply_is_listed_and_can_be_cancelled() {
    let mut old = Daemon::start();
    let session = at_gate(&old, "r");
    let id = shown(&old, "r")["session_id"].clone();
    hand_over(&mut old);
    drop(session);
    let new = old.setup.start();
    let listed = wait_for("its processes", || {
        let sessions = new.cli_json(&["sessions", "list"])["sessions"].clone();
        Some(sessions).filter(|all| all[0]["processes"][1].is_object())
    });
    assert_eq!(
        (&listed[0]["id"], listed.as_array().unwrap().len()),
        (&id, 1)
    );
    assert_eq!(
        (&listed[0]["phase"], &listed[0]["workspace_id"]),
        (&"apply".into(), &"w".into())
    );

    let mut session = Session::attach(&new.address, "r", 0);
    session.planned();
    session.cancel();
    let applied = session.applied();
    assert_eq!(
        applied.error_kind(),
        ErrorKind::Cancelled,
        "{}",
        applied.error
    );
    assert_eq!(resources_in(&applied.state), ["terraform_data.gated"]);
    session.confirm();
    old.assert_no_descendants();
}

#[test]
fn an_apply_that_ends_with_no_daemon_has_its_whole_result_and_no_secret_on_disk() {
    let mut old = Daemon::start();
    let secret = "a-very-secret-value";
    let source = executing(
        "terraform_data",
        "gated",
        &format!("{}; echo key=$KEY; exit 3", gate(old.dir(), "apply")),
        "",
    );
    let mut session = old.session();
    session.send(Request::Config(Config {
        run_id: "r".into(),
        env: vec![Setting {
            name: "KEY".into(),
            value: secret.into(),
            sensitive: true,
            as_file: false,
        }],
        ..config(&template(&source), b"")
    }));
    session.begin_apply(start("w"));
    wait_at_gate(old.dir(), "apply");
    old.crash();
    open_gate(old.dir(), "apply");
    wait_until("the apply to end", || {
        old.descendants().iter().all(|it| it.state == 'Z')
    });
    for file in files_under(&old.setup.data_dir.join("runs")) {
        assert!(
            !String::from_utf8_lossy(&fs::read(&file).unwrap()).contains(secret),
            "{file:?}"
        );
    }

    let new = old.setup.start();
    let mut session = Session::attach(&new.address, "r", 0);
    session.planned();
    let applied = session.applied();
    assert_contains(&applied.error, "local-exec provisioner error");
    assert_eq!(applied.error_kind(), ErrorKind::Engine);
    assert_eq!(applied.diagnostics[0].file, "main.tf");
    assert!(!applied.timings.is_empty() && !applied.state.is_empty());
    assert_contains(&session.text(), "key=");
    assert!(!session.text().contains(secret));
}

#[test]
fn a_run_that_dies_before_its_apply_ends_with_a_crash() {
    let setup = Setup::new();
    let plan = format!(
        "plan) [ -e wait.tf ] && {{ {}; }}; true ;;",
        gate(setup.dir(), "plan")
    );
    let mut old = setup.fake(&plan).start();
    let mut planned = begun(&old, "planned", &template(""));
    assert_eq!(planned.plan(start("a")).error, "");
    let planning = begun(&old, "planning", &archive(&[("wait.tf", "")]));
    planning.send(Request::Plan(start("b")));
    wait_at_gate(old.dir(), "plan");
    old.crash();

    let new = old.setup.start();
    for (id, kind) in [
        ("planned", ErrorKind::Unspecified),
        ("planning", ErrorKind::Crash),
    ] {
        let mut session = Session::attach(&new.address, id, 0);
        assert_eq!(session.planned().error_kind(), kind);
        assert_eq!(session.reply().unwrap_err().code(), Code::Aborted);
        assert_eq!(shown(&new, id)["error_kind"], "crash");
    }
}

#[test]
fn a_daemon_that_is_already_running_adopts_and_one_that_drains_can_hand_over() {
    let setup = Setup::new();
    let (mut old, new) = (setup.start(), setup.start());
    drop(at_gate(&old, "r"));
    let mut follower = Session::attach(&new.address, "r", 0);
    follower.planned();
    old.signal(Signal::TERM);
    old.wait_for_record("draining");
    Session::attach(&old.address, "r", 0).planned();
    hand_over(&mut old);
    new.wait_for_record("adopted a run");
    open_gate(setup.dir(), "apply");
    assert_made_once(setup.dir(), &follower.applied());
}

#[test]
fn the_port_is_free_at_once_after_a_hand_over() {
    let setup = Setup::new();
    let listen = |address: &str| {
        setup
            .clone()
            .args(["--listen", address, "--insecure-no-auth"])
            .start()
    };
    let mut old = listen("127.0.0.1:0");
    let _connected = at_gate(&old, "r");
    hand_over(&mut old);
    assert_eq!(shown(&listen(&old.address), "r")["phase"], "apply");
}
