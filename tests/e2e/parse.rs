//! What a template declares, and values for its variables, held against the real engines.

use std::{fs, process::Command};

use serde_json::{Value, json};

use crate::support::*;

/// Forms that Terraform accepts and that HCL libraries tend to refuse.
const AWKWARD: &str = r#"# Größe
variable "twice" {
  default = { a = 1, a = 2 }
}
variable "chosen" {
  type = map(number)
  default = {
    for k, v in { x = true } : k => v
    ? 0.1 + 0.2
    : 2
  }
}
variable "note" {
  default = <<-EOT
    EOT begins this line
      $${and} ${1 + 1}
  EOT
}
data "coder_workspace_tags" "t" {
  tags = { zone = "eu-${var.note}" }
}
"#;

/// The outputs that the engine gives `main` when it is run by hand with these flags.
fn outputs_by_hand(engine: Engine, main: &str, flags: impl Iterator<Item = String>) -> Value {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("main.tf"), main).unwrap();
    let output = Command::new(engine.path())
        .args(["apply", "-auto-approve", "-input=false"])
        .args(flags)
        .current_dir(&dir)
        .env_clear()
        .env("CHECKPOINT_DISABLE", "1")
        .env("TF_CLI_CONFIG_FILE", tool("terraformrc"))
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    outputs(&fs::read(dir.path().join("terraform.tfstate")).unwrap())
}

fn outputs(state: &[u8]) -> Value {
    serde_json::from_slice::<Value>(state).unwrap()["outputs"].take()
}

fn with_values(values: Vec<VariableValue>) -> PlanRequest {
    PlanRequest {
        variable_values: values,
        ..start("")
    }
}

#[test]
fn parse_gives_the_defaults_that_terraform_computes() {
    let daemon = Daemon::start();
    let saved = format!("\u{feff}{}", AWKWARD.replace('\n', "\r\n"));
    let files = archive(&[("main.tf", &saved), ("README.md", "# Title\n")]);
    let parsed = daemon.configured(&files, b"").parse();
    assert_eq!((&*parsed.error, &*parsed.readme), ("", &b"# Title\n"[..]));
    assert_eq!(parsed.workspace_tags["zone"], r#""eu-${var.note}""#);

    let main = AWKWARD.split("data ").next().unwrap().to_owned()
        + "output all { value = [jsonencode(var.twice), jsonencode(var.chosen), var.note] }";
    let expected = outputs_by_hand(Engine::Terraform, &main, std::iter::empty());
    let defaults = parsed
        .template_variables
        .iter()
        .map(|each| &*each.default_value);
    assert_eq!(Value::from_iter(defaults), expected["all"]["value"]);
}

#[test]
fn a_failed_parse_names_its_lines_and_leaves_the_session_usable() {
    let daemon = Daemon::start();
    let deep = format!("\n\nlocals {{ a = {} }}", "[".repeat(1 << 20));
    let files = archive(&[("a.tf", "\nvariable \"v\" {\n"), ("b.tf", &deep)]);
    let mut session = daemon.configured(&files, b"");
    let error = session.parse().error;
    assert_contains(&error, "a.tf:2: error: Unclosed configuration block");
    assert_contains(&error, "b.tf:3: error: Nested too deeply");
    assert_eq!(session.parse().error, error);
    session.close().unwrap();
}

#[test]
fn the_parse_command_says_the_same_with_and_without_a_daemon() {
    let daemon = Daemon::start();
    let path = daemon.dir().join("t.tar");
    fs::write(&path, template(AWKWARD)).unwrap();
    let remote = daemon.cli_json(&["parse", path.to_str().unwrap()]);
    assert_eq!(remote["variables"][1]["type"], "map(number)");
    let local = provisionerd()
        .args(["parse", "--json"])
        .arg(&path)
        .output()
        .unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&local.stdout).unwrap(),
        remote
    );

    fs::write(&path, template("}")).unwrap();
    let failed = provisionerd().arg("parse").arg(&path).output().unwrap();
    assert_eq!((failed.status.code(), &*failed.stdout), (Some(1), &b""[..]));
    assert_contains(&String::from_utf8_lossy(&failed.stderr), "main.tf:1: error");
}

/// A declared type, and a `-var` text for it.
const VALUES: [(&str, &str); 20] = [
    ("", "[\"stays\", \"text\"]"),
    ("", ""),
    ("string", "\"quoted\" 'single' \\n \\ `x` $HOME"),
    ("string", "${a} $${b} $$${c} %{ if d } %%{e} $ % {} $"),
    ("string", "line\nline\r\n\ttab\x1b\x7f\u{85}\u{2028}\n"),
    ("string", "\"\nv0 = \"hijacked"),
    ("string", "\u{feff} größe e\u{301} 名前 😀 \u{fffd} = "),
    ("string", "null"),
    ("number", "007"),
    ("number", "12345678901234567890123.5"),
    ("bool", "true"),
    ("any", "\"text\""),
    ("any", "null"),
    ("any", "1 +\n2 # )"),
    ("any", "<<-E\n  a )\n  v0 = 1\n  E\n"),
    ("any", "\u{feff}[for n in [1, 2] : \"${n}\"]"),
    ("list(string)", "[\"a\", 1,\r\n \"$${b}\"]"),
    ("set(number)", "[2, 1, 2] /* ) */"),
    ("map(string)", "{\"a\": \"b\", c = \"d\"}"),
    ("object({ a = optional(number, 5) })", "{}"),
];

fn typed_template() -> String {
    let declare = |(index, (kind, _)): (usize, &(&str, &str))| {
        let kind = if kind.is_empty() {
            String::new()
        } else {
            format!("type = {kind}")
        };
        format!(
            "variable v{index} {{ {kind} }}\noutput v{index} {{ value = jsonencode([var.v{index}]) }}\n"
        )
    };
    VALUES.iter().enumerate().map(declare).collect()
}

#[test]
fn values_mean_what_they_mean_with_dash_var() {
    let given = VALUES
        .iter()
        .enumerate()
        .map(|(index, (_, text))| variable(&format!("v{index}"), text));
    let values: Vec<_> = [variable("v16", "[\"outranked\"]")]
        .into_iter()
        .chain(given)
        .collect();
    let main = typed_template();
    // Nothing can be read after this, so the values must take the way through the environment.
    let unreadable = format!(
        "locals {{ a = {}1{} }}\n{main}",
        "(".repeat(200),
        ")".repeat(200)
    );
    for engine in Engine::ALL {
        let flags = values
            .iter()
            .map(|each| format!("-var={}={}", each.name, each.value));
        let expected = outputs_by_hand(engine, &main, flags);
        assert_eq!(expected.as_object().unwrap().len(), VALUES.len());
        let daemon = Setup::new().engine(engine).start();
        for main in [&main, &unreadable] {
            let files = archive(&[
                ("main.tf", main),
                ("terraform.tfvars", "v2 = \"outranked\""),
            ]);
            let built = daemon.build(&files, b"", with_values(values.clone()));
            assert_eq!(outputs(&built.apply.state), expected, "{engine:?}");
        }
    }
}

#[test]
fn a_variable_of_one_mib_arrives_whole() {
    let main = "variable v {}\noutput o { value = [length(var.v), substr(var.v, -3, 3)] }";
    let value = "x".repeat((1 << 20) - 3) + "end";
    let built = Daemon::start().build(
        &template(main),
        b"",
        with_values(vec![variable("v", &value)]),
    );
    assert_eq!(
        outputs(&built.apply.state)["o"]["value"],
        json!([1 << 20, "end"])
    );
}

#[test]
fn bad_values_fail_the_plan_by_name_and_are_not_shown() {
    let daemon = Daemon::start();
    let main = "variable list { type = list(number) }\nvariable other { default = 1 }";
    let mut session = daemon.configured(&template(main), b"");
    for (name, value, expected) in [
        (
            "list",
            "[1])\nother = (\"canary\"",
            "variable \"list\" must be one constant",
        ),
        ("list", "[canary]", "variable \"list\" must be one constant"),
        ("absent", "canary", "undeclared variable \"absent\""),
        ("list", "[\"canary\"]", "exit status 1"),
    ] {
        let error = session.plan(with_values(vec![variable(name, value)])).error;
        assert_contains(&error, expected);
        let everything = error + &session.text();
        assert!(!everything.contains("canary"), "{everything}");
    }
    assert_contains(&session.text(), "a number is required");

    let mut request = with_values(vec![variable("list", "[]")]);
    let (name, value) = ("notes".to_owned(), "x".repeat(128 << 10));
    request.rich_parameter_values = vec![RichParameterValue { name, value }];
    assert_contains(&session.plan(request).error, "notes");
}

#[test]
fn variable_files_mean_what_they_mean_to_the_engine() {
    let daemon = Daemon::start();
    let main = "variable s {}\nvariable n { type = number }\nvariable a { type = any }\n\
                variable m { type = any }\n\
                output o { value = jsonencode([var.s, var.n, var.a, var.m]) }";
    let native = "# note\ns = \"$${a} \\\"ü\\\"\"\nn = 12345678901234567890\n\
                  a = <<E\ntext\nE\nm = { k = [1, null] } # end\nunknown = 1\n";
    let json = r#"{"s": "${a}\n", "n": 1.5, "a": "[1]", "m": {"for": ["%{x}", true], "${k}": {}}}"#;
    let at = |name: &str| daemon.dir().join(name).display().to_string();
    fs::write(at("t.tar"), template(main)).unwrap();
    for (name, content) in [("my values.tfvars", native), ("v.tfvars.json", json)] {
        fs::write(at(name), content).unwrap();
        let flag = format!("-var-file={}", at(name));
        let expected = outputs_by_hand(Engine::Terraform, main, [flag].into_iter());

        fs::write(
            at(name),
            format!("\u{feff}{}", content.replace('\n', "\r\n")),
        )
        .unwrap();
        let result = daemon.cli_json(&[
            "apply",
            &at("t.tar"),
            "--state",
            &at("s"),
            "--var-file",
            &at(name),
        ]);
        assert_eq!(result["outputs"]["o"]["value"], expected["o"]["value"]);
    }
}
