//! TLS and mutual TLS.

use rcgen::{BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

use super::*;

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new(name: &str) -> Self {
        let mut parameters = CertificateParams::default();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(parameters, KeyPair::generate().unwrap()).unwrap())
    }

    /// A certificate for 127.0.0.1 and its key, as one PEM text.
    fn issue_until(&self, year: i32) -> String {
        self.issue_for(&["127.0.0.1"], year)
    }

    fn issue_for(&self, names: &[&str], year: i32) -> String {
        let names = Vec::from_iter(names.iter().map(ToString::to_string));
        let key = KeyPair::generate().unwrap();
        let mut parameters = CertificateParams::new(names).unwrap();
        parameters.not_after = rcgen::date_time_ymd(year, 1, 1);
        parameters.signed_by(&key, &self.0).unwrap().pem() + &key.serialize_pem()
    }

    fn issue(&self) -> String {
        self.issue_until(4000)
    }

    /// A channel that trusts this authority alone.
    fn dial(&self, daemon: &Daemon, identity: Option<&str>) -> Channel {
        let mut tls = ClientTlsConfig::new().ca_certificate(Certificate::from_pem(self.0.pem()));
        if let Some(pem) = identity {
            tls = tls.identity(Identity::from_pem(pem, pem));
        }
        let endpoint = Endpoint::from_shared(format!("https://{}", daemon.address)).unwrap();
        let _runtime = RUNTIME.enter();
        endpoint.tls_config(tls).unwrap().connect_lazy()
    }
}

fn with_tls(authority: &Authority) -> Setup {
    let setup = Setup::new().args(["--listen=127.0.0.1:0"]);
    let file = install(setup.dir(), "server.pem", &authority.issue());
    setup
        .env("PROVISIONERD_TLS_CERT", &file)
        .env("PROVISIONERD_TLS_KEY", &file)
}

fn with_mutual_tls(authority: &Authority) -> Setup {
    let setup = with_tls(authority);
    let file = install(setup.dir(), "clients.pem", &authority.0.pem());
    setup.env("PROVISIONERD_TLS_CLIENT_CA", file)
}

#[test]
fn every_call_needs_a_current_certificate_from_the_authority() {
    let ours = Authority::new("ours");
    let daemon = with_mutual_tls(&ours).start();
    let calls = [guarded_calls(), HEALTH.map(String::from).into()].concat();
    assert_verdicts(
        &ours.dial(&daemon, Some(&ours.issue())),
        &calls,
        None,
        Code::Ok,
    );

    let (forged, expired) = (Authority::new("ours").issue(), ours.issue_until(2001));
    for identity in [None, Some(forged.as_str()), Some(&expired)] {
        assert_verdicts(
            &ours.dial(&daemon, identity),
            &calls,
            None,
            Code::Unavailable,
        );
    }
    let plain = RUNTIME.block_on(async {
        Endpoint::new(format!("http://{}", daemon.address))
            .unwrap()
            .connect_lazy()
    });
    assert_verdicts(&plain, &calls, None, Code::Unavailable);
    daemon.wait_for_record("TLS handshake failed");
}

#[test]
fn a_removed_authority_loses_its_open_connections_too() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let daemon = with_mutual_tls(&old).start();
    let (calls, identity) = (guarded_calls(), old.issue());
    let open: Vec<_> = calls
        .iter()
        .map(|_| old.dial(&daemon, Some(&identity)))
        .collect();
    for (channel, path) in open.iter().zip(&calls) {
        assert_eq!(verdict(channel, path, None), Code::Ok, "{path}");
    }

    install(daemon.dir(), "clients.pem", &new.0.pem());
    daemon.wait_for_record("reloaded");
    for (channel, path) in open.iter().zip(&calls) {
        assert_eq!(
            verdict(channel, path, None),
            Code::Unauthenticated,
            "{path}"
        );
    }
    assert_verdicts(
        &old.dial(&daemon, Some(&identity)),
        &calls,
        None,
        Code::Unavailable,
    );
    assert_verdicts(
        &old.dial(&daemon, Some(&new.issue())),
        &calls,
        None,
        Code::Ok,
    );
}

#[test]
fn the_servers_certificate_rotates_and_a_broken_one_is_not_taken() {
    let (old, new) = (Authority::new("old"), Authority::new("new"));
    let (daemon, calls) = (with_tls(&old).start(), guarded_calls());

    install(daemon.dir(), "server.pem", &new.issue()[..300]);
    daemon.signal(Signal::HUP);
    daemon.wait_for_record("cannot reload; keeping the old one");
    let before = old.dial(&daemon, None);
    assert_verdicts(&before, &calls, None, Code::Ok);

    install(daemon.dir(), "server.pem", &new.issue());
    daemon.signal(Signal::HUP);
    daemon.wait_for_record("reloaded");
    assert_verdicts(&new.dial(&daemon, None), &calls, None, Code::Ok);
    assert_verdicts(&old.dial(&daemon, None), &calls, None, Code::Unavailable);
    assert_verdicts(&before, &calls, None, Code::Ok);
}

#[test]
fn the_command_line_builds_with_a_certificate_and_a_token_and_needs_both() {
    let ours = Authority::new("ours");
    let setup = with_mutual_tls(&ours);
    let token = install(setup.dir(), "token", "open-sesame\n");
    let daemon = setup.env("PROVISIONERD_TOKEN_FILE", token).start();
    install(daemon.dir(), "client.pem", &ours.issue());
    fs::create_dir(daemon.dir().join("template")).unwrap();
    install(
        daemon.dir(),
        "template/main.tf",
        r#"resource "terraform_data" "a" {}"#,
    );

    let apply = |flags: &str| {
        let mut command = provisionerd();
        command.args([
            "apply",
            "template",
            "--state=state",
            "--tls-ca=clients.pem",
            "--server",
            &daemon.address,
        ]);
        command
            .args(flags.split(' '))
            .current_dir(daemon.dir())
            .output()
            .unwrap()
            .status
            .code()
    };
    let (identity, token) = (
        "--tls-client-cert=client.pem --tls-client-key=client.pem",
        "--token-file=token",
    );
    assert_eq!((apply(identity), apply(token)), (Some(3), Some(3)));
    assert_eq!(apply(&format!("{identity} {token}")), Some(0));
    let state = fs::read(daemon.dir().join("state")).unwrap();
    assert_eq!(resources_in(&state), ["terraform_data.a"]);
}

#[test]
fn a_certificate_with_a_tenants_very_name_stands_in_for_its_token() {
    let ours = Authority::new("ours");
    let setup = with_mutual_tls(&ours);
    let names =
        "red.certificate_names = ['red.example']\nblue.certificate_names = ['blue.example']";
    let file = install(setup.dir(), "tenants", names);
    let daemon = setup.env("PROVISIONERD_TENANTS", file).start();
    for (names, token, expected) in [
        (&["other.example", "RED.example"][..], None, Code::Ok),
        (
            &["red.example"],
            Some("Bearer wrong"),
            Code::Unauthenticated,
        ),
        (&["other.example"], None, Code::Unauthenticated),
        (&["*.example"], None, Code::Unauthenticated),
        (
            &["red.example", "blue.example"],
            None,
            Code::Unauthenticated,
        ),
    ] {
        let channel = ours.dial(&daemon, Some(&ours.issue_for(names, 4000)));
        assert_verdicts(&channel, &guarded_calls(), token, expected);
    }
}
