//! What a peer without credentials can take up.

use std::{io::Read, net::TcpStream};

use super::*;

const TOKEN: [(&str, &str); 1] = [("authorization", "Bearer open-sesame")];

fn guarded() -> Daemon {
    let setup = Setup::new().args(["--listen=127.0.0.1:0", "--max-sessions=1", "--max-queued=0"]);
    let file = install(setup.dir(), "token", "open-sesame");
    setup.env("PROVISIONERD_TOKEN_FILE", file).start()
}

fn peak_memory(daemon: &Daemon) -> u64 {
    let status = procfs::process::Process::new(daemon.pid())
        .unwrap()
        .status();
    status.unwrap().vmhwm.unwrap() << 10
}

#[test]
fn a_large_message_is_refused_unread_and_takes_no_slot() {
    let daemon = guarded();
    let (channel, before) = (connect(&daemon.address).unwrap(), peak_memory(&daemon));
    for (path, expected) in [
        (SESSION, Code::Unauthenticated),
        (REFLECTION[0], Code::Unauthenticated),
        (HEALTH[0], Code::OutOfRange),
    ] {
        let refusal = call(&channel, path, None, vec![1_u8; 64 << 20]).unwrap_err();
        assert_eq!(refusal.code(), expected, "{path}: {refusal}");
    }
    assert!(peak_memory(&daemon) < before + (16 << 20));
    Session::open_with(&daemon.address, usize::MAX, &TOKEN).unwrap();
}

#[test]
fn with_the_token_an_admin_call_may_carry_a_whole_template() {
    let daemon = guarded();
    let request = admin::UnlockRequest {
        template_source_archive: vec![1; 5 << 20].into(),
        lock_id: "id".into(),
        ..Default::default()
    };
    let (channel, path) = (
        connect(&daemon.address).unwrap(),
        "/provisionerd.admin.v1.Admin/Unlock",
    );
    let refusal = call(&channel, path, Some(TOKEN[0].1), request).unwrap_err();
    assert_contains(refusal.message(), "archive");
}

#[test]
fn health_watches_are_limited_per_connection() {
    let daemon = guarded();
    let channel = connect(&daemon.address).unwrap();
    let watch = || call(&channel, HEALTH[1], None, ());
    let watches: Vec<_> = (0..32).map(|_| watch().unwrap()).collect();
    assert_eq!(watch().unwrap_err().code(), Code::ResourceExhausted);
    drop(watches);
    wait_until("a watch to be let in again", || watch().is_ok());
}

#[test]
fn silent_connections_give_way_to_a_client_and_do_not_displace_one() {
    let daemon = guarded();
    let mut session = Session::open_with(&daemon.address, usize::MAX, &TOKEN).unwrap();
    let mut silent: Vec<_> = (0..260)
        .map(|_| TcpStream::connect(&daemon.address).unwrap())
        .collect();

    let newcomer = connect(&daemon.address).unwrap();
    assert_verdicts(&newcomer, &admin_calls(), Some(TOKEN[0].1), Code::Ok);
    silent[0].set_read_timeout(Some(PATIENCE)).unwrap();
    silent[0].read_to_end(&mut Vec::new()).unwrap();

    session.send(Request::Config(config(
        &template(r#"variable "a" {}"#),
        b"",
    )));
    assert_eq!(session.parse().template_variables.len(), 1);
}
