//! Defaults as Parse reports them, and the limit on what is read.

use super::*;

#[test]
fn a_reported_default_sent_back_gives_the_default() {
    let defaults = [
        ("number", "9007199254740993"),
        ("number", "-0.12345678901234567890123"),
        ("number", "007.50"),
        ("string", "1e21"),
        ("any", r#""text""#),
        ("list(number)", "[-123456789012345678901234567890, 1e-7]"),
        (
            "map(string)",
            r#"{ "$${k}" = "%%{v} $$${w} \u0008\u000c <" }"#,
        ),
    ];
    let mut main = String::new();
    for (n, (kind, default)) in defaults.iter().enumerate() {
        main += &format!("variable \"v{n}\" {{\n type = {kind}\n default = {default}\n}}\n");
        main += &format!("output \"v{n}\" {{ value = jsonencode(var.v{n}) }}\n");
    }
    let outputs = |built: Built| {
        serde_json::from_slice::<Value>(&built.apply.state).unwrap()["outputs"].clone()
    };
    let (daemon, archive) = (Daemon::start(), template(&main));
    let mut session = daemon.configured(&archive, b"");
    let reported = session.parse().template_variables;
    let values: Vec<_> = reported
        .iter()
        .map(|it| (&*it.name, &*it.default_value))
        .collect();
    assert_eq!(values.len(), defaults.len());
    assert_eq!(
        outputs(session.build(with_values(&values))),
        outputs(daemon.build(&archive, b"", start("")))
    );
}

#[test]
fn a_null_default_makes_a_variable_optional() {
    let main = template("variable \"v\" {\n type = string\n default = null\n}");
    let parsed = Daemon::start().configured(&main, b"").parse();
    let variable = &parsed.template_variables[0];
    assert_eq!((variable.required, &*variable.default_value), (false, ""));
}

#[test]
fn too_much_configuration_is_refused_wherever_it_lies() {
    let daemon = Setup::new().fake("").start();
    let half = format!("#{}\n", "x".repeat(17 << 20));
    for name in [
        "n.tf",
        "terraform.tfvars",
        ".terraform.lock.hcl",
        "m/main.tf",
    ] {
        let main = format!("{half}module \"m\" {{ source = \"./m\" }}");
        let mut session = daemon.configured(&archive(&[("main.tf", &main), (name, &half)]), b"");
        assert_contains(&session.plan(start("")).error, "may take 32 MiB in all");
        if !name.contains('/') {
            assert_contains(&session.parse().error, "may take 32 MiB in all");
        }
    }
    let readme = archive(&[("README.md", &half.repeat(2))]);
    assert_contains(
        &daemon.configured(&readme, b"").parse().error,
        "README.md is larger",
    );

    let request = PlanRequest {
        variable_files: vec![file("a", &*half), file("b", &*half)],
        ..start("")
    };
    let error = daemon.configured(&template(""), b"").plan(request).error;
    assert_contains(&error, "with \"b\" the variable files exceed their limit");
}
