//! A workspace moves between another provisioner and this one, and nothing is replaced.
//!
//! The other provisioner is the plain engine, with the stand-in server's scripts in its variables.

use std::{env, process::Command};

use provisionerd::internals::proto::WorkspaceTransition::Start;
use serde_json::{Value, json};

use crate::{
    harness::{Coderd, Daemon, Home, Job, KEY, assert_contains, start, wait_for},
    support::{Engine, tool},
};

const MAIN: &str = r#"
terraform {
  required_providers {
    coder = { source = "coder/coder" }
  }
}
resource "coder_agent" "linux" {
  os   = "linux"
  arch = "armv7"
}
resource "coder_agent" "windows" {
  os   = "windows"
  arch = "amd64"
  auth = "azure-instance-identity"
}
resource "terraform_data" "machine" {
  triggers_replace = [coder_agent.linux.init_script, coder_agent.windows.init_script]
}
"#;

const WARNING: &str = "gets provisionerd's own bootstrap script";

/// Made up. Each has the word `token` elsewhere too, and each shell's way to set a variable.
fn scripts(release: u32) -> [(&'static str, String); 2] {
    let sh = "get ${ACCESS_URL}armv7 # a token\n\
              CODER_AGENT_AUTH=\"${AUTH_TYPE}\" CODER_AGENT_URL=\"${ACCESS_URL}\" ./made-up\n";
    let powershell = "$env:CODER_AGENT_URL = \"${ACCESS_URL}\" # a token\r\n\
                      $env:CODER_AGENT_AUTH = \"${AUTH_TYPE}\"\r\nMade-Up\r\n";
    [("linux/armv7", sh), ("windows/amd64", powershell)]
        .map(|(platform, text)| (platform, format!("# release {release}\n{text}")))
}

fn serve(coderd: &Coderd, release: u32) {
    for (platform, text) in scripts(release) {
        coderd.tell(json!({"do": "script", "id": platform, "text": text}));
    }
}

fn serving(release: u32) -> (Coderd, Home, Daemon) {
    let started = start();
    serve(&started.0, release);
    started
}

/// Applies the template with the plain engine, and gives the new state.
fn by_hand(release: u32, state: &[u8]) -> Vec<u8> {
    let dir = Home::new();
    dir.write("main.tf", MAIN);
    dir.write("terraform.tfstate", state);
    let variable = |platform: &str| format!("CODER_AGENT_SCRIPT_{}", platform.replace('/', "_"));
    for args in [&["init"][..], &["apply", "-auto-approve"]] {
        let ran = Command::new(Engine::Terraform.path())
            .args(args)
            .current_dir(dir.path(""))
            .env_clear()
            .env("PATH", env::var_os("PATH").unwrap())
            .env("CHECKPOINT_DISABLE", "1")
            .env("TF_CLI_CONFIG_FILE", tool("terraformrc"))
            .env("CODER_AGENT_URL", Job::metadata().coder_url)
            .envs(scripts(release).map(|(platform, text)| (variable(platform), text)))
            .output()
            .unwrap();
        assert!(ran.status.success(), "{ran:?}");
    }
    fs_err::read(dir.path("terraform.tfstate")).unwrap()
}

/// Builds the workspace through `connect`, and gives the new state and the log.
fn by_us(coderd: &Coderd, state: &[u8]) -> (Vec<u8>, String) {
    let job = Job::build(MAIN).then(Start, state);
    coderd.enqueue(&job);
    (coderd.built(&job).state.into(), coderd.log_text(&job))
}

/// The machine's attributes: its id, which a replacement changes, and both scripts.
fn machine(state: &[u8]) -> String {
    let state: Value = serde_json::from_slice(state).unwrap();
    let mut resources = state["resources"].as_array().unwrap().iter();
    let machine = resources.find(|it| it["name"] == "machine").unwrap();
    machine["instances"][0]["attributes"].to_string()
}

fn fetches(coderd: &Coderd) -> Vec<Value> {
    let mut requests = coderd.events("request");
    requests.retain(|it| it["path"].as_str().unwrap().contains("/init-script/"));
    requests
}

#[test]
fn a_switch_in_either_direction_changes_nothing() {
    let (coderd, _home, _daemon) = serving(1);
    let theirs = by_hand(1, b"");
    assert_contains(&machine(&theirs), "azure-instance-identity");
    let (moved, log) = by_us(&coderd, &theirs);
    assert_contains(&log, "Plan: 0 to add, 0 to change, 0 to destroy");
    assert_eq!(machine(&moved), machine(&theirs));

    let (ours, log) = by_us(&coderd, b"");
    assert_eq!(machine(&by_hand(1, &ours)), machine(&ours));
    assert!(!log.contains(WARNING), "{log}");

    let fetches = fetches(&coderd);
    assert_eq!(fetches.len(), 7, "one for each platform, for both builds");
    assert!(fetches.iter().all(|it| !it.to_string().contains(KEY)));
}

#[test]
fn the_scripts_follow_an_upgrade_of_the_server() {
    let (coderd, home, _daemon) = serving(1);
    let (old, _) = by_us(&coderd, b"");
    home.settled();
    serve(&coderd, 2);
    coderd.cut();
    coderd.nth("disconnected", 0);
    coderd.nth("connected", 1);
    let (new, _) = by_us(&coderd, &old);
    assert_contains(&machine(&new), "release 2");
    assert_eq!(machine(&by_hand(2, &new)), machine(&new));
}

#[test]
fn the_state_stands_in_for_a_server_that_gives_no_script() {
    let theirs = by_hand(1, b"");
    let oversized = scripts(2)[0].1.clone() + &"#".repeat(2 << 20);
    for fault in [
        json!({"do": "refuse-scripts", "number": 404}),
        json!({"do": "refuse-scripts", "number": -1}),
        json!({"do": "script", "id": "linux/armv7", "text": "<html>Sign in</html>"}),
        json!({"do": "script", "id": "linux/armv7", "text": oversized}),
    ] {
        let (coderd, _home, _daemon) = start();
        coderd.tell(fault);
        let (moved, log) = by_us(&coderd, &theirs);
        assert_eq!(machine(&moved), machine(&theirs));
        assert!(!log.contains(WARNING), "{log}");
    }
}

#[test]
fn a_passing_failure_of_the_server_does_not_decide_a_new_workspaces_script() {
    let (coderd, _home, _daemon) = serving(1);
    coderd.tell(json!({"do": "refuse-scripts", "number": 503}));
    let job = Job::build(MAIN);
    coderd.enqueue(&job);
    wait_for("a second attempt", || fetches(&coderd).get(7).map(drop));
    coderd.tell(json!({"do": "refuse-scripts", "number": 0}));
    assert_contains(&machine(&coderd.built(&job).state), "release 1");
}

#[test]
fn our_script_comes_with_a_warning_and_then_stays() {
    let (coderd, home, daemon) = start();
    let (ours, log) = by_us(&coderd, b"");
    assert_contains(&machine(&ours), "coder bootstrap");
    assert_eq!(log.matches(WARNING).count(), 2, "{log}");
    assert_contains(&log, "404");
    home.settled();

    drop(daemon);
    let upgraded = Coderd::start(&[]);
    serve(&upgraded, 1);
    let _daemon = home.connect(&upgraded, &[]);
    let (kept, log) = by_us(&upgraded, &ours);
    assert_eq!(machine(&kept), machine(&ours));
    assert!(!log.contains(WARNING), "{log}");
}
