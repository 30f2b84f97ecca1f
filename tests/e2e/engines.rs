//! Finding, installing and choosing engines, and the other upkeep commands.
//!
//! Downloads come from `testdata/engines`, served on loopback.

use std::{
    collections::BTreeMap,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    path::Path,
    process::{Command, Output},
    sync::{Arc, Mutex},
    thread,
};

use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::{
    Daemon, Engine, Setup, assert_contains, provisionerd, resources_in, script, start, template,
};

const RELEASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/engines");
const KEY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/testdata/engines/key.asc");
const ARCHIVE: &str = "terraform/1.5.7/terraform_1.5.7_linux_amd64.zip";
const CHECKSUMS: &str = "terraform/1.5.7/terraform_1.5.7_SHA256SUMS";

fn released(file: &str) -> Vec<u8> {
    fs_err::read(Path::new(RELEASES).join(file)).unwrap()
}

/// Serves the releases, with some files swapped, and notes what it is asked for.
struct Mirror {
    url: String,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Mirror {
    fn start() -> Self {
        Self::swapping([])
    }

    /// Each entry is the end of a path, and the whole response to send for it.
    fn swapping<const N: usize>(swapped: [(&'static str, Vec<u8>); N]) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://me:hunter2@{}", listener.local_addr().unwrap());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let (noted, swapped) = (requests.clone(), BTreeMap::from(swapped));
        thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head: Vec<_> = lines.take_while(|line| !line.is_empty()).collect();
                let path = head[0].split(' ').nth(1).unwrap();
                noted.lock().unwrap().push(path.to_owned());
                let swap = swapped.iter().find(|(end, _)| path.ends_with(*end));
                let response = match (swap, fs_err::read(format!("{RELEASES}{path}"))) {
                    (Some((_, response)), _) => response.clone(),
                    (None, Ok(file)) => response(file.len(), &file),
                    (None, Err(_)) => b"HTTP/1.0 404 Not Found\r\n\r\n".to_vec(),
                };
                let _ = stream.write_all(&response);
            }
        });
        Self { url, requests }
    }

    fn requests(&self) -> Vec<String> {
        self.requests.lock().unwrap().clone()
    }
}

fn response(declared_length: usize, body: &[u8]) -> Vec<u8> {
    let head = format!("HTTP/1.0 200 OK\r\nContent-Length: {declared_length}\r\n\r\n");
    [head.as_bytes(), body].concat()
}

/// A machine with no engine on `PATH`, whose downloads go to a mirror.
struct Machine {
    home: TempDir,
    mirror: Mirror,
}

impl Machine {
    fn new(mirror: Mirror) -> Self {
        let home = TempDir::with_prefix("engines é ").unwrap();
        Self { home, mirror }
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = provisionerd();
        command
            .args(arguments)
            .current_dir(&self.home)
            .env_remove("PATH")
            .env_remove("PROVISIONERD_OFFLINE")
            .env("PROVISIONERD_DATA_DIR", "data")
            .env("PROVISIONERD_ENGINE_MIRROR", &self.mirror.url)
            .env("TEST_ENGINE", Engine::OldTerraform.path());
        command
    }

    fn run(&self, arguments: &[&str]) -> Output {
        self.command(arguments).output().unwrap()
    }

    fn install(&self, arguments: &[&str]) -> Output {
        self.run(&[&["engine", "install"], arguments].concat())
    }

    fn stored(&self) -> Vec<String> {
        let entries = fs_err::read_dir(self.home.path().join("data/engines/v1"));
        let entries = entries.into_iter().flatten().flatten();
        let mut names: Vec<_> = entries
            .map(|it| it.file_name().display().to_string())
            .collect();
        names.sort();
        names
    }
}

#[track_caller]
fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[track_caller]
fn assert_fails(output: &Output, code: i32, message: &str) {
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(code), "{stderr}");
    assert!(stderr.contains(message), "{stderr}");
    assert!(!stderr.contains("hunter2"), "{stderr}");
}

#[test]
fn installs_the_newest_signed_release_that_fits_and_only_once() {
    let machine = Machine::new(Mirror::start());
    let path = stdout(machine.install(&["terraform", "~> 1.5.0", "--engine-key", KEY]));
    let listed = stdout(machine.run(&["engine", "list", "--json"]));
    assert_eq!(
        serde_json::from_str::<Value>(&listed).unwrap()["engines"],
        json!([{
            "product": "terraform", "version": "1.5.7", "path": path.trim_end(),
            "managed": true, "error": null,
        }])
    );
    let requests = machine.mirror.requests();
    assert_eq!(stdout(machine.install(&["terraform", "1.5.7"])), path);
    assert_eq!(machine.mirror.requests(), requests);

    stdout(machine.install(&["--engine", "tofu", "--engine-key", KEY]));
    assert_eq!(machine.stored(), ["terraform-1.5.7", "tofu-1.11.5"]);
    let only_tofu = stdout(machine.run(&["engine", "list", "--engine", "tofu"]));
    assert!(!only_tofu.contains("terraform-1.5.7"), "{only_tofu}");
}

#[test]
fn parallel_installs_agree() {
    let machine = Machine::new(Mirror::start());
    let digest = hex::encode(Sha256::digest(released(ARCHIVE)));
    let install = || stdout(machine.install(&["terraform", "1.5.7", "--sha256", &digest]));
    thread::scope(|scope| drop([(); 4].map(|()| scope.spawn(install))));
    assert_eq!(machine.stored(), ["terraform-1.5.7"]);
    assert!(
        machine
            .mirror
            .requests()
            .iter()
            .all(|it| it.ends_with(".zip"))
    );
}

#[test]
fn installs_nothing_that_is_unverified_or_incomplete() {
    let whole = |body: &[u8]| response(body.len(), body);
    let archive = released(ARCHIVE);
    let edited = [released(CHECKSUMS), b"\n".to_vec()].concat();
    for (file, response, code, message) in [
        (".zip", whole(b"other"), 1, "has the SHA-256 digest"),
        (
            ".zip",
            response(archive.len(), &archive[..9]),
            3,
            "cannot download",
        ),
        (
            ".zip",
            response((512 << 20) + 1, b"x"),
            3,
            "larger than 512.0 MiB",
        ),
        ("SHA256SUMS", whole(&edited), 1, "is not signed"),
        (".sig", whole(b"<html>"), 1, "is not signed"),
        (
            ".sig",
            b"HTTP/1.0 404 Not Found\r\n\r\n".into(),
            3,
            "404 Not Found",
        ),
    ] {
        let machine = Machine::new(Mirror::swapping([(file, response)]));
        let output = machine.install(&["terraform", "1.5.7", "--engine-key", KEY]);
        assert_fails(&output, code, message);
        assert_eq!(machine.stored(), [""; 0], "{message}");
    }
}

#[test]
fn a_mirror_is_not_trusted_to_vouch_for_itself() {
    let archive = released(ARCHIVE);
    let machine = Machine::new(Mirror::swapping([(
        ".zip",
        response(archive.len(), &archive),
    )]));
    assert_fails(&machine.install(&["terraform", "1.5.7"]), 1, "374EC75B");
    assert_fails(&machine.install(&["tofu"]), 1, "E3E6E43D");
    assert_fails(&machine.install(&[]), 1, "terraform_1.15.5_linux");
    assert_eq!(machine.stored(), [""; 0]);
}

#[test]
fn offline_makes_no_request() {
    let machine = Machine::new(Mirror::start());
    for wanted in ["1.5.7", "< 1.6", ">= 1"] {
        let output = machine.install(&["terraform", wanted, "--offline"]);
        assert_fails(&output, 2, "--offline forbids");
    }
    assert_fails(
        &machine.install(&["terraform", "1.4.7"]),
        2,
        "1.5.0 or later",
    );
    assert_eq!(machine.mirror.requests(), [""; 0]);
}

/// The version of the engine that builds a template with this `required_version`.
#[track_caller]
fn builder(daemon: &Daemon, required: &str) -> (Value, String) {
    let built = daemon.build(&requiring(required), b"", start(""));
    assert_eq!(resources_in(&built.apply.state), ["terraform_data.it"]);
    let state: Value = serde_json::from_slice(&built.apply.state).unwrap();
    (state["terraform_version"].clone(), built.text())
}

fn requiring(version: &str) -> Vec<u8> {
    template(&format!(
        r#"terraform {{ required_version = "{version}" }}
        resource "terraform_data" "it" {{}}"#
    ))
}

#[test]
fn required_version_chooses_among_engines() {
    let engines = Engine::ALL.map(|engine| format!("--engine={}", engine.path().display()));
    let daemon = Setup::new().args(engines).start();
    for (required, expected) in [
        (">= 1.5", "1.15.5"),
        ("< 1.12", "1.5.7"),
        ("~> 1.11.0", "1.11.5"),
    ] {
        assert_eq!(builder(&daemon, required).0, expected);
    }
    let mut session = daemon.configured(&requiring("~> 1.7.0"), b"");
    assert_ne!(session.plan(start("")).error, "");
    session.wait_for_log("Terraform ~> 1.7.0 is not installed, and --offline");
}

#[test]
fn builds_share_one_download_of_a_missing_engine() {
    let mirror = Mirror::start();
    let daemon = Setup::new()
        .args([
            "--engine-mirror",
            &mirror.url,
            "--engine-key",
            KEY,
            "--max-sessions=2",
        ])
        .env("PROVISIONERD_OFFLINE", "false")
        .env("TEST_ENGINE", Engine::OldTerraform.path())
        .start();
    let [first, second] = thread::scope(|scope| {
        let builds = [(); 2].map(|()| scope.spawn(|| builder(&daemon, "~> 1.5.0")));
        builds.map(|build| build.join().unwrap())
    });
    assert_eq!([first.0, second.0], ["1.5.7"; 2]);
    let told = first.1 + &second.1;
    assert_eq!(
        told.matches("Downloading Terraform 1.5.7").count(),
        1,
        "{told}"
    );
    assert!(!told.contains("hunter2") && !daemon.log().contains("hunter2"));
}

#[test]
fn doctor_names_each_fault_with_a_hint() {
    let machine = Machine::new(Mirror::start());
    let engine = Engine::Tofu.path();
    let healthy = stdout(machine.run(&["doctor", "--engine", engine.to_str().unwrap()]));
    assert!(healthy.contains("OpenTofu 1.11.5 at /"), "{healthy}");
    assert_eq!(fs_err::read_dir(machine.home.path()).unwrap().count(), 0);

    let file = machine.home.path().join("data");
    script(
        &file,
        "#!/bin/sh\necho '{\"terraform_version\":\"0.13.7\"}'\n",
    );
    let listen = format!("unix:/{}", "s".repeat(107));
    let output = machine.run(&[
        "doctor", "--json", "--engine", "./data", "--listen", &listen,
    ]);
    assert_fails(&output, 1, "2 of the checks failed");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    let findings = report["checks"].as_array().unwrap();
    assert_contains(&findings[0].to_string(), "Terraform 0.13.7: too old");
    for (check, status) in [
        ("engine", "failed"),
        ("data-dir", "failed"),
        ("socket", "warning"),
    ] {
        let finding = findings.iter().find(|it| it["check"] == check).unwrap();
        assert!(
            finding["status"] == status && finding["hint"].is_string(),
            "{finding}"
        );
    }
}

#[test]
fn an_engine_is_known_by_what_it_says_whatever_its_name() {
    let machine = Machine::new(Mirror::start());
    std::os::unix::fs::symlink(Engine::Tofu.path(), machine.home.path().join("terraform")).unwrap();
    script(&machine.home.path().join("broken"), "#!/bin/sh\nexit 7\n");
    let listed =
        stdout(machine.run(&["engine", "list", "--json", "--engine=./terraform:./broken"]));
    let listed = serde_json::from_str::<Value>(&listed).unwrap()["engines"].take();
    assert_eq!(
        [&listed[0]["product"], &listed[0]["version"]],
        ["tofu", "1.11.5"]
    );
    assert_contains(listed[1]["error"].as_str().unwrap(), "exit status: 7");
}

#[test]
fn bad_engine_flags_are_reported_together() {
    let machine = Machine::new(Mirror::start());
    let output = machine.install(&[
        "--engine=./missing",
        "--engine-mirror=me:hunter2@host",
        "--engine-key=/dev/null",
    ]);
    for flag in ["--engine: `./missing`", "--engine-mirror:", "--engine-key:"] {
        assert_fails(&output, 2, flag);
    }
}

#[test]
fn bash_completes_subcommands() {
    let script = stdout(Machine::new(Mirror::start()).run(&["completions", "bash"]));
    let ask =
        "COMP_WORDS=(provisionerd doc) COMP_CWORD=1; _provisionerd provisionerd doc provisionerd";
    let file = tempfile::NamedTempFile::new().unwrap();
    fs_err::write(&file, format!("{script}\n{ask}; echo $COMPREPLY")).unwrap();
    assert_eq!(
        stdout(Command::new("bash").arg(file.path()).output().unwrap()),
        "doctor\n"
    );
}
