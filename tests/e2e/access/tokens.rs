//! Bearer tokens, and keeping admin calls apart.

use super::*;

fn with_tokens(content: &str) -> Setup {
    let setup = Setup::new();
    let file = install(setup.dir(), "token", content);
    setup.env("PROVISIONERD_TOKEN_FILE", file)
}

#[test]
fn every_call_but_health_needs_the_token_on_every_listener() {
    let setup = with_tokens("\u{feff}open-sesame\r\n");
    let socket = format!("unix:{}", setup.dir().join("socket").display());
    let daemon = setup
        .args([
            "--log-level=trace",
            "--listen=127.0.0.1:0",
            "--listen",
            &socket,
        ])
        .start();
    for address in [&daemon.address, &socket] {
        let channel = connect(address).unwrap();
        for good in ["Bearer open-sesame", "bearer  open-sesame"] {
            assert_verdicts(&channel, &guarded_calls(), Some(good), Code::Ok);
        }
        let wrong = [
            "Bearer open-sesam",
            "Bearer open-sesame2",
            "Bearer ",
            "open-sesame",
            "Basic open-sesame",
        ];
        for bad in wrong.map(Some).into_iter().chain([None]) {
            assert_verdicts(&channel, &guarded_calls(), bad, Code::Unauthenticated);
            assert_verdicts(&channel, &HEALTH, bad, Code::Ok);
        }
    }
    daemon.wait_for_record("call denied");
    assert!(!daemon.log().contains("sesam"));
}

#[test]
fn tokens_rotate_under_open_connections_and_sessions() {
    let daemon = with_tokens("old").start();
    let (channel, calls) = (connect(&daemon.address).unwrap(), guarded_calls());
    let expect = |token: &str, code| assert_verdicts(&channel, &calls, Some(token), code);
    let header = [("authorization", "Bearer old")];
    let session = Session::open_with(&daemon.address, usize::MAX, &header).unwrap();
    let reloads = |count| wait_until("a reload", || daemon.records("reloaded").len() >= count);

    install(daemon.dir(), "token", "new\nold\n");
    reloads(1);
    expect("Bearer old", Code::Ok);
    expect("Bearer new", Code::Ok);

    install(daemon.dir(), "token", "new\n");
    reloads(2);
    expect("Bearer old", Code::Unauthenticated);

    install(daemon.dir(), "token", "\n");
    let failure = daemon.wait_for_record("cannot reload; keeping the old one");
    assert_contains(failure["error"].as_str().unwrap(), "holds no token");
    expect("Bearer new", Code::Ok);
    assert_verdicts(&channel, &calls, None, Code::Unauthenticated);

    let main = r#"resource "terraform_data" "a" {}"#;
    session.send(Request::Config(config(&template(main), b"")));
    assert_eq!(
        resources_in(&session.build(start("w")).apply.state),
        ["terraform_data.a"]
    );
}

#[test]
fn sighup_reloads_a_file_that_looks_unchanged() {
    let daemon = with_tokens("same").start();
    daemon.signal(Signal::HUP);
    assert_eq!(daemon.wait_for_record("reloaded")["credential"], "token");
}

#[test]
fn the_admin_token_and_the_session_token_do_not_stand_in_for_each_other() {
    let setup = Setup::new();
    install(setup.dir(), "token", "builder");
    install(setup.dir(), "admin-token", "operator");
    let daemon = setup
        .clone()
        .env("CREDENTIALS_DIRECTORY", setup.dir())
        .start();
    let channel = connect(&daemon.address).unwrap();
    for (token, session, admin) in [
        ("Bearer builder", Code::Ok, Code::PermissionDenied),
        ("Bearer operator", Code::PermissionDenied, Code::Ok),
    ] {
        assert_verdicts(&channel, &[SESSION], Some(token), session);
        assert_verdicts(&channel, &admin_calls(), Some(token), admin);
        assert_verdicts(&channel, &REFLECTION, Some(token), Code::Ok);
    }
    assert_verdicts(&channel, &guarded_calls(), None, Code::Unauthenticated);
}

#[test]
fn an_admin_socket_takes_the_admin_calls_and_no_sessions() {
    let setup = Setup::new();
    let socket = format!("unix:{}", setup.dir().join("admin").display());
    let daemon = setup.args(["--admin-listen", &socket]).start();
    for (address, session, admin) in [
        (&daemon.address, Code::Ok, Code::PermissionDenied),
        (&socket, Code::PermissionDenied, Code::Ok),
    ] {
        let channel = connect(address).unwrap();
        assert_verdicts(&channel, &[SESSION], None, session);
        assert_verdicts(&channel, &admin_calls(), None, admin);
    }
}
