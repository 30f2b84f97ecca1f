//! `--var-file`, from the command line to the engine.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn a_file_keeps_its_types_and_yields_to_later_files_and_to_values() {
    let daemon = Daemon::start();
    let at = |name: &str| daemon.dir().join(name).display().to_string();
    let main = "variable on { default = false }\nvariable n { default = 1 }\n\
                variable none { default = 1 }\nvariable s {}\n\
                resource terraform_data x { count = var.on == true ? 1 : 0 }\n\
                output o { value = [var.on, var.n, length(terraform_data.x), var.none, var.s] }";
    fs::write(at("t"), template(main)).unwrap();
    fs::write(at("a"), "on = true\nn = 2\nnone = null\nstray = 1").unwrap();
    fs::write(at("b"), r#"{"n": 3, "s": "file"}"#).unwrap();
    let (t, a, b, state) = (at("t"), at("a"), at("b"), at("state"));
    let files = ["--var-file", &a, "--var-file", &b];
    let flags = ["apply", &t, "--json", "--state", &state, "--var=s=flag"];
    let output = daemon.cli(&[&flags[..], &files].concat());
    assert_contains(&String::from_utf8_lossy(&output.stderr), "stray");
    let result: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(
        result["outputs"]["o"]["value"],
        json!([true, 3, 1, null, "flag"])
    );
}
