//! Inputs of ten times a large build's size, sent to a daemon that may have 1 GiB.
//!
//! The engine is a script, as a real one would inherit the cap and is not what is under test.
//! `--nocapture` shows how long each took.

use std::{io::Write, time::Instant};

use flate2::{Compression, write::GzEncoder};
use serde_json::{Value, json};
use tonic::Code;

use crate::support::*;

const MIB: usize = 1 << 20;
const VARIABLE: &str = r#"variable "v" { type = string }"#;

/// Each arm acts only on a template that has a file of that name.
const ENGINE: &str = r#"
init) if [ -e modules ]; then
    mkdir -p .terraform/modules/m
    echo '{"Modules":[{"Key":"m","Source":"git::https://example.invalid/m","Dir":".terraform/modules/m"}]}' >.terraform/modules/modules.json
    head -c "$(cat modules)" /dev/zero >.terraform/modules/m/data
  fi ;;
plan) if [ -e lines ]; then yes "$(printf %0999d 0)" | head -c 100M; fi
  if [ -e line ]; then head -c 100M /dev/zero | tr '\0' x; fi
  if [ -e stuck ]; then exec sleep 600; fi ;;
show) if [ -e endless ]; then exec cat /dev/zero; fi
  if [ -e plan.json ] && [ "$3" = -json ]; then exec cat plan.json; fi
  printf '{"format_version":"1.2","padding":"'
  if [ -e json ]; then head -c 100M /dev/zero | tr '\0' x; fi
  echo '"}' ;;
apply) [ -s terraform.tfstate ] || save ;;
"#;

/// Runs `sender` beside a session that has planned, which must then apply.
fn beside_a_neighbour(input: &str, sender: impl FnOnce(&Daemon)) {
    let setup = Setup::new().fake(ENGINE).args(["--max-sessions=3"]);
    let logs = setup.dir().join("logs");
    let capped = setup.under(["sh", "-c", r#"ulimit -d 1048576 && exec "$@""#, "sh"]);
    let daemon = capped.env("PROVISIONERD_BUILD_LOG_DIR", logs).start();
    let mut neighbour = daemon.configured(b"", b"");
    assert_eq!(neighbour.plan(start("neighbour")).error, "");

    let began = Instant::now();
    sender(&daemon);
    let status = procfs::process::Process::new(daemon.pid())
        .unwrap()
        .status();
    let peak = status.unwrap().vmhwm.unwrap() >> 10;
    println!("{input}: {:.1?}, {peak} MiB", began.elapsed());

    neighbour.send(Request::Apply(ApplyRequest {
        metadata: start("neighbour").metadata,
        ..ApplyRequest::default()
    }));
    assert_eq!(neighbour.applied().error, "");
    neighbour.close().unwrap();
}

fn served(input: &str, archive: &[u8], request: PlanRequest) {
    beside_a_neighbour(input, |daemon| drop(daemon.build(archive, b"", request)));
}

fn refused(input: &str, archive: &[u8], request: PlanRequest, cause: &str) {
    beside_a_neighbour(input, |daemon| {
        assert_contains(&daemon.configured(archive, b"").plan(request).error, cause);
    });
}

/// Text in which no stretch repeats, as in a key.
fn noise(bytes: usize) -> String {
    let words = (0..bytes as u64 / 16).map(|n| n.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    words.map(|word| format!("{word:016x}")).collect()
}

fn with_variable(value: String, sensitive: bool) -> PlanRequest {
    let variable = VariableValue {
        name: "v".into(),
        value,
        sensitive,
    };
    PlanRequest {
        variable_values: vec![variable],
        ..start("w")
    }
}

#[test]
fn an_archive() {
    let archive = archive(&[("data", &"x".repeat(100 * MIB))]);
    served("an archive of 100 MiB", &archive, start("w"));
}

#[test]
fn a_configuration_file() {
    let block = |n| format!("resource \"terraform_data\" \"r{n}\" {{\n  input = [1, 2, 3]\n}}\n");
    let main: String = (0..20_000).map(block).collect();
    served("20,000 resources in a file", &template(&main), start("w"));

    let mut packed = GzEncoder::new(Vec::new(), Compression::fast());
    packed
        .write_all(&template(&"#\n".repeat(100 * MIB)))
        .unwrap();
    let packed = packed.finish().unwrap();
    refused("a file of 200 MiB", &packed, start("w"), "main.tf");
}

#[test]
fn a_state() {
    let instance = |n| json!({"index_key": n, "attributes": {"id": n, "input": "x".repeat(1000)}});
    let instances: Vec<_> = (0..50_000).map(instance).collect();
    let resource = json!({"mode": "managed", "type": "t", "name": "n", "instances": instances});
    let state = json!({"version": 4, "serial": 1, "lineage": "l", "resources": [resource]});
    let state = state.to_string();
    beside_a_neighbour("a state of 50 MiB", |daemon| {
        let built = daemon.build(b"", state.as_bytes(), start("w"));
        assert!(built.apply.state == state);
    });
}

#[test]
fn an_output() {
    let value = format!("[{}]", vec![r#"{"a":{"b":1}}"#; 1_000_000].join(","));
    let outputs = format!(r#"{{"o":{{"type":"dynamic","value":{value}}}}}"#);
    let state = format!(r#"{{"version":4,"serial":1,"lineage":"l","outputs":{outputs}}}"#);
    let change = format!(r#"{{"o":{{"actions":["create"],"after":{value}}}}}"#);
    let plan = format!(r#"{{"format_version":"1.2","output_changes":{change}}}"#);
    let archive = archive(&[("plan.json", &plan)]);
    beside_a_neighbour("an output of a million objects", |daemon| {
        let mut session = daemon.configured(&archive, state.as_bytes());
        let refused = session.plan(PlanRequest {
            describe: true,
            ..start("w")
        });
        assert_contains(&refused.error, "more than 1000000 values");
        assert_eq!(refused.error_kind(), ErrorKind::Limit);
        assert!(session.build(start("w")).apply.outputs[0].value_json == value);
    });
}

#[test]
fn a_variable() {
    let (archive, text) = (template(VARIABLE), noise(20 * MIB));
    let lines = text[..2 * MIB].replace("a", "\n");
    for (input, value, sensitive) in [
        ("a variable of 20 MiB", text.clone(), false),
        ("a sensitive one", text, true),
        ("2 MiB of it in short lines", lines, true),
    ] {
        served(input, &archive, with_variable(value, sensitive));
    }
}

#[test]
fn a_variable_file() {
    let file = VariableFile {
        name: "v.tfvars".into(),
        content: Some(format!("v = \"{}\"\n", noise(10 * MIB)).into()),
    };
    let request = PlanRequest {
        variable_files: vec![file],
        ..start("w")
    };
    let archive = template(r#"variable "v" { sensitive = true }"#);
    served("a variable file of 10 MiB", &archive, request);
}

#[test]
fn a_parameter() {
    let parameter = RichParameterValue {
        name: "p".into(),
        value: "x".repeat(20 * MIB),
    };
    let request = PlanRequest {
        rich_parameter_values: vec![parameter],
        ..start("w")
    };
    refused("a parameter of 20 MiB", b"", request, "is too large");
}

#[test]
fn module_files() {
    let main = r#"module "m" { source = "git::https://example.invalid/m" }"#;
    let archive = archive(&[("main.tf", main), ("modules", "200M")]);
    served("a module of 200 MiB", &archive, start("w"));
}

#[test]
fn output() {
    for (input, file) in [
        ("100 MiB of log lines", "lines"),
        ("a line of 100 MiB", "line"),
        ("a plan of 100 MiB", "json"),
    ] {
        served(input, &archive(&[(file, "")]), start("w"));
    }
    let endless = archive(&[("endless", "")]);
    let cause = "more than the daemon can hold";
    refused("a plan without end", &endless, start("w"), cause);
}

#[test]
fn a_described_plan() {
    let members =
        |value: Value| Value::from_iter((0..15).map(|n| (format!("name_{n}"), value.clone())));
    let (values, marks) = (members(json!({"size": 1})), members(json!({"size": false})));
    let resources = (0..20_000).map(|n| {
        let change = json!({"actions": ["create"], "after": values, "after_sensitive": marks});
        json!({"address": format!("t.n[{n}]"), "mode": "managed", "type": "t", "name": "n", "change": change}).to_string()
    });
    let resources = Vec::from_iter(resources).join(",");
    let plan = format!(r#"{{"format_version":"1.2","resource_changes":[{resources}]}}"#);
    let request = PlanRequest {
        describe: true,
        ..start("w")
    };
    let archive = archive(&[("plan.json", &plan)]);
    beside_a_neighbour("a described plan of 20,000 resources", |daemon| {
        let plan = daemon.configured(&archive, b"").plan(request);
        assert_eq!((&*plan.error, plan.changes.len()), ("", 20_000));
    });
}

#[test]
fn requests_ahead() {
    let request = with_variable("x".repeat(20 * MIB), false);
    beside_a_neighbour("60 requests of 20 MiB", |daemon| {
        let archive = archive(&[("main.tf", VARIABLE), ("stuck", "")]);
        let mut session = daemon.configured(&archive, b"");
        for _ in 0..60 {
            session.send(Request::Plan(request.clone()));
        }
        let refusal = (0..2).find_map(|_| session.reply().err());
        assert_eq!(refusal.unwrap().code(), Code::ResourceExhausted);
    });
}
