//! What the daemon says when it dials, and what it does when it is refused.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{TcpListener, TcpStream},
    sync::mpsc,
    thread,
};

use serde_json::{Value, json};

use crate::harness::{Coderd, Daemon, Home, KEY, assert_contains, start};

const CONNECTED: &str = "successfully connected to coderd";

/// The upgrade that got a daemon with these flags in.
fn upgrade(coderd: &Coderd, flags: &[&str]) -> Value {
    let (home, before) = (Home::new(), coderd.events("connected").len());
    let daemon = Daemon::spawn(&mut home.dial(coderd, flags));
    daemon.logged(CONNECTED);
    coderd.nth("connected", before);
    coderd.upgrades().pop().unwrap()
}

fn path_for(organization: &str) -> String {
    format!("/api/v2/organizations/{organization}/provisionerdaemons/serve")
}

#[test]
fn a_key_brings_its_own_tags_and_stays_out_of_paths_and_logs() {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    let url = format!("{}/ignored/prefix?x=1", coderd.url());
    let daemon = home.connect(&coderd, &["--url", &url, "--log-level", "trace"]);
    coderd.nth("acquiring", 0);
    let upgrade = &coderd.upgrades()[0];
    assert_eq!(upgrade["path"], path_for("default"));
    assert_eq!(
        upgrade["query"],
        json!({"provisioner": ["terraform"], "name": ["tested"], "version": ["1.18"]})
    );
    let version = concat!("v0.0.0+provisionerd.", env!("CARGO_PKG_VERSION"));
    assert_eq!(upgrade["headers"]["X-Coder-Build-Version"][0], version);
    assert_eq!(upgrade["headers"]["Origin"], Value::Null);

    assert_contains(&daemon.logged("using a provisioner key"), "north");
    daemon.logged(CONNECTED);
    assert!(!daemon.log().contains(KEY));
    for request in coderd.events("request") {
        assert!(!request["path"].to_string().contains(KEY));
        let is_public = request["path"] == "/api/v2/buildinfo";
        assert_eq!(request["headers"].to_string().contains(KEY), !is_public);
    }
}

#[test]
fn a_pre_shared_key_sends_tags_in_the_organizations_scope() {
    let tags = ["-t", "zone=a b&c=ü,scope=user", "--tag", "gpu=yes"];
    let secrets = ["--psk", "the-pre-shared-key", "--token", "unused"];
    let upgrade = upgrade(&Coderd::start(&[]), &[tags, secrets].concat());
    assert_eq!(
        upgrade["query"]["tag"],
        json!(["gpu=yes", "scope=organization", "zone=a b&c=ü"])
    );
}

#[test]
fn a_token_needs_an_organization_only_if_there_are_several() {
    let token = ["--token", "the-user-token"];
    let only = upgrade(&Coderd::start(&[]), &token);
    assert_eq!(only["path"], path_for("id-of-main"));

    let (coderd, home) = (Coderd::start(&["-organizations", "a,b"]), Home::new());
    let mut undecided = Daemon::spawn(&mut home.dial(&coderd, &token));
    assert_eq!(undecided.exit_code(), 3);
    assert_contains(&undecided.log(), "a, b\nhint: choose one with --org");
    let chosen = upgrade(&coderd, &[token, ["-O", "b"]].concat());
    assert_eq!(chosen["path"], path_for("b"));
}

#[test]
fn the_announced_version_is_one_that_the_server_takes() {
    for (advertised, accepted, announced) in [
        ("1.25", "25", &["1.18"][..]),
        ("1.12", "12", &["1.12"]),
        ("", "18", &["1.7"]),
        ("1.18", "9", &["1.18", "1.7"]),
    ] {
        let coderd = Coderd::start(&["-build-info", advertised, "-api-minor", accepted]);
        upgrade(&coderd, &["--key", KEY]);
        let upgrades = coderd.upgrades();
        let versions: Vec<_> =
            (upgrades.iter().map(|it| it["query"]["version"][0].clone())).collect();
        assert_eq!(versions, announced);
    }
}

#[test]
fn a_refusal_that_waiting_cannot_cure_ends_the_daemon_with_advice() {
    for (flags, status, advice) in [
        (&[][..], 400, "check --tag"),
        (&[], 403, "paid licence"),
        (&["-api-minor", "6"], 0, "upgrade Coder"),
    ] {
        let (coderd, home) = (Coderd::start(flags), Home::new());
        coderd.refuse(status);
        let mut daemon = home.connect(&coderd, &[]);
        assert_eq!(daemon.exit_code(), 3);
        assert_contains(&daemon.logged("hint:"), advice);
        let words = match status {
            0 => "Wrong version. (version: too new)",
            _ => "Refused on purpose.: The test said so.",
        };
        assert_contains(&daemon.logged("error:"), words);
    }
}

#[test]
fn other_refusals_are_waited_out() {
    for status in [200, 302, 401, 404, 429, 500, 502, 503] {
        let (coderd, home) = (Coderd::start(&[]), Home::new());
        coderd.refuse(status);
        let daemon = home.connect(&coderd, &[]);
        coderd.nth("refused", 1);
        coderd.refuse(0);
        daemon.logged(CONNECTED);
        let named = match status {
            302 => "redirects to /elsewhere".to_owned(),
            _ => status.to_string(),
        };
        assert_contains(&daemon.logged("cannot connect"), &named);
    }
}

#[test]
fn an_acquire_is_repeated_after_an_error_and_after_a_cut() {
    let (coderd, _home, _daemon) = start();
    coderd.nth("acquiring", 0);
    coderd.fault("Acquire", "error");
    coderd.cut();
    coderd.nth("acquiring", 1);
    assert_eq!(coderd.events("fault").len(), 1);
}

#[test]
fn extra_headers_go_with_every_request() {
    let coderd = Coderd::start(&[]);
    let command = r#"printf 'X-For=%s\r\n\nX-Token=a=b,c\n' "$CODER_URL""#;
    let headers = ["--header", "X-One=1,X-Two=2", "--header-command", command];
    upgrade(&coderd, &[&headers[..], &["--key", KEY]].concat());
    let requests = coderd.events("request");
    assert_eq!(requests.len(), 3);
    for request in requests {
        let sent =
            ["X-One", "X-Two", "X-For", "X-Token"].map(|it| request["headers"][it][0].clone());
        assert_eq!(sent, ["1", "2", &coderd.url(), "a=b,c"]);
    }
}

/// Writes `NAME.crt`, `NAME.key` and both together, and returns their paths.
fn certificate(home: &Home, name: &str) -> [String; 3] {
    let made = rcgen::generate_simple_self_signed([name.to_owned()]).unwrap();
    let (certificate, key) = (made.cert.pem(), made.signing_key.serialize_pem());
    [
        home.write(&format!("{name}.crt"), &certificate),
        home.write(&format!("{name}.key"), &key),
        home.write(&format!("{name}.pem"), certificate + &key),
    ]
}

#[test]
fn tls_checks_the_server_and_presents_a_certificate() {
    let home = Home::new();
    let [ca, _, served] = certificate(&home, "127.0.0.1");
    let [own, own_key, _] = certificate(&home, "daemon");
    let coderd = Coderd::start(&["-tls", &served, "-client-ca", &own]);
    let url = format!("https://127.0.0.1:{}", coderd.port);

    let distrustful = home.connect(&coderd, &["--url", &url]);
    assert_contains(
        &distrustful.logged("cannot connect"),
        "--client-tls-ca-file",
    );
    let trusting = ["--url", &url, "--client-tls-ca-file", &ca];
    home.connect(&coderd, &trusting).logged("cannot connect");
    assert!(coderd.events("request").is_empty());

    let identity = [
        "--client-tls-cert-file",
        &own,
        "--client-tls-key-file",
        &own_key,
    ];
    let _daemon = home.connect(&coderd, &[trusting, identity].concat());
    coderd.nth("acquiring", 0);
}

/// A proxy that sends everything to one local port. It gives its own port, and the heads it got.
fn proxy(target: u16) -> (u16, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, (report, heads)) = (listener.local_addr().unwrap().port(), mpsc::channel());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let (mut reader, mut head) = (BufReader::new(client.try_clone()?), String::new());
            while !head.ends_with("\r\n\r\n") && reader.read_line(&mut head)? > 0 {}
            let mut server = TcpStream::connect(("127.0.0.1", target))?;
            if head.starts_with("CONNECT") {
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n")?;
            } else {
                server.write_all(head.as_bytes())?;
            }
            let _ = report.send(head);
            let mut replies = server.try_clone()?;
            thread::spawn(move || io::copy(&mut reader, &mut server));
            thread::spawn(move || io::copy(&mut replies, &mut client));
        }
        io::Result::Ok(())
    });
    (port, heads)
}

#[test]
fn the_proxy_variables_are_obeyed() {
    let home = Home::new();
    let [ca, _, served] = certificate(&home, "coder.localhost");
    for (scheme, variable, flags, request) in [
        ("https", "HTTPS_PROXY", &["-tls", &served][..], "CONNECT "),
        ("http", "HTTP_PROXY", &[], "GET http://"),
    ] {
        let coderd = Coderd::start(flags);
        let (port, heads) = proxy(coderd.port);
        let host = format!("coder.localhost:{}", coderd.port);
        let url = format!("{scheme}://{host}");
        let mut command = home.dial(&coderd, &["--key", KEY, "--url", &url]);
        command.env(variable, format!("http://user:pass@127.0.0.1:{port}"));
        let _daemon = Daemon::spawn(command.env("SSL_CERT_FILE", &ca));
        coderd.nth("acquiring", 0);
        let head = heads.try_iter().last().unwrap();
        assert_contains(&head, &format!("{request}{host}"));
        assert_contains(&head, "Basic dXNlcjpwYXNz");
    }
}
