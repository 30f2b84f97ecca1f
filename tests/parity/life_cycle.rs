//! A hosted provider lives as it does under the plain engine. The provider in `probe/` tells.

use std::{collections::BTreeMap, path::PathBuf};

use crate::{
    engine::{self, Product, Program},
    support::*,
};

const MAIN: &str = r#"
terraform {
  required_providers {
    probe = { source = "example.test/tests/probe" }
  }
}
variable "account" { default = "a" }
provider "probe" { account = var.account }
resource "probe_thing" "x" {}
"#;

/// What was done to each process, such as `started configured finished`, sorted.
type Lives = Vec<String>;

/// An engine and its daemon, with a probe of one kind.
struct Site {
    engine: Program,
    daemon: Daemon,
    kind: &'static str,
    events: PathBuf,
}

impl Site {
    fn all(kind: &'static str) -> impl Iterator<Item = Self> {
        engine::paths().into_iter().map(move |path| {
            let engine = Program::at(path);
            let setup = engine.daemon(Setup::new());
            let events = setup.dir().join("events");
            let daemon = setup
                .env("PROBE_KIND", kind)
                .env("PROBE_EVENTS", &events)
                .start();
            Self {
                engine,
                daemon,
                kind,
                events,
            }
        })
    }

    /// Returns the new state.
    fn build(&self, state: &[u8], request: PlanRequest) -> (Vec<u8>, Lives) {
        let built = self.daemon.build(&template(MAIN), state, request);
        assert!(!built.text().contains("Reaped"), "{}", built.text());
        self.daemon.assert_no_descendants();
        (built.apply.state.into(), self.take_lives())
    }

    fn destroy_by_hand(&self, state: &[u8]) -> Lives {
        let dir = tempfile::tempdir().unwrap();
        fs_err::write(dir.path().join("main.tf"), MAIN).unwrap();
        fs_err::write(dir.path().join("terraform.tfstate"), state).unwrap();
        for line in ["init", "plan -destroy -out=saved", "apply saved"] {
            let mut command = self.engine.command();
            command.args(line.split(' ')).current_dir(&dir);
            command
                .env("PROBE_KIND", self.kind)
                .env("PROBE_EVENTS", &self.events);
            let output = command.output().unwrap();
            assert!(output.status.success(), "{output:?}");
        }
        self.take_lives()
    }

    fn take_lives(&self) -> Lives {
        let text = fs_err::read_to_string(&self.events).unwrap();
        fs_err::remove_file(&self.events).unwrap();
        let mut by_pid = BTreeMap::<_, Vec<_>>::new();
        for (pid, event) in text.lines().filter_map(|line| line.split_once(' ')) {
            by_pid.entry(pid).or_default().push(event);
        }
        let mut lives: Lives = by_pid.values().map(|events| events.join(" ")).collect();
        lives.sort();
        lives
    }
}

fn configured(lives: &Lives) -> usize {
    lives.iter().filter(|it| it.contains("configured")).count()
}

#[test]
fn a_process_is_configured_once_and_finishes_its_work() {
    for site in Site::all("") {
        let (state, cold) = site.build(b"", start(""));
        assert!(cold.iter().all(|it| it.ends_with("finished")), "{cold:?}");

        // A destroy's plan walks twice. Warm, no process is started only to be asked for the schema.
        let expected = configured(&site.destroy_by_hand(&state));
        assert_eq!(expected, 3, "{}", site.engine);
        let (_, warm) = site.build(&state, destroy(""));
        assert_eq!(warm, ["started configured finished"; 3], "{}", site.engine);
    }
}

#[test]
fn a_provider_may_insist_on_tls() {
    for site in Site::all("tls") {
        for _cold_and_warm in 0..2 {
            let (state, lives) = site.build(b"", start(""));
            assert_eq!(resources_in(&state), ["probe_thing.x"]);
            assert_eq!(configured(&lives), 2, "{lives:?}");
        }
    }
}

#[test]
fn a_provider_that_needs_to_be_asked_for_its_schema_is_asked() {
    for site in Site::all("needs-schema") {
        site.build(b"", start(""));
        let (_, warm) = site.build(b"", start(""));
        let is_asked_first = |life: &&String| life.contains("schema configured");
        assert_eq!(warm.iter().filter(is_asked_first).count(), 2, "{warm:?}");
    }
}

#[test]
fn a_provider_that_does_not_exit_is_killed_in_silence() {
    for site in Site::all("lingers") {
        let (state, lives) = site.build(b"", start(""));
        assert_eq!(resources_in(&state), ["probe_thing.x"]);
        assert!(!lives.iter().any(|it| it.ends_with("finished")));
    }
}

#[test]
fn a_providers_log_reaches_the_client_from_its_start() {
    for site in Site::all("chatters") {
        let session = site.daemon.session();
        session.send(Request::Config(Config {
            provisioner_log_level: "debug".into(),
            ..config(&template(MAIN), b"")
        }));
        let text = session.build(start("")).text();
        assert_contains(&text, "0000999");
        assert_contains(&text, "the probe is configured, with TF_LOG_SDK=()");
        assert_eq!(configured(&site.take_lives()), 2);
    }
}

#[test]
fn a_panic_reaches_the_client() {
    for site in Site::all("") {
        let request = PlanRequest {
            variable_values: vec![variable("account", "panic")],
            ..start("")
        };
        let mut session = site.daemon.applying(&template(MAIN), b"", request);
        assert_contains(&session.applied().error, "Plugin did not respond");
        // By itself, too, OpenTofu shows a panic only in its own log.
        if site.engine.product == Product::Terraform {
            assert_contains(&session.text(), "panic: the probe was told to");
        }
    }
}

#[test]
fn one_template_cannot_give_another_its_schema() {
    for site in Site::all("") {
        for name in ["first", "second"] {
            let files = [("main.tf", MAIN), ("probe-attribute", name)];
            let built = site.daemon.build(&archive(&files), b"", start(""));
            let state: serde_json::Value = serde_json::from_slice(&built.apply.state).unwrap();
            assert_eq!(
                state["resources"][0]["instances"][0]["attributes"][name],
                "a"
            );
        }
    }
}
