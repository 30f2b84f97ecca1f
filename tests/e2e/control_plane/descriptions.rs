//! What a plan says of its changes, and that no sensitive value is among it.

use std::fs;

use serde_json::{Value, json};

use super::client::*;
use crate::support::*;

/// Every way for a value to be sensitive. All such values begin with `hush`.
const SECRETS: &str = r#"
    variable "declared" { sensitive = true }
    variable "sent" {}
    variable "directory" {}
    variable "defaulted" {
      sensitive = true
      default   = { inner = ["hush-default"] }
    }
    resource "terraform_data" "x" {
      input            = { open = "visible", a = var.declared, b = var.defaulted, c = var.sent }
      triggers_replace = [base64encode(var.declared)]
    }
    resource "terraform_data" "copy" { input = terraform_data.x.output }
    resource "local_sensitive_file" "f" {
      filename = "${var.directory}/written"
      content  = "hush-literal"
    }
    resource "local_sensitive_file" "none" {
      count    = 0
      filename = "none"
      content  = "hush-of-no-instance"
    }
    data "local_sensitive_file" "read" { filename = "${var.directory}/read" }
    data "local_sensitive_file" "unused" { filename = "${var.directory}/unused" }
    resource "terraform_data" "reader" { input = data.local_sensitive_file.read.content }
    resource "random_password" "p" {
      length  = 24
      special = false
      keepers = { on = var.declared }
    }
    module "m" {
      source = "./m"
      key    = "hush-argument"
    }
    output "password" {
      value     = random_password.p.result
      sensitive = true
    }
    output "constant" {
      value     = "hush-output"
      sensitive = true
    }"#;

const MODULE: &str = r#"
    variable "key" { sensitive = true }
    resource "terraform_data" "x" { input = "key=${var.key}" }"#;

fn described(request: PlanRequest) -> PlanRequest {
    PlanRequest {
        describe: true,
        ..request
    }
}

#[track_caller]
fn assert_hidden(plan: &PlanComplete, secret: &str) {
    assert_contains(&String::from_utf8_lossy(&plan.plan), secret);
    let lists = format!("{:?}", [&plan.changes, &plan.drift, &plan.output_changes]);
    let redacted = String::from_utf8_lossy(&plan.redacted_plan);
    for text in [&*plan.rendered, &redacted, &lists] {
        assert_contains(text, "visible");
        if let Some(at) = text.find(secret) {
            panic!(
                "{secret} shows after {}",
                &text[at.saturating_sub(400)..at + secret.len()]
            );
        }
    }
}

#[test]
fn no_sensitive_value_is_described() {
    let config = config(
        &archive(&[("main.tf", SECRETS), ("m/main.tf", MODULE)]),
        b"",
    );
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let with_secrets = |request, age: &str| {
            for name in ["read", "unused"] {
                fs::write(daemon.dir().join(name), format!("hush-{name}-{age}")).unwrap();
            }
            let mut request = in_directory(described(request), daemon.dir());
            request.variable_values.extend([
                variable("declared", &format!("hush-\"{age}\"\nhush-second-line")),
                VariableValue {
                    sensitive: true,
                    ..variable("sent", &format!("hush-sent-{age}"))
                },
            ]);
            request
        };
        let Built { plan, apply, .. } = daemon
            .session_with(&config)
            .build(with_secrets(start("w"), "old"));
        assert_hidden(&plan, "hush");
        let redacted: Value = serde_json::from_slice(&plan.redacted_plan).unwrap();
        assert_eq!(redacted["variables"]["declared"], json!({"value": null}));
        assert_contains(
            &redacted["configuration"].to_string(),
            r#""length":{"constant_value":24}"#,
        );

        fs::remove_file(daemon.dir().join("written")).unwrap();
        let mut session = daemon.session_with(&with_state(&config, &apply.state));
        for request in [start("w"), destroy("w")] {
            let plan = session.plan(with_secrets(request, "new"));
            for secret in [
                "hush",
                "aHVzaC",
                output(&apply, "password").trim_matches('"'),
            ] {
                assert_hidden(&plan, secret);
            }
        }
    }
}

#[test]
fn changes_drift_and_attributes_are_listed() {
    let template_with = |rest: &str| {
        let file = "variable \"directory\" {}\nresource \"local_file\" \"f\" {\n filename = \"${var.directory}/f\"\n content = \"\"\n}";
        template(&format!("{file}\n{rest}"))
    };
    let before = template_with(
        r#"resource "terraform_data" "updated" { input = { size = 1, same = true } }
           resource "terraform_data" "replaced" { triggers_replace = "small" }
           resource "terraform_data" "old" {}
           resource "terraform_data" "deleted" {}"#,
    );
    let after = template_with(
        r#"resource "terraform_data" "updated" { input = { size = 2, same = true } }
           resource "terraform_data" "replaced" { triggers_replace = "large" }
           resource "terraform_data" "new" {}
           moved {
             from = terraform_data.old
             to   = terraform_data.new
           }
           resource "terraform_data" "imported" {}
           import {
             to = terraform_data.imported
             id = "its-id"
           }
           output "o" { value = 1 }"#,
    );
    let lines = |changes: &[Change]| {
        let line = |it: &Change| {
            format!(
                "{} {} {}{}{}",
                it.action, it.address, it.previous_address, it.import_id, it.reason
            )
        };
        Vec::from_iter(changes.iter().map(|it| line(it).trim_end().to_owned()))
    };
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let request = in_directory(start("w"), daemon.dir());
        let Built { plan, apply, .. } = daemon.build(&before, b"", request.clone());
        assert!(
            plan.rendered.is_empty() && plan.redacted_plan.is_empty() && plan.saved_plan.is_empty()
        );
        fs::remove_file(daemon.dir().join("f")).unwrap();

        let plan = planned(&daemon, &config(&after, &apply.state), described(request));
        assert_eq!(
            lines(&plan.changes),
            [
                "create local_file.f",
                "delete terraform_data.deleted delete_because_no_resource_config",
                "import terraform_data.imported its-id",
                "move terraform_data.new terraform_data.old",
                "replace terraform_data.replaced replace_because_cannot_update",
                "update terraform_data.updated",
            ]
        );
        assert_eq!(lines(&plan.drift), ["delete local_file.f"]);
        assert_eq!(lines(&plan.output_changes), ["create output.o"]);
        assert_contains(&plan.rendered, r#"~ triggers_replace = "small" -> "large""#);
        let attributes = plan.changes[4..].iter().flat_map(|it| &it.attributes);
        let attributes = attributes.map(|it| {
            (
                &*it.path,
                &*it.after_json,
                it.unknown,
                it.forces_replacement,
            )
        });
        assert_eq!(
            Vec::from_iter(attributes),
            [
                ("id", "", true, false),
                ("triggers_replace", r#""large""#, false, true),
                ("input.size", "2", false, false),
                ("output", "", true, false),
            ]
        );
    }
}
