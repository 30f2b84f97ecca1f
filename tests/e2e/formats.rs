//! What a release has stored opens in every later one. Never change the samples; add new ones.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use provisionerd::internals::{cache::Cache, workdir::DataDir};
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::support::*;

/// The part of the sample's template that both of its applies finished.
pub const KEPT: &str = r#"resource "terraform_data" "kept" {}"#;
const TEMPLATE_ID: &str = "a58565b2-f1aa-8e70-90fb-38c794a38ef6";
/// The ids of the sample's records.
pub const SETTLED: &str = "91a8f2034429-e536ad7ecd2b";
pub const INTERRUPTED: &str = "2e4f8f01d66b-545bbdd2d37b";

/// A daemon's set-up whose data directory is a copy of the sample.
pub fn sample() -> Setup {
    let setup = Setup::new();
    assert!(
        Command::new("cp")
            .arg("-R")
            .arg(testdata("formats/bec4c19/data-v1"))
            .arg(&setup.data_dir)
            .status()
            .unwrap()
            .success()
    );
    setup
}

/// A plan for one of the sample's workspaces.
pub fn start_of_sample(workspace: &str) -> PlanRequest {
    let mut request = start(workspace);
    request.metadata.as_mut().unwrap().template_id = TEMPLATE_ID.into();
    request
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
            r#""settled" "unconfirmed" []"#,
            r#""interrupted" "unsent" ["terraform_data.begun"]"#
        ]
    );
    assert!(daemon.work_dirs().is_empty());
    for (workspace, summary) in [
        ("settled", "0 added, 0 changed, 1 destroyed"),
        ("interrupted", "0 added, 0 changed, 0 destroyed"),
    ] {
        let request = start_of_sample(workspace);
        assert_contains(&daemon.build(&template(KEPT), b"", request).text(), summary);
    }
    assert!(daemon.undelivered().is_empty());
}

/// The digest of each release's directory of samples. Lines are added here, and never changed.
const RELEASED: [(&str, &str); 2] = [
    (
        "bec4c19",
        "a4de8c3b7025d876e96660e513435fa1a11ae53d7401d816397a6f8db30e6746",
    ),
    (
        "saved-plan-v1",
        "47adca3418a4f09fa220ea1af415db7a421b5c18384a095292e45ddc0926a5ba",
    ),
];

#[test]
fn the_samples_of_a_release_never_change() {
    for (release, expected) in RELEASED {
        let dir = testdata("formats").join(release);
        let mut files = files_under(&dir);
        files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
        // The lines that `sha256sum` prints.
        let line = |file: &PathBuf| {
            let digest = hex::encode(Sha256::digest(fs::read(file).unwrap()));
            format!("{digest}  {}\n", file.strip_prefix(&dir).unwrap().display())
        };
        let listing: String = files.iter().map(line).collect();
        assert_eq!(
            hex::encode(Sha256::digest(&listing)),
            expected,
            "the samples of {release} have changed:\n{listing}"
        );
    }
}

/// For each versioned directory of a recovery store or cache below `dir`, such as `recovery/v1`:
/// the kinds of file in its entries, and the members of our JSON files there.
fn shapes(dir: &Path) -> BTreeMap<String, BTreeSet<String>> {
    fn members(prefix: String, value: &Value, all: &mut BTreeSet<String>) {
        for (name, member) in value.as_object().into_iter().flatten() {
            members(format!("{prefix} {name}"), member, all);
        }
        for item in value.as_array().into_iter().flatten() {
            members(prefix.clone(), item, all);
        }
        all.insert(prefix);
    }
    let mut all = BTreeMap::<_, BTreeSet<_>>::new();
    for file in files_under(dir) {
        let path = file.strip_prefix(dir).unwrap().to_str().unwrap();
        // What lies deeper is a provider's or a module's own.
        if let [.., part @ ("recovery" | "cache"), version, _, name]
        | [.., part @ "recovery", version, _, _, name] = path.split('/').collect::<Vec<_>>()[..]
        {
            let json = match name.ends_with(".json") {
                true => serde_json::from_slice(&fs::read(&file).unwrap()).unwrap(),
                false => Value::Null,
            };
            members(
                name.into(),
                &json,
                all.entry(format!("{part}/{version}")).or_default(),
            );
        }
    }
    all
}

/// A version may gain files and members, which the samples prove optional by opening without them.
/// To drop or rename one takes a new version.
#[test]
fn what_is_stored_today_has_all_that_the_samples_of_its_version_have() {
    let daemon = Daemon::start();
    let main = r#"resource "null_resource" "kept" {}"#;
    let mut session = daemon.applying(&template(main), b"", start("w"));
    session.applied();

    let (today, samples) = (shapes(&daemon.setup.data_dir), shapes(&testdata("formats")));
    for (version, written) in &today {
        let sampled = (samples.get(version))
            .unwrap_or_else(|| panic!("testdata/formats has no sample of {version}"));
        let lost: Vec<_> = sampled.difference(written).collect();
        assert!(lost.is_empty(), "{version} no longer has {lost:?}");
    }
    let stores = |versions: Vec<&String>| -> BTreeSet<String> {
        let unversioned = |it: &String| it.trim_end_matches(char::is_numeric).to_owned();
        versions.into_iter().map(unversioned).collect()
    };
    assert_eq!(
        stores(today.keys().collect()),
        stores(samples.keys().collect()),
        "this build must write to every store"
    );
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
