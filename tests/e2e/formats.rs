//! What a release has stored opens in every later one. Never change the samples; add new ones.

use std::{fs, process::Command};

use provisionerd::internals::{cache::Cache, workdir::DataDir};

use crate::support::*;

/// The template of the sample's builds.
const MAIN: &str = r#"resource "terraform_data" "kept" {}"#;

/// A daemon's set-up whose data directory is a copy of the sample.
fn sample() -> Setup {
    let setup = Setup::new();
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(testdata("formats/data-v1"))
            .arg(&setup.data_dir)
            .status()
            .unwrap()
            .success()
    );
    setup
}

#[test]
fn a_settled_record_and_an_interrupted_session_both_heal() {
    let daemon = sample().start();
    let listed: Vec<_> = daemon
        .undelivered()
        .iter()
        .map(|it| {
            format!(
                "{} {} {}",
                it["workspace_id"], it["status"], it["possibly_existing"]
            )
        })
        .collect();
    assert_eq!(
        listed,
        [
            r#""settled" "unsent" []"#,
            r#""interrupted" "unsent" ["terraform_data.begun"]"#
        ]
    );
    assert!(daemon.work_dirs().is_empty());
    for workspace in ["settled", "interrupted"] {
        assert_contains(
            &daemon.build(&template(MAIN), b"", start(workspace)).text(),
            "0 added, 0 changed, 0 destroyed",
        );
    }
    assert!(daemon.undelivered().is_empty());
}

#[test]
fn cache_entries_are_restored() {
    let (setup, key) = (sample(), "0123456789abcdef0123456789abcdef");
    let manifest = files_under(&setup.data_dir.join("cache/providers-v1"))
        .into_iter()
        .find(|file| file.ends_with("manifest.json"))
        .unwrap();
    if cfg!(target_arch = "aarch64") {
        fs::write(
            &manifest,
            fs::read_to_string(&manifest)
                .unwrap()
                .replace("amd64", "arm64"),
        )
        .unwrap();
    }
    let cache = Cache::open(&DataDir::open(&setup.data_dir).unwrap()).unwrap();
    let (providers, graph_key) = cache
        .prepared(key)
        .unwrap()
        .restore(key, setup.dir())
        .unwrap();
    assert_eq!(providers[0].address, "example.com/sample/tiny");
    assert!(
        providers[0].executable().is_some()
            && setup.dir().join(".terraform/modules/m/main.tf").exists()
    );
    assert_eq!(cache.schema(key).unwrap(), b"\0\0\0\0\0"[..]);
    assert_eq!(cache.graph(&graph_key).unwrap(), "digraph {}\n");
    assert_eq!(
        cache
            .entries()
            .unwrap()
            .iter()
            .filter(|entry| entry.bytes > 0)
            .count(),
        4
    );
}

#[test]
fn an_installed_engine_is_found() {
    let setup = sample();
    let output = provisionerd()
        .args(["engine", "list", "--json", "--data-dir"])
        .arg(&setup.data_dir)
        .output()
        .unwrap();
    assert_contains(
        &String::from_utf8_lossy(&output.stdout),
        "engines/v1/tofu-1.6.0/tofu",
    );
}
