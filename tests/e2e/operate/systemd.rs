//! The service manager's protocols, with the test in its place. `scripts/check-systemd` has the real one.

use std::os::{
    fd::OwnedFd,
    linux::net::SocketAddrExt,
    unix::net::{SocketAddr, UnixDatagram, UnixListener},
};

use super::*;

#[test]
fn reports_readiness_load_reloads_and_the_stop_and_feeds_the_watchdog() {
    let setup = Setup::new();
    let path = setup.dir().join("notify");
    let manager = UnixDatagram::bind(&path).unwrap();
    manager.set_read_timeout(Some(PATIENCE)).unwrap();
    let hear = |part: &str| {
        wait_until(part, || {
            let mut message = [0; 256];
            let length = manager.recv(&mut message).unwrap();
            str::from_utf8(&message[..length]).unwrap().contains(part)
        });
    };
    let mut daemon = setup
        .env("NOTIFY_SOCKET", &path)
        .env("WATCHDOG_USEC", "3000000")
        .start();
    hear("READY=1");
    hear("WATCHDOG=1");
    daemon.signal(Signal::HUP);
    hear("RELOADING=1\nMONOTONIC_USEC=");
    hear("READY=1");

    let mut session = daemon.configured(&template(QUICK), b"");
    hear("STATUS=1 running, 0 queued");
    session.parse();
    daemon.signal(Signal::TERM);
    hear("STOPPING=1");
    hear("STATUS=draining: 1 running");
    hear("WATCHDOG=1");
    session.close().unwrap();
    assert!(daemon.wait().success());
}

#[test]
fn reports_to_an_abstract_socket() {
    let name = uuid::Uuid::new_v4().to_string();
    let manager = UnixDatagram::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap();
    manager.set_nonblocking(true).unwrap();
    let daemon = Setup::new()
        .env("NOTIFY_SOCKET", format!("@{name}"))
        .start();
    let mut message = [0; 256];
    wait_until("a message", || {
        assert!(daemon.records("cannot notify systemd").is_empty());
        manager.recv(&mut message).is_ok()
    });
    assert!(message.starts_with(b"READY=1\n"));
}

#[test]
fn serves_on_activated_sockets_by_their_names_and_hands_them_to_no_child() {
    let root = tempfile::tempdir().unwrap();
    let [main, admin] = ["main", "admin"].map(|name| root.path().join(name));
    let bind = |path: &Path| OwnedFd::from(UnixListener::bind(path).unwrap());
    let serve = serve(&root.path().join("data"));
    let activate =
        r#"LISTEN_PID=$$ exec "$0" serve --log-level=off 3<&0 4>&1 </dev/null >/dev/null"#;
    let mut shell = Command::new("sh");
    shell
        .args(["-c", activate])
        .arg(serve.get_program())
        .env_clear();
    shell.envs(
        serve
            .get_envs()
            .filter_map(|(name, value)| Some((name, value?))),
    );
    shell
        .env("LISTEN_FDS", "2")
        .env("LISTEN_FDNAMES", "provisionerd.socket:admin");
    let mut daemon = Spawned::new(shell.stdin(bind(&main)).stdout(bind(&admin)));

    let session = Session::open(&unix(&main)).unwrap();
    let count = r#"resource "terraform_data" "a" {
      provisioner "local-exec" { command = "echo sockets=$(ls -l /proc/self/fd/ | grep -c socket:)" }
    }"#;
    session.send(Request::Config(config(&template(count), b"")));
    assert_contains(&session.build(start("w")).text(), "sockets=0");
    assert_eq!(
        Session::open(&unix(&admin)).err().unwrap().code(),
        Code::PermissionDenied
    );
    assert!(daemon.stop().success());
    assert!(main.exists() && !root.path().join("data/provisionerd.sock").exists());
}
