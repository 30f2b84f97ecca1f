//! A sensitive variable is masked however its value arrives, and after it has changed.

use super::*;

#[test]
fn values_from_files_and_the_environment_are_masked() {
    let mut main = String::new();
    for name in ["sent", "own", "auto", "inherited"] {
        main += &format!("variable \"{name}\" {{\n type = any\n sensitive = true\n}}\n");
    }
    let all = "[var.sent.a[0], var.own, var.auto, var.inherited[0]]";
    main += &executing(
        "terraform_data",
        "a",
        "echo ${nonsensitive(join(\",\", local.all))}",
        "",
    )
    .replace("\\\"", "\"");
    main += &format!("locals {{ all = {all} }}");
    let archive = archive(&[
        ("main.tf", &main),
        ("terraform.tfvars", "own = \"canary-\\u0032\""),
        ("x.auto.tfvars.json", r#"{"auto": "canary3"}"#),
    ]);
    let daemon = Setup::new()
        .env("TF_VAR_inherited", r#"["canary4"]"#)
        .start();
    let request = PlanRequest {
        variable_files: vec![file("v", "sent = { a = [\"canary1\"] }")],
        ..start("")
    };
    let log = daemon.build(&archive, b"", request).text();
    assert_contains(&log, "[masked],[masked],[masked],[masked]");
    assert!(
        !log.contains("canary") && !daemon.log().contains("canary"),
        "{log}"
    );
}

#[test]
fn a_replacement_does_not_show_the_old_value_of_a_rotated_secret() {
    let archive = template(
        r#"variable "key" { sensitive = true }
        resource "terraform_data" "direct" { triggers_replace = ["kept", nonsensitive(var.key)] }
        resource "terraform_data" "source" { input = nonsensitive(var.key) }
        resource "terraform_data" "later" { triggers_replace = terraform_data.source.output }"#,
    );
    let daemon = Daemon::start();
    let first = daemon.build(&archive, b"", with_values(&[("key", "old-canary")]));
    let second = daemon.build(
        &archive,
        &first.apply.state,
        with_values(&[("key", "new-canary")]),
    );
    let log = second.text();
    assert_contains(&log, r#"["kept","[masked]"] -> ["kept","[masked]"]"#);
    assert_contains(&log, r#""[masked]" -> (known after apply)"#);
    assert!(!log.contains("canary"), "{log}");
}
