//! Variable files, and variables for the commands around plan.

use serde_json::json;

use super::*;

const MAIN: &str =
    "variable \"a\" {}\nvariable \"b\" {}\noutput \"o\" { value = [var.a, var.b] }\n";

fn of_template(name: &str) -> VariableFile {
    VariableFile {
        name: name.into(),
        content: None,
    }
}

#[test]
fn a_file_without_content_is_the_templates_own() {
    let daemon = Daemon::start();
    let outside = daemon.dir().join("outside.tfvars");
    std::fs::write(&outside, "a = 1\nb = 2").unwrap();
    let archive = archive(&[("main.tf", MAIN), ("env/prod", "a = true\nb = true")]);
    let request = |name: &str| PlanRequest {
        variable_files: vec![of_template(name), file("/dev/fd/63", r#"{"b": 2}"#)],
        ..start("")
    };
    let mut session = daemon.configured(&archive, b"");
    assert_contains(
        &session.plan(request("env/test")).error,
        "\"env/test\" of the template",
    );
    let climbing = format!("{}{}", "../".repeat(20), outside.display());
    for name in [outside.to_str().unwrap(), &climbing] {
        assert_contains(
            &session.plan(request(name)).error,
            "lies outside the template",
        );
    }
    assert_eq!(
        output(&session.build(request("env/prod"))),
        json!([true, 2])
    );
}

#[test]
fn a_mistake_in_a_file_is_placed_and_not_quoted() {
    let daemon = Daemon::start();
    let main = "variable \"a\" { type = number }";
    let mut session = daemon.configured(&template(main), b"");
    for (content, place) in [
        ("\na = canary", "mine.tfvars:2"),
        ("\na = \"canary\"", "1-mine.tfvars line 2"),
    ] {
        let request = PlanRequest {
            variable_files: vec![file("mine.tfvars", content)],
            ..start("")
        };
        let said = session.plan(request).error + &session.text();
        assert_contains(&said, place);
        assert!(!said.contains("canary"), "{said}");
    }
}

#[test]
fn values_outrank_files_also_where_their_type_is_unknown() {
    // The engine reads what is nested too deeply for the daemon.
    let deep = format!(
        "locals {{ deep = {}{} }}\n",
        "[".repeat(200),
        "]".repeat(200)
    );
    let request = PlanRequest {
        variable_files: vec![file("v", "a = 1\nb = 1")],
        ..with_values(&[("b", "flag")])
    };
    let built = Daemon::start().build(&template(&(deep + MAIN)), b"", request);
    assert_eq!(output(&built), json!([1, "flag"]));
}

#[test]
fn an_apply_for_another_workspace_than_its_plan_is_refused() {
    let daemon = Daemon::start();
    let mut session = daemon.configured(&template("resource \"terraform_data\" \"a\" {}"), b"");
    assert_eq!(session.plan(start("a")).error, "");
    session.send(Request::Apply(ApplyRequest {
        metadata: start("b").metadata,
        ..ApplyRequest::default()
    }));
    let refused = session.applied();
    assert_contains(&refused.error, "\"b\", but the plan was made for \"a\"");
    assert!(refused.state.is_empty());

    session.send(Request::Apply(ApplyRequest::default()));
    assert_eq!(resources_in(&session.applied().state), ["terraform_data.a"]);
}
