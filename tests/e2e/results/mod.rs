//! What a build reports about a template, and what it keeps to itself.

mod messages;
mod modules;
mod random_secrets;
mod replacements;
mod secrets;

use crate::support::*;

#[test]
fn raw_state_and_show_spell_addresses_alike() {
    let archive = archive(&[
        (
            "inner/main.tf",
            r#"resource "terraform_data" "x" { count = 11 }"#,
        ),
        (
            "main.tf",
            r#"module "m" {
                 source   = "./inner"
                 for_each = toset(["a.b[\"c\"]\\", "$${x} %%{y}", "\t\n\u0001\u00a0\u200b", "e\u0301 日本 😀"])
               }"#,
        ),
    ]);
    for engine in Engine::ALL {
        let daemon = Setup::new().engine(engine).start();
        let Built { plan, apply, .. } = daemon.build(&archive, b"", start(""));
        assert_eq!(plan.resources.len(), 44);
        assert_eq!(plan.resources, apply.resources, "{engine:?}");
        assert_eq!(plan.resources[0].module_path, r#"module.m["$${x} %%{y}"]"#);
        assert!(plan.resources[1].address.ends_with("x[10]"));
    }
}

#[test]
fn a_state_that_breaks_coders_rules_is_still_returned() {
    let state = r#"{"version":4,"serial":1,"lineage":"x","resources":[
        {"mode":"managed","type":"coder_agent","name":"bad_name","instances":[{}]}]}"#;
    let setup = Setup::new().fake(&format!("apply) printf %s '{state}' >terraform.tfstate ;;"));
    let daemon = setup.start();
    let applied = daemon.applying(&template(""), b"", start("")).applied();
    assert_contains(&applied.error, "use hyphens instead of underscores");
    assert_eq!(applied.state, state);
}

#[test]
fn a_value_too_large_for_the_environment_is_refused_before_the_engine_starts() {
    let daemon = Setup::new()
        .fake(r#"init | plan) touch "$HERE/ran" ;;"#)
        .start();
    let mut session = daemon.configured(&template(""), b"");
    let mut plan_with = |size| {
        let parameter = RichParameterValue {
            name: "dotfiles".into(),
            value: "x".repeat(size),
        };
        let request = PlanRequest {
            rich_parameter_values: vec![parameter],
            ..start("")
        };
        session.plan(request).error
    };
    let error = plan_with(130_991);
    assert_contains(&error, r#"parameter "dotfiles" is too large"#);
    assert!(error.len() < 300, "it shows the value");
    assert!(!daemon.dir().join("ran").exists());
    assert_eq!(plan_with(130_990), "");
    assert!(daemon.dir().join("ran").exists());
}
