//! Files as people save them. Each works as a clean one does, or the error names the cause.

use std::{fs, path::Path, process::Output};

use serde_json::{Value, json};

use crate::support::*;

const MAIN: &str = r#"variable "who" {}
resource "terraform_data" "größe" { input = var.who }
output "text" {
  value = <<END
${var.who}
END
}
"#;

const WHO: &str = "Zoë 世界 🙂";

fn notepad(text: &str) -> Vec<u8> {
    format!("\u{feff}{}\r\n", text.replace('\n', "\r\n")).into()
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    let text = String::from_utf8(notepad(text)).unwrap();
    text.encode_utf16().flat_map(order).collect()
}

fn powershell(text: &str) -> Vec<u8> {
    utf16(text, u16::to_le_bytes)
}

/// A user's directory, with `MAIN` in `my template`.
fn desk() -> tempfile::TempDir {
    let desk = tempfile::TempDir::with_prefix("Zoë's 文件 ").unwrap();
    fs::create_dir(desk.path().join("my template")).unwrap();
    fs::write(desk.path().join("my template/main file.tf"), MAIN).unwrap();
    desk
}

fn run(desk: &Path, action: &str, flags: &[&str]) -> Output {
    provisionerd()
        .args([action, "my template", "--json"])
        .args(flags)
        .current_dir(desk)
        .env("PROVISIONERD_DATA_DIR", "my data")
        .env("PROVISIONERD_STATE", "my state")
        .env("PROVISIONERD_ENGINE", Engine::Terraform.path())
        .output()
        .unwrap()
}

#[track_caller]
fn result(output: Output) -> Value {
    assert!(output.status.success(), "{output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}

#[track_caller]
fn assert_refused(output: &Output, code: i32, cause: &str) {
    assert_eq!(output.status.code(), Some(code), "{output:?}");
    assert_contains(&String::from_utf8_lossy(&output.stderr), cause);
}

#[test]
fn variables_and_state_keep_their_meaning() {
    let desk = desk();
    let at = |name| desk.path().join(name);
    let apply = || result(run(desk.path(), "apply", &["--var-file=my values"]));
    let (native, json) = (
        format!("who = \"{WHO}\"\n"),
        json!({ "who": WHO }).to_string(),
    );
    fs::write(at("my values"), &native).unwrap();
    assert_eq!(apply()["outputs"]["text"]["value"], format!("{WHO}\n"));
    let state = fs::read_to_string(at("my state")).unwrap();

    let savers: [fn(&str) -> Vec<u8>; 3] =
        [notepad, powershell, |text| utf16(text, u16::to_be_bytes)];
    for (save, values) in savers.into_iter().zip([&native, &native, &json]) {
        fs::write(at("my values"), save(values)).unwrap();
        fs::write(at("my state"), save(&state)).unwrap();
        assert_eq!(apply()["changes"], json!([]));
    }
}

#[test]
fn a_legacy_code_page_is_refused_rather_than_misread() {
    let desk = desk();
    fs::write(desk.path().join("my values"), b"who = \"Zo\xeb\"\r\n").unwrap();
    assert_refused(
        &run(desk.path(), "plan", &["--var-file=my values"]),
        2,
        "UTF-8",
    );
    fs::write(desk.path().join("my state"), b"{\"lineage\": \"Zo\xeb\"}").unwrap();
    assert_refused(
        &run(desk.path(), "plan", &["--var=who=a"]),
        2,
        "is not UTF-8",
    );
}

#[test]
fn a_template_builds_unless_the_engine_would_misread_it() {
    let desk = desk();
    let at = |name| desk.path().join("my template").join(name);
    fs::write(at("main file.tf"), notepad(MAIN)).unwrap();
    fs::write(
        at("terraform.tfvars.json"),
        notepad(&json!({ "who": WHO }).to_string()),
    )
    .unwrap();
    let planned = result(run(desk.path(), "plan", &[]));
    assert_eq!(planned["changes"][0]["address"], "terraform_data.größe");

    let one_comment = format!("# main\n{MAIN}").replace('\n', "\r");
    for (content, cause) in [
        (powershell(MAIN), "UTF-16"),
        (one_comment.into(), "CR alone"),
    ] {
        fs::write(at("main file.tf"), content).unwrap();
        for action in ["parse", "plan"] {
            assert_refused(&run(desk.path(), action, &[]), 1, cause);
        }
    }
}

#[test]
fn a_file_that_would_pass_for_one_comment_is_named_wherever_the_engine_reads_it() {
    let desk = desk();
    let at = |name| desk.path().join("my template").join(name);
    fs::create_dir_all(at("a/b")).unwrap();
    fs::write(at("calls.tf"), r#"module "a" { source = "./a" }"#).unwrap();
    fs::write(at("a/main.tf"), r#"module "b" { source = "./b" }"#).unwrap();
    let plan = || run(desk.path(), "plan", &["--var=who=a"]);
    for name in ["a/b/main.tf", "terraform.tfvars", "x.auto.tfvars"] {
        fs::write(at(name), "# one\r# two\r").unwrap();
        assert_refused(&plan(), 1, &format!("{name}: Invalid encoding"));
        fs::remove_file(at(name)).unwrap();
    }
    fs::write(at("unused.tfvars"), "# one\r").unwrap();
    assert_eq!(result(plan())["error"], Value::Null);
}

#[test]
fn a_data_directory_from_a_crlf_environment_file_is_refused() {
    let refused = run(desk().path(), "plan", &["--var=who=a", "--data-dir=data\r"]);
    assert_refused(&refused, 2, "has a control character");
}

#[test]
fn tokens_and_certificates_from_powershell_let_a_client_in() {
    let desk = desk();
    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let save = |name, content: Vec<u8>| {
        fs::write(desk.path().join(name), content).unwrap();
        desk.path().join(name)
    };
    let key = made.signing_key.serialize_pem();
    let daemon = Setup::new()
        .args(["--listen=127.0.0.1:0"])
        .env(
            "PROVISIONERD_TOKEN_FILE",
            save("all tokens", powershell("# 世界\nold\nnew")),
        )
        .env(
            "PROVISIONERD_TLS_CERT",
            save("my cert", powershell(&made.cert.pem())),
        )
        .env("PROVISIONERD_TLS_KEY", save("my key", powershell(&key)))
        .start();
    let flags = [
        "--server",
        &daemon.address,
        "--tls-ca=my cert",
        "--token-file=my token",
    ];
    save("my token", notepad("new"));
    assert_eq!(
        result(run(desk.path(), "parse", &flags))["variables"][0]["name"],
        "who"
    );
    save("my token", powershell("newer"));
    assert_refused(&run(desk.path(), "parse", &flags), 3, "the token is wrong");
}
