//! The client subcommands, above all what they promise of the state file.

use std::{
    fs::{self, File},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::PathBuf,
    process::{Child, Command},
};

use rustix::process::{Pid, kill_process_group};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use crate::support::*;

const HELLO: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/hello");

/// `second` waits at a gate, and leaves a line in `made` each time that it gets through.
const GATED: &str = r#"
variable "fail" { default = "false" }
resource "terraform_data" "first" {}
resource "terraform_data" "second" {
  input = terraform_data.first.id
  provisioner "local-exec" {
    command = "cd 'DIR'; touch waiting; until [ -e gate ]; do sleep 0.05; done; ! ${var.fail} && echo >>made"
  }
}
"#;

/// A user's directory with `GATED` in `t/`, and the daemon they call, if any.
struct Desk {
    setup: Setup,
    daemon: Option<Daemon>,
}

struct Run {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Desk {
    fn embedded() -> Self {
        let setup = Setup::new();
        fs::create_dir(setup.dir().join("t")).unwrap();
        let main = GATED.replace("DIR", setup.dir().to_str().unwrap());
        fs::write(setup.dir().join("t/main.tf"), main).unwrap();
        Self {
            setup,
            daemon: None,
        }
    }

    fn with_daemon() -> Self {
        let mut desk = Self::embedded();
        desk.daemon = Some(desk.setup.start());
        desk
    }

    fn at(&self, name: &str) -> PathBuf {
        self.setup.dir().join(name)
    }

    fn command(&self, args: &[&str]) -> Command {
        let mut command = provisionerd();
        command
            .args(args)
            .current_dir(self.setup.dir())
            .env("PROVISIONERD_DATA_DIR", &self.setup.data_dir)
            .env("PROVISIONERD_ENGINE", Engine::Terraform.path())
            .envs(
                self.daemon
                    .iter()
                    .map(|it| ("PROVISIONERD_SERVER", &it.address)),
            )
            .process_group(0);
        command
    }

    fn run(&self, args: &[&str]) -> Run {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let child = (self.command(args))
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Run {
            child,
            stdout,
            stderr,
        }
    }

    /// An apply that has created `first` and waits at the gate.
    fn at_the_gate(&self, flags: &[&str]) -> Run {
        let mut run = self.run(&[&["apply", "t", "--json"], flags].concat());
        wait_until("the gate", || {
            assert!(run.child.try_wait().unwrap().is_none(), "{}", run.stderr());
            self.at("waiting").exists()
        });
        run
    }

    fn open_the_gate(&self) {
        fs::write(self.at("gate"), "").unwrap();
    }

    fn saved(&self) -> Vec<String> {
        resources_in(&fs::read(self.at("terraform.tfstate")).unwrap())
    }

    fn records(&self) -> Value {
        self.run(&["recover", "list", "--json"]).exits(0).json()["records"].take()
    }

    #[track_caller]
    fn assert_made_once(&self) {
        assert_eq!(
            self.saved(),
            ["terraform_data.first", "terraform_data.second"]
        );
        assert_eq!(fs::read_to_string(self.at("made")).unwrap(), "\n");
        assert_eq!(self.records(), json!([]));
    }
}

impl Drop for Desk {
    fn drop(&mut self) {
        // After a failed test, no apply may wait for ever.
        self.open_the_gate();
    }
}

impl Run {
    #[track_caller]
    fn exits(mut self, code: i32) -> Self {
        let status = wait_for("the client to exit", || self.child.try_wait().unwrap());
        assert_eq!(status.code(), Some(code), "{}", self.stderr());
        self
    }

    /// As a terminal does, to the whole group.
    fn signal(&self, signal: Signal) {
        kill_process_group(Pid::from_child(&self.child), signal).unwrap();
    }

    fn stdout(&self) -> String {
        fs::read_to_string(&self.stdout).unwrap()
    }

    fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    fn json(&self) -> Value {
        serde_json::from_str(&self.stdout()).unwrap()
    }
}

impl Drop for Run {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

#[test]
fn the_example_is_planned_applied_and_destroyed() {
    let desk = Desk::embedded();
    let plan = desk.run(&["plan", HELLO]).exits(0);
    assert_contains(&plan.stdout(), "+ terraform_data.disk create");
    assert_contains(&plan.stdout(), "Plan: 4 to create.");
    assert_eq!(plan.stdout().matches("\n  plan ").count(), 1);
    assert_contains(&plan.stdout(), "\n    show ");
    assert!(!desk.at("terraform.tfstate").exists());

    let apply = desk
        .run(&["apply", HELLO, "--var", "name=A\x1b[2J$x"])
        .exits(0);
    assert_contains(&apply.stderr(), "terraform_data.disk: Creating...");
    for part in [
        "Resources",
        "greeting = \"Hello, A",
        "Timeline",
        "Done: 4 created.",
    ] {
        assert_contains(&apply.stdout(), part);
    }
    assert!(!(apply.stdout() + &apply.stderr()).contains('\x1b'));
    let mode = fs::metadata(desk.at("terraform.tfstate"))
        .unwrap()
        .permissions()
        .mode();
    assert_eq!((mode & 0o777, desk.saved().len()), (0o600, 3));

    let state = fs::read_to_string(desk.at("terraform.tfstate")).unwrap();
    let saved_on_windows = format!("\u{feff}{}", state.replace('\n', "\r\n"));
    fs::write(desk.at("terraform.tfstate"), saved_on_windows).unwrap();
    let result = desk.run(&["destroy", HELLO, "--json"]).exits(0).json();
    assert_eq!(result["version"], 1);
    assert_eq!(
        (&result["error"], &result["state_saved"]),
        (&Value::Null, &json!(true))
    );
    assert_eq!(
        result["changes"][0],
        json!({"address": "terraform_data.disk", "action": "delete"})
    );
    assert!(result["stages"]["apply"].as_f64().unwrap() > 0.0);
    assert!(desk.saved().is_empty());
    assert_eq!(desk.records(), json!([]));
}

#[test]
fn a_failed_apply_saves_its_state_and_a_failed_plan_leaves_it() {
    let desk = Desk::with_daemon();
    desk.open_the_gate();
    let result = desk
        .run(&["apply", "t", "--var=fail=true", "--json"])
        .exits(1)
        .json();
    assert_contains(result["error"].as_str().unwrap(), "exit status 1");
    assert_eq!(desk.saved().len(), 2);
    assert_eq!(desk.records(), json!([]));

    let before = fs::read(desk.at("terraform.tfstate")).unwrap();
    fs::write(desk.at("t/broken.tf"), "resource {").unwrap();
    assert_contains(
        &desk.run(&["apply", "t"]).exits(1).stderr(),
        "broken.tf line 1",
    );
    assert_eq!(fs::read(desk.at("terraform.tfstate")).unwrap(), before);
}

#[test]
fn ctrl_c_saves_the_state_however_often_it_is_pressed() {
    let desk = Desk::embedded();
    let run = desk.at_the_gate(&[]);
    run.signal(Signal::INT);
    run.signal(Signal::TERM);
    assert_eq!(run.exits(130).json()["state_saved"], true);
    assert_eq!(desk.saved()[0], "terraform_data.first");
    assert_eq!(desk.records(), json!([]));
}

#[test]
fn ctrl_c_ends_a_wait_in_the_queue() {
    let mut desk = Desk::embedded();
    desk.daemon = Some(desk.setup.clone().args(["--max-sessions=1"]).start());
    let mut holder = desk.daemon.as_ref().unwrap().configured(b"", b"");
    holder.parse();
    let run = desk.run(&["apply", "t"]);
    wait_until("the notice of the queue", || !run.stderr().is_empty());
    run.signal(Signal::INT);
    assert_contains(&run.exits(130).stderr(), "nothing was changed");
}

#[test]
fn two_runs_on_one_state_file_take_turns() {
    let desk = Desk::embedded();
    let first = desk.at_the_gate(&[]);
    let second = desk.run(&[
        "apply",
        "t",
        "--data-dir=other",
        "--state=t/../terraform.tfstate",
    ]);
    wait_until("the notice", || {
        second.stderr().contains("Waiting for another run")
    });
    desk.open_the_gate();
    first.exits(0);
    assert_contains(&second.exits(0).stdout(), "no changes");
    desk.assert_made_once();
}

#[test]
fn the_next_run_continues_from_a_killed_one() {
    let desk = Desk::embedded();
    let run = desk.at_the_gate(&[]);
    run.signal(Signal::KILL);
    drop(run);
    desk.open_the_gate();
    assert_contains(&desk.run(&["apply", "t"]).exits(0).stdout(), "no changes");
    desk.assert_made_once();
}

#[test]
fn state_that_cannot_be_saved_stays_with_the_daemon() {
    let desk = Desk::with_daemon();
    fs::create_dir(desk.at("gone")).unwrap();
    let run = desk.at_the_gate(&["--state=gone/state"]);
    fs::remove_dir_all(desk.at("gone")).unwrap();
    desk.open_the_gate();
    let run = run.exits(4);
    let id = run.json()["recovery_id"].as_str().unwrap().to_owned();
    assert_contains(&run.stderr(), &format!("recover get {id}"));
    assert_contains(&desk.run(&["recover", "list"]).exits(0).stdout(), &id);

    let get = ["recover", "get", &id, "--output=terraform.tfstate"];
    desk.run(&get).exits(0);
    assert_contains(&desk.run(&get).exits(2).stderr(), "exists already");
    let printed = desk.run(&get[..3]).exits(0).stdout();
    assert_eq!(
        printed,
        fs::read_to_string(desk.at("terraform.tfstate")).unwrap()
    );
    desk.run(&["recover", "drop", &id]).exits(0);
    desk.run(&get[..3]).exits(1);
    desk.assert_made_once();
}

#[test]
fn recover_says_which_directory_it_reads_without_a_daemon() {
    let desk = Desk::embedded();
    desk.setup.start().crash();
    let said = desk.run(&["recover", "list"]).exits(0).stderr();
    assert_contains(&said, &format!("Using {}", desk.setup.data_dir.display()));
}

#[test]
fn admin_commands_share_the_daemons_variables() {
    let mut desk = Desk::embedded();
    let variables = [
        ("PROVISIONERD_TOKEN_FILE", desk.at("token")),
        ("PROVISIONERD_ADMIN_TOKEN_FILE", desk.at("admin")),
        ("PROVISIONERD_TLS_CA", desk.at("of-no-use-to-a-socket")),
    ];
    for (name, file) in &variables {
        fs::write(file, format!("# A comment\n{name}")).unwrap();
        desk.setup = desk.setup.clone().env(name, file);
    }
    let daemon = desk.setup.start();
    let unread = "serve does not read this variable";
    assert_contains(
        &Value::from(daemon.records(unread)).to_string(),
        "PROVISIONERD_TLS_CA",
    );
    assert!(
        !Value::from(daemon.records(unread))
            .to_string()
            .contains("TOKEN_FILE")
    );
    desk.daemon = Some(daemon);
    for (args, code) in [
        (&["sessions", "list"][..], 0),
        (&["recover", "list"], 0),
        (&["sessions", "list", "--token-file=token"], 3),
    ] {
        let output = desk.command(args).envs(variables.clone()).output().unwrap();
        assert_eq!(output.status.code(), Some(code), "{output:?}");
    }
}

#[test]
fn a_daemon_that_dies_during_apply_is_exit_4() {
    let mut desk = Desk::with_daemon();
    let run = desk.at_the_gate(&[]);
    desk.daemon.as_mut().unwrap().crash();
    assert_contains(&run.exits(4).stderr(), "recover list");
    desk.run(&["health"]).exits(3);
    desk.run(&["plan", "t"]).exits(3);
}

#[test]
fn an_operator_sees_and_cancels_a_session() {
    let desk = Desk::with_daemon();
    assert_eq!(desk.run(&["health"]).exits(0).stdout(), "serving\n");
    let run = desk.at_the_gate(&["--workspace=dev"]);
    let session = desk.run(&["sessions", "list", "--json"]).exits(0).json()["sessions"][0].take();
    assert_eq!(
        (&session["phase"], &session["workspace_name"]),
        (&json!("apply"), &json!("dev"))
    );
    let id = session["id"].as_str().unwrap();
    assert_contains(
        &desk.run(&["sessions", "dump", id]).exits(0).stdout(),
        "terraform (pid",
    );
    desk.run(&["sessions", "cancel", id]).exits(0);
    assert_eq!(run.exits(1).json()["state_saved"], true);
    assert_eq!(desk.saved()[0], "terraform_data.first");
}

#[test]
fn wrong_input_is_exit_2_before_anything_starts() {
    let desk = Desk::embedded();
    fs::write(desk.at("torn"), "{\n\"version\": 4, \"res").unwrap();
    fs::write(desk.at("bad.tfvars"), "\nfail = canary").unwrap();
    for (args, expected) in [
        (&["destroy", "t"][..], "there is no state file"),
        (
            &["apply", "t", "--state=torn"],
            "is not a JSON object: see line 2",
        ),
        (&["apply", "t", "--state=t"], "is not a regular file"),
        (&["apply", "t", "--state=absent/state"], "absent"),
        (&["apply", "t", "--state=/proc/state"], "cannot be written"),
        (&["apply", "t/main.tf"], "name the directory"),
        (&["apply", "absent"], "absent"),
        (&["apply", "t", "--var=canary"], "NAME=VALUE"),
        (&["unlock", "t", "--id=1", "--var=canary"], "NAME=VALUE"),
        (&["recover", "list"], "is not a data directory"),
        (&["cache", "prune"], "is not a data directory"),
        (&["apply", "t", "--var-file=bad.tfvars"], "bad.tfvars:2"),
    ] {
        let said = desk.run(args).exits(2).stderr();
        assert_contains(&said, expected);
        assert!(
            !said.contains("canary") && !desk.setup.data_dir.exists(),
            "{said}"
        );
    }
}

#[test]
fn flags_reach_the_template_and_private_files_do_not() {
    let desk = Desk::embedded();
    let main = r#"resource "terraform_data" "env" {
      provisioner "local-exec" { command = "env | grep ^CODER_[WP]; echo files: $(ls) ." }
    }"#;
    fs::write(desk.at("t/main.tf"), main).unwrap();
    fs::create_dir(desk.at("t/private-data")).unwrap();
    fs::write(desk.at("t/private-state"), "").unwrap();
    let args = "apply t --state=t/private-state --data-dir=t/private-data --transition=stop \
                --workspace=dev --owner=ada --owner-group=a --owner-group=b --prebuild=create";
    let said = desk.run(&Vec::from_iter(args.split(' '))).exits(0).stderr();
    for part in [
        "TRANSITION=stop",
        "NAME=dev",
        "OWNER=ada",
        r#"GROUPS=["a","b"]"#,
        "PREBUILD=true",
        "main.tf",
    ] {
        assert_contains(&said, part);
    }
    assert!(!said.contains("private-"), "{said}");
}

#[test]
fn a_closed_stdout_is_no_failure_but_a_full_one_is() {
    let desk = Desk::embedded();
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let closed = desk
        .command(&["parse", HELLO])
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!((closed.status.code(), &*closed.stderr), (Some(0), &b""[..]));
    let full = File::create("/dev/full").unwrap();
    let full = desk
        .command(&["parse", HELLO])
        .stdout(full)
        .output()
        .unwrap();
    assert_eq!(full.status.code(), Some(1));
}
