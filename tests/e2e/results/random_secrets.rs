//! Random sensitive values, in every form that a real engine gives them.

use std::{collections::BTreeMap, fs};

use proptest::{
    collection::vec,
    prelude::*,
    strategy::ValueTree,
    test_runner::{Config, RngSeed, TestRunner},
};
use serde_json::json;

use crate::support::*;

/// Stands between any two awkward stretches of a secret, so whatever shows of one has it. No
/// random name has it.
const MARK: &str = "Q~Z";

const AWKWARD: &[&str] = &[
    "${",
    "%{",
    "$${",
    "%%{",
    "$",
    "}",
    "\"",
    "'",
    "\\",
    "\\n",
    "\\u0041",
    "\\x",
    "<",
    "&",
    "`",
    " ",
    "\t",
    "\u{1}",
    "\u{1b}[31m",
    "\u{7f}",
    "\u{85}",
    "\u{a0}",
    "\u{200b}",
    "\u{2028}",
    "\u{feff}",
    "é",
    "e\u{301}",
    "日本",
    "😀",
    "\u{e0001}",
    "n",
    "u00e9",
    ",",
    ": ",
    "=",
    "[",
    "]",
];

/// The values are keys, commands, their output, and the subjects of diagnostics. The engine is not
/// told that they are sensitive, so it hides nothing itself.
const MAIN: &str = r#"
variable "directory" {}
variable "list" { type = list(string) }
variable "map" { type = map(string) }
variable "hcl" { type = map(list(string)) }

locals {
  all = toset(concat(local.strings, var.list, keys(var.map), values(var.map), flatten(values(var.hcl))))
}

resource "terraform_data" "each" {
  for_each = local.all
  provisioner "local-exec" {
    interpreter = ["sh", "-c", "printf 'printed %s\\n' \"$0\" \"$1\"; exit 1", jsonencode(each.key)]
    command     = each.key
  }
}

resource "terraform_data" "checked" {
  for_each = local.all
  input    = each.key
  lifecycle {
    postcondition {
      condition     = self.id == each.key
      error_message = "Refused ${each.key} and ${format("%q", each.key)}."
    }
  }
}

resource "terraform_data" "held" {
  for_each = toset([var.list[0]])
  provisioner "local-exec" {
    command = "touch ${var.directory}/g.reached; until [ -e ${var.directory}/g.open ]; do sleep 0.02; done"
  }
}
"#;

/// Its creation does not end, so no state has it.
const ENDLESS: &str = r#"
resource "time_sleep" "endless" {
  for_each        = toset(slice(var.list, 0, 5))
  create_duration = "1h"
}
"#;

fn secret() -> impl Strategy<Value = String> {
    let stretch = vec(prop::sample::select(AWKWARD), 1..3).prop_map(|all| all.concat());
    let line = (vec(stretch, 1..14), "[a-z0-9]{4}")
        .prop_map(|(stretches, unique)| format!("{unique}{MARK}{}{MARK}", stretches.join(MARK)));
    let lines = (
        vec(line, 1..3),
        prop::sample::select(&["\n", "\r\n", "\r"][..]),
    );
    lines.prop_map(|(lines, newline)| lines.join(newline))
}

/// The template and its request.
fn build_of(secrets: &[String], more: &str, daemon: &Daemon) -> (Vec<u8>, PlanRequest) {
    let [strings, list, pairs, in_hcl] = [0, 1, 2, 3].map(|n| &secrets[n * 10..][..10]);
    let map: BTreeMap<_, _> = pairs.chunks(2).map(|pair| (&pair[0], &pair[1])).collect();
    // With a bare key it is no JSON. JSON's spelling of these characters is also HCL's.
    let hcl = format!("{{ all = {} }}", json!(in_hcl));
    let mut values = vec![
        ("list".to_owned(), as_hcl(&json!(list).to_string())),
        ("map".to_owned(), as_hcl(&json!(map).to_string())),
        ("hcl".to_owned(), as_hcl(&hcl)),
    ];
    let (mut main, mut names) = ([MAIN, more].concat(), Vec::new());
    for (number, string) in strings.iter().enumerate() {
        main += &format!("variable \"s{number}\" {{ type = string }}\n");
        names.push(format!("var.s{number}"));
        values.push((format!("s{number}"), string.clone()));
    }
    main += &format!("locals {{ strings = [{}] }}\n", names.join(", "));
    let mut request = in_directory(start("w"), daemon.dir());
    let sensitive = values.into_iter().map(|(name, value)| VariableValue {
        name,
        value,
        sensitive: true,
    });
    request.variable_values.extend(sensitive);
    (template(&main), request)
}

fn as_hcl(json: &str) -> String {
    json.replace("${", "$${").replace("%{", "%%{")
}

/// A daemon, and a session whose apply is held at the gate.
fn held_apply(engine: Engine, seed: u64, more: &str) -> (Daemon, Session, PlanComplete) {
    let mut runner = TestRunner::new(Config {
        rng_seed: RngSeed::Fixed(seed),
        ..Config::default()
    });
    let secrets = vec(secret(), 40).new_tree(&mut runner).unwrap().current();
    let setup = Setup::new().engine(engine).args(["--log-level=trace"]);
    let logs = setup.dir().join("logs");
    let daemon = setup.env("PROVISIONERD_BUILD_LOG_DIR", logs).start();
    let (archive, request) = build_of(&secrets, more, &daemon);
    let mut session = daemon.configured(&archive, b"");
    let plan = session.begin_apply(request);
    wait_at_gate(daemon.dir(), "g");
    (daemon, session, plan)
}

/// `proof` shows that the place saw the build.
#[track_caller]
fn assert_masked(place: &str, text: &str, proof: &str) {
    assert_contains(text, proof);
    let around = |at: usize| {
        &text[text.floor_char_boundary(at.saturating_sub(300))..text.ceil_char_boundary(at + 200)]
    };
    assert_eq!(text.find(MARK).map(around), None, "a secret is in {place}");
}

#[test]
fn no_sensitive_value_reaches_a_log_an_error_or_a_listing() {
    for (engine, seed) in Engine::ALL.into_iter().zip(1..) {
        let (daemon, mut session, plan) = held_apply(engine, seed, "");
        session.wait_for_log("g.reached");
        let sessions = daemon.cli_json(&["sessions", "list"]);
        let id = sessions["sessions"][0]["id"].as_str().unwrap();
        let running = daemon.cli_json(&["sessions", "dump", id]).to_string();
        open_gate(daemon.dir(), "g");
        let applied = session.applied();
        daemon.wait_for_record("apply failed");

        assert!(resources_in(&applied.state).contains(&"terraform_data.each".to_owned()));
        let read = |file| String::from_utf8_lossy(&fs::read(file).unwrap()).into_owned();
        let logs = files_under(&daemon.dir().join("logs"));
        let timings = format!("{:?}", [plan.timings, applied.timings]);
        let (key, refusal) = ("terraform_data.each[", r#"Refused [masked] and "[masked]""#);
        for (place, text, proof) in [
            ("the output", session.text(), "printed [masked]"),
            ("the diagnostics", session.text(), refusal),
            ("the progress", format!("{:?}", session.logs), key),
            ("the timings", timings, key),
            ("the error", applied.error, "[masked]"),
            (
                "the log file",
                logs.into_iter().map(read).collect(),
                "printed [masked]",
            ),
            ("the daemon's log", daemon.log(), "[masked]"),
            ("the sessions", format!("{sessions}{running}"), "[masked]"),
        ] {
            assert_masked(&format!("{place} of {engine:?}"), &text, proof);
        }
    }
}

#[test]
fn no_sensitive_key_shows_among_the_resources_in_doubt() {
    let (daemon, mut session, _) = held_apply(Engine::Terraform, 0, ENDLESS);
    session.wait_for_log(r#"endless["[masked]"]: Creating"#);
    kill(daemon.process("terraform apply").pid, Signal::KILL);
    let applied = session.applied();
    daemon.wait_for_record("apply failed");
    for (place, text) in [
        ("the reply", format!("{:?}", applied.possibly_existing)),
        ("the error", applied.error),
        ("the log", session.text()),
        ("the records", json!(daemon.undelivered()).to_string()),
        ("the daemon's log", daemon.log()),
    ] {
        assert_masked(place, &text, "time_sleep.endless[");
    }
}
