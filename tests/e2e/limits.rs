//! Stated limits that no topic's tests try, each at its edge.

use std::fs;

use provisionerd::internals::{coder_provider::resources::replacement_logs, terraform::plan::Plan};
use serde_json::json;
use tonic::Code;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::support::*;

#[test]
fn a_health_request_may_have_4_kib() {
    let daemon = Setup::new().fake("").start();
    let mut client = HealthClient::new(connect(&daemon.address).unwrap());
    let mut refusal = |bytes: usize| {
        // A tag and a length come before the name.
        let service = "x".repeat(bytes - 3);
        let reply = RUNTIME.block_on(client.check(HealthCheckRequest { service }));
        reply.unwrap_err().code()
    };
    assert_eq!(refusal(4096), Code::NotFound);
    assert_eq!(refusal(4097), Code::OutOfRange);
}

#[test]
fn a_replaced_value_is_shown_up_to_16_kib() {
    let shown = |bytes: usize| {
        let change = json!({
            "actions": ["delete", "create"],
            "replace_paths": [["v"]],
            "after": {"v": "x".repeat(bytes - 2)},
        });
        let plan = json!({"resource_changes": [{"address": "a.b", "type": "a", "change": change}]});
        let logs = replacement_logs(&Plan::parse(plan.to_string().as_bytes()).unwrap());
        logs.into_iter().map(|log| log.output).collect::<String>()
    };
    assert_contains(&shown(16_384), &"x".repeat(16_382));
    assert_contains(&shown(16_385), "(a value of 16385 bytes)");
}

#[test]
fn a_build_log_over_its_limit_keeps_its_end() {
    let setup = Setup::new();
    let logs = setup.dir().join("logs");
    let flood = r#"apply) yes "$(printf %0999d 0)" | head -n 1100; echo the-end; save ;;"#;
    let daemon = setup
        .fake(flood)
        .env("PROVISIONERD_BUILD_LOG_DIR", &logs)
        .args(["--build-log-max-size=1MiB"])
        .start();
    daemon.build(b"", b"", start(""));

    let files = files_under(&logs);
    let kept = Vec::from_iter(files.iter().map(|file| fs::read_to_string(file).unwrap())).concat();
    assert_eq!(files.len(), 2);
    assert!((400_000..=1 << 20).contains(&kept.len()), "{}", kept.len());
    assert!(kept.contains("the-end"));
}
