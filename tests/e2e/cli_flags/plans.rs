//! What `plan` shows and saves, and what `apply --plan` and `output` make of it.

use std::{fs, os::unix::fs::PermissionsExt};

use serde_json::{Value, json};

use crate::{desk::Desk, support::*};

const TWO: &str = "resource terraform_data a {}\nresource terraform_data b {}\n";

fn read(desk: &Desk, name: &str) -> String {
    fs::read_to_string(desk.at(name)).unwrap()
}

fn actions(changes: &Value) -> Vec<String> {
    let text = |it: &Value, name: &str| it[name].as_str().unwrap().to_owned();
    let line = |it: &Value| text(it, "action") + " " + &text(it, "address");
    changes.as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_saved_plan_is_applied_as_it_was_shown_and_only_once() {
    let main = r#"
        variable name {}
        variable token { ephemeral = true }
        resource terraform_data a {
          input = "${var.name} at ${plantimestamp()}"
          provisioner local-exec { command = "test ${var.token} = fresh" }
        }
        output o { value = terraform_data.a.input }"#;
    let desk = Desk::with(&[("main.tf", main)]);
    let plan = "p plan . --var token=old --var name";
    let shown = desk.json(&format!(
        "{plan}=one --out one --redacted-plan ../review.json"
    ));
    desk.exits(0, &format!("{plan}=two --out two"));
    let mode = desk.at("one").metadata().unwrap().permissions().mode();
    assert_eq!(mode & 0o777, 0o600);
    let review: Value = serde_json::from_str(&read(&desk, "../review.json")).unwrap();
    assert_eq!(review["resource_changes"][0]["address"], "terraform_data.a");

    // Another daemon, which is inside the client.
    let apply = "PROVISIONERD_SERVER= p apply . --engine $T --data-dir ../other --var token=fresh";
    let said = desk.exits(0, &format!("{apply} --plan one")).0;
    assert_contains(&said, "Done: the saved plan is applied.");
    let value = desk.exits(0, "\"$T\" output -raw o").0;
    assert!(value.starts_with("one at 2"), "{value}");
    assert_contains(shown["diff"].as_str().unwrap(), &value);

    let before = read(&desk, "terraform.tfstate");
    let stale = desk.exits(1, &format!("{apply} --plan two --json")).0;
    let stale: Value = serde_json::from_str(&stale).unwrap();
    assert_eq!(stale["error_kind"], "stale");
    assert_contains(stale["error"].as_str().unwrap(), "the state is not the one");
    assert_eq!(read(&desk, "terraform.tfstate"), before);
}

#[test]
fn a_saved_plan_can_destroy_and_belongs_to_its_template() {
    let desk = Desk::with(&[("t/main.tf", TWO), ("other/main.tf", "")]);
    desk.exits(0, "p apply t; p plan t -destroy -out=gone");
    let said = desk.exits(1, "p apply other --plan gone").1;
    assert_contains(&said, "the template's files are not");
    assert_eq!(desk.saved().len(), 2);
    desk.exits(0, "p apply t --plan gone");
    assert!(desk.saved().is_empty());
}

#[test]
fn a_refused_saved_plan_is_not_taken_for_a_lost_result() {
    let desk = Desk::with(&[("t/main.tf", TWO)]);
    desk.exits(0, "p plan t --out saved; head -c 200 saved >cut");
    let said = desk.exits(2, "p apply t --plan saved --env TMPDIR=x").1;
    assert_contains(&said, "TMPDIR");
    assert_contains(&desk.exits(1, "p apply t --plan cut").1, "damaged");
    assert!(!desk.at("terraform.tfstate").exists());
}

#[test]
fn the_plan_options_reach_the_engine() {
    let file = "resource local_file f {\n filename = \"DIR/made\"\n content = \"x\"\n}";
    let desk = Desk::with(&[("t/main.tf", TWO)]);
    desk.write(
        "t/file.tf",
        &file.replace("DIR", desk.at("").to_str().unwrap()),
    );
    desk.exits(
        0,
        "p apply t -parallelism=1 -target terraform_data.a --target local_file.f",
    );
    assert_eq!(desk.saved(), ["local_file.f", "terraform_data.a"]);

    fs::remove_file(desk.at("made")).unwrap();
    let plan = desk.json("p plan t --speculative --no-refresh --replace terraform_data.a");
    assert_eq!(
        actions(&plan["changes"]),
        ["replace terraform_data.a", "create terraform_data.b"]
    );
    assert_eq!(
        (&plan["has_changes"], &plan["drift"]),
        (&json!(true), &json!([]))
    );

    let (shown, said) = desk.exits(5, "p plan t --refresh-only --detailed-exitcode");
    assert_contains(&shown, "Changed outside\n  - local_file.f delete");
    assert!(!said.contains("error:"), "{said}");
    let refreshed = desk.json("p apply t --refresh-only");
    assert_eq!(actions(&refreshed["drift"]), ["delete local_file.f"]);
    assert_eq!(desk.saved(), ["terraform_data.a"]);
    desk.exits(0, "p plan t --target terraform_data.a --detailed-exitcode");
}

#[test]
fn the_diff_is_coloured_by_the_client_alone() {
    let main = r#"
        resource terraform_data a { input = "one\n\u001b[2J\u009b2J two\n" }
        resource local_file f {
          filename = "f"
          content  = sensitive("canary")
        }"#;
    let desk = Desk::with(&[("t/main.tf", main)]);
    let coloured = desk.exits(0, "CLICOLOR_FORCE=1 p plan t").0;
    assert_contains(&coloured, "\x1b[32m  + resource \"terraform_data\" \"a\" {");
    assert!(!coloured.contains("\x1b[2J") && !coloured.contains('\u{9b}'));
    assert!(!coloured.contains("canary"));
    let plain = desk.exits(0, "p plan t").0;
    assert_contains(&plain, "  # terraform_data.a will be created\n");
    assert!(!plain.contains('\x1b'));
}

#[test]
fn a_failure_has_a_kind_and_a_place() {
    let desk = Desk::with(&[("t/main.tf", "\noutput o { value = var.absent }")]);
    let failed = desk
        .exits(1, "p plan t --json --detailed-exitcode --out saved")
        .0;
    let failed: Value = serde_json::from_str(&failed).unwrap();
    let at = |name: &str| failed["diagnostics"][0][name].clone();
    assert_eq!((at("file"), at("line")), (json!("main.tf"), json!(2)));
    assert_eq!(failed["error_kind"], "template");
    assert!(failed["has_changes"].is_null() && !desk.at("saved").exists());
}

#[test]
fn outputs_are_those_of_the_plain_engine() {
    let main = r#"
        output text { value = "a \"b\"\n" }
        output big { value = 123456789012345678901234567890 }
        output list { value = [1, { k = "v" }] }
        output secret {
          value     = "canary"
          sensitive = true
        }"#;
    let desk = Desk::with(&[("main.tf", main)]);
    desk.exits(0, "terraform apply -auto-approve");
    let printed = |script: &str| desk.exits(0, script).0;
    for args in ["-raw text", "-raw big", "-raw secret"] {
        assert_eq!(
            printed(&format!("p output -{args}")),
            printed(&format!("\"$T\" output {args}"))
        );
    }
    assert_eq!(
        printed("p output list"),
        printed("\"$T\" output -json list")
    );
    let all = "big = 123456789012345678901234567890\nlist = [1,{\"k\":\"v\"}]\n\
               secret = (sensitive)\ntext = \"a \\\"b\\\"\\n\"\n";
    assert_eq!(printed("p output"), all);
    assert!(!printed("p output --json").contains("canary"));
    let secret = json!({"secret": {"value": "canary", "type": "string", "sensitive": true}});
    assert_eq!(desk.json("p output secret")["outputs"], secret);
    assert_contains(&desk.exits(1, "p output --raw list").1, "not a string");
    assert_contains(&desk.exits(1, "p output txet").1, "big, list, secret, text");

    // The engine is asked for what is stored, and not for what the template would now give.
    desk.write(
        "main.tf",
        "output text { value = 1 }\noutput new { value = 2 }",
    );
    assert_eq!(printed("p output --template ."), all);
}

#[test]
fn wrong_flags_are_refused_before_anything_starts() {
    let desk = Desk::with(&[
        ("t/main.tf", TWO),
        ("empty", ""),
        ("bad.env", "A=1\ncanary canary"),
        ("bad.hcl", "\npassword = canary"),
    ]);
    for (args, expected) in [
        ("plan t --speculative --out f", "--speculative and --out"),
        (
            "plan t --refresh-only --no-refresh",
            "--refresh-only and --no-refresh",
        ),
        (
            "apply t --refresh-only --replace a.b",
            "--refresh-only and --replace",
        ),
        ("destroy t --replace a.b", "destroying and --replace"),
        (
            "plan t --transition destroy --refresh-only",
            "destroying and --refresh-only",
        ),
        ("apply t --plan empty --target a.b", "--plan and --target"),
        (
            "apply t --plan empty --var-file empty",
            "--plan and --var-file",
        ),
        ("apply t --plan empty --param a=b", "--plan and --param"),
        ("apply t --plan empty", "is not a saved plan"),
        ("plan t --parallelism 0", "--parallelism"),
        ("plan t --out terraform.tfstate", "it is the state file"),
        ("plan t --out f --redacted-plan f", "name one file"),
        ("plan t --out f --redacted-plan t/f", "make the plan stale"),
        ("plan t --out t", "not a regular file"),
        ("plan t --out absent/f", "does not exist"),
        ("plan t --root ../t", "leads out of the template"),
        ("plan t --root absent", "no folder `absent`"),
        ("apply t --terraform-workspace ../x", "use letters"),
        ("plan t --env UNSET", "UNSET: it is not set"),
        ("plan t --env =canary", "NAME=VALUE"),
        ("plan t --env-file bad.env", "bad.env:2"),
        ("plan t --env-as-file A=absent", "absent"),
        ("plan t --backend-config bad.hcl", "bad.hcl:2"),
        ("output", "does not exist"),
        ("output --state empty", "--template"),
        ("output --raw", "needs the name"),
        ("output o --raw --json", "--raw and --json"),
    ] {
        let said = desk.exits(2, &format!("p {args} --server unix:nobody")).1;
        assert_contains(&said, expected);
        assert!(!said.contains("canary"), "{said}");
    }
    assert_contains(
        &desk.exits(2, "p plan t --env TF_DATA_DIR=x").1,
        "TF_DATA_DIR",
    );
}
