//! Building from folders as people keep them, beside plain Terraform and beside one another.

use std::sync::{Arc, Mutex};

use serde_json::json;

use crate::{desk::Desk, support::*};

const THING: &str = "resource \"terraform_data\" \"NAME\" {}\n";

#[test]
fn the_state_of_plain_terraform_is_not_passed_over() {
    let backend = "terraform {\n backend \"local\" { path = \"kept/s.tfstate\" }\n}\n";
    let desk = Desk::with(&[
        ("plain/main.tf", THING),
        ("spaces/main.tf", THING),
        ("local/main.tf", &format!("{THING}{backend}")),
    ]);
    desk.exits(0, "terraform -chdir=spaces workspace new blue");
    for (dir, state) in [
        ("plain", "plain/terraform.tfstate"),
        (
            "spaces",
            "spaces/terraform.tfstate.d/blue/terraform.tfstate",
        ),
        ("local", "local/kept/s.tfstate"),
    ] {
        let plain = format!("cd {dir}; terraform init; terraform apply -auto-approve");
        desk.exits(0, &plain);
        for action in ["plan", "apply", "destroy"] {
            let said = desk.exits(2, &format!("p {action} {dir}")).1;
            assert_contains(&said, state);
            assert_contains(&said, "desk/terraform.tfstate");
        }
        let named = desk.json(&format!("p apply {dir} --state {state}"));
        assert_eq!(named["changes"], json!([]));
    }
    assert!(!desk.at("terraform.tfstate").exists());
    assert_eq!(desk.json("cd plain; p apply .")["changes"], json!([]));
}

#[test]
fn the_default_state_file_of_another_folder_is_not_used_in_silence() {
    let (net, app) = (THING.replace("NAME", "net"), THING.replace("NAME", "app"));
    let desk = Desk::with(&[("net/main.tf", &net), ("app/main.tf", &app)]);
    let warns = |script| desk.exits(0, script).1.contains("was last written for");
    assert!(!warns(
        "p apply net; p apply ./net/; p plan app --state terraform.tfstate"
    ));
    assert!(warns("p plan app"));

    let answer = |text| format!("echo {text} | script -qec '\"$P\" apply app' /dev/null");
    assert_contains(&desk.exits(2, &answer("''")).0, "last written for `net`");
    assert_eq!(desk.saved(), ["terraform_data.net"]);
    desk.exits(0, &answer("yes"));
    assert_eq!(desk.saved(), ["terraform_data.app"]);

    assert!(!warns("cp -r . ../moved; cd ../moved; p plan app"));
    assert!(warns("p apply net"));
    assert!(!warns("p destroy net; p apply app"));
    assert!(warns(
        "cd net; terraform apply -auto-approve; p plan ../app"
    ));
}

#[test]
fn a_state_file_that_the_template_reads_is_sent() {
    let state =
        r#"{"version":4,"serial":1,"lineage":"x","outputs":{"v":{"value":"vpc","type":"string"}}}"#;
    let desk = Desk::with(&[]);
    for path in ["net/base.tfstate", "net/terraform.tfstate", "base.tfstate"] {
        let main = format!(
            "data \"terraform_remote_state\" \"net\" {{\n backend = \"local\"\n \
             config = {{ path = \"{path}\" }}\n}}\n\
             output \"o\" {{ value = data.terraform_remote_state.net.outputs.v }}"
        );
        desk.write("t/main.tf", &main);
        desk.write(&format!("t/{path}"), state);
        assert_eq!(desk.json("p apply t")["outputs"]["o"]["value"], "vpc");
    }
}

#[test]
fn a_template_is_found_in_its_archive_or_the_error_says_where_it_lies() {
    let desk = Desk::with(&[("infra/dev/main.tf", "variable v {}"), ("infra/README", "")]);
    for pack in [
        "tar czf t infra/dev",
        "tar cf t -V 'a label' infra/dev",
        "tar czf t -V 'a label' infra/dev",
        "zip -qr -s 1m t.zip infra/dev; mv t.zip t",
    ] {
        let parsed = desk.json(&format!("{pack}; p parse t"));
        assert_eq!(parsed["variables"][0]["name"], "v", "{pack}");
    }
    for action in ["parse", "plan"] {
        let said = desk.exits(2, &format!("tar czf t infra; p {action} t")).1;
        assert_contains(&said, "\"infra/dev\"");
    }
}

#[test]
fn a_fresh_checkout_destroys_what_its_backend_records() {
    let state = Arc::new(Mutex::new(Vec::new()));
    let served = Arc::clone(&state);
    let port = web::serve(None, move |request| {
        let mut state = served.lock().unwrap();
        if request.method == "POST" {
            *state = request.body;
        }
        (if state.is_empty() { 404 } else { 200 }, state.clone())
    });
    let backend = format!("backend \"http\" {{ address = \"http://127.0.0.1:{port}/\" }}");
    let desk = Desk::with(&[("t/main.tf", &format!("{THING}terraform {{\n{backend}\n}}"))]);
    desk.exits(0, "p apply t; rm terraform.tfstate");
    assert_eq!(resources_in(&state.lock().unwrap()).len(), 1);
    let printed = desk.exits(0, "p destroy t").0;
    assert!(printed.ends_with("Done: 1 deleted.\n"), "{printed}");
    assert!(resources_in(&state.lock().unwrap()).is_empty());
}

#[test]
fn an_answer_that_the_template_does_not_ask_for_is_a_warning() {
    let main = r#"terraform {
          required_providers { coder = { source = "coder/coder" } }
        }
        data "coder_parameter" "a" {
          name    = "region"
          default = "us"
        }
        data "coder_external_auth" "a" { id = "github" }"#;
    let desk = Desk::with(&[("t/main.tf", main)]);
    let said = desk.exits(
        0,
        "p apply t --param regoin=eu --external-auth githbu=canary",
    );
    assert_contains(
        &said.1,
        "--param `regoin` has no effect; the template has region",
    );
    assert_contains(&said.1, "`githbu` has no effect; the template has github");
    assert!(!said.1.contains("canary"));
    let said = desk
        .exits(
            0,
            "p apply t --param region=eu --external-auth github=token",
        )
        .1;
    assert!(!said.contains("no effect"), "{said}");
}

#[test]
fn imports_moves_and_outputs_are_changes_and_nothing_else_is() {
    let main =
        |name, value| THING.replace("NAME", name) + &format!("output o {{ value = {value} }}\n");
    let moved = "moved {\n from = terraform_data.a\n to = terraform_data.b\n}";
    let import = "import {\n to = random_integer.i\n id = \"5,1,9\"\n}\n\
                  resource \"random_integer\" \"i\" {\n min = 1\n max = 9\n}";
    let desk = Desk::with(&[("t/main.tf", &main("a", 1))]);
    desk.exits(0, "p apply t");
    for (main, changes, conclusion) in [
        (main("a", 1), json!([]), "no changes"),
        (
            main("a", 2),
            json!([{"address": "output.o", "action": "update", "attributes": [{
                "path": "", "before": 1, "after": 2,
                "sensitive": false, "unknown": false, "forces_replacement": false,
            }]}]),
            "1 output to change",
        ),
        (
            main("b", 1) + moved,
            json!([{"address": "terraform_data.b", "action": "move", "previous_address": "terraform_data.a"}]),
            "1 to move",
        ),
        (
            main("a", 1) + import,
            json!([{"address": "random_integer.i", "action": "import", "import_id": "5,1,9"}]),
            "1 to import",
        ),
    ] {
        desk.write("t/main.tf", &main);
        assert_eq!(desk.json("p plan t")["changes"], changes);
        assert_contains(
            &desk.exits(0, "p plan t").0,
            &format!("Plan: {conclusion}."),
        );
    }
}

#[test]
fn outputs_are_exact() {
    let (whole, fraction) = (
        "123456789012345678901234567890",
        "0.1234567890123456789012345",
    );
    let main = format!(
        "output o {{ value = [{whole}, {{ \"a <b>\" = {fraction} }}] }}\n\
         output deep {{ value = jsondecode(\"{}{}\") }}",
        "[".repeat(130),
        "]".repeat(130)
    );
    let desk = Desk::with(&[("t/main.tf", &main)]);
    let line = format!("o = [{whole},{{\"a <b>\":{fraction}}}]");
    assert_contains(&desk.exits(0, "p apply t").0, &line);
    let printed = desk.exits(0, "p apply t --json").0;
    assert_contains(&printed, whole);
    assert_contains(&printed, fraction);
}
