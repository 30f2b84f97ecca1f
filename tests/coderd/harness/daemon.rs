//! The real binary, with a data directory that outlives it.

use std::{
    path::PathBuf,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};
use tempfile::{NamedTempFile, TempDir};

use super::{Coderd, KEY, wait_for};
use crate::support::{Engine, files_under, provisionerd};

pub struct Home(TempDir);

impl Home {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) -> String {
        fs_err::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs_err::write(self.path(name), content).unwrap();
        self.path(name).to_str().unwrap().to_owned()
    }

    /// The binary with an engine and a data directory, and nothing else from this environment.
    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = provisionerd();
        command
            .args(args)
            .env("HOME", self.0.path())
            .env("PROVISIONERD_ENGINE", Engine::Terraform.path())
            .env("PROVISIONERD_DATA_DIR", self.path("data"))
            .env("CODER_PROVISIONER_DAEMON_NAME", "tested");
        command
    }

    /// `connect` to this server, still without a credential.
    pub fn dial(&self, coderd: &Coderd, flags: &[&str]) -> Command {
        let mut command = self.command(&["connect"]);
        command.args(flags).env("CODER_URL", coderd.url());
        command
    }

    pub fn connect(&self, coderd: &Coderd, flags: &[&str]) -> Daemon {
        Daemon::spawn((self.dial(coderd, flags)).env("CODER_PROVISIONER_DAEMON_KEY", KEY))
    }

    /// The directories of the journal's jobs.
    pub fn journal(&self) -> Vec<PathBuf> {
        let entries = fs_err::read_dir(self.path("data/coder")).unwrap();
        entries.map(|entry| entry.unwrap().path()).collect()
    }

    /// The undelivered states in the recovery store.
    pub fn kept_states(&self) -> Vec<Vec<u8>> {
        let files = files_under(&self.path("data/recovery")).into_iter();
        let states = files.filter(|file| file.ends_with("state.tfstate"));
        let is_undelivered = |file: &PathBuf| {
            let record = file.parent().unwrap();
            let ledger = fs_err::read(record.with_file_name("ledger.json")).unwrap();
            let ledger: serde_json::Value = serde_json::from_slice(&ledger).unwrap();
            let mut entries = ledger["entries"].as_array().unwrap().iter();
            !entries.any(|it| {
                record.ends_with(it["id"].as_str().unwrap()) && it["delivery"] == "delivered"
            })
        };
        let states = states.filter(is_undelivered);
        states.map(|file| fs_err::read(file).unwrap()).collect()
    }

    /// Waits until the daemon is through with every job.
    #[track_caller]
    pub fn settled(&self) {
        wait_for("an empty journal", || {
            self.journal().is_empty().then_some(())
        });
    }
}

pub struct Daemon {
    child: Child,
    stderr: NamedTempFile,
}

impl Daemon {
    pub fn spawn(command: &mut Command) -> Self {
        let stderr = NamedTempFile::new().unwrap();
        let child = command.stderr(stderr.reopen().unwrap()).spawn().unwrap();
        Self { child, stderr }
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs_err::read(self.stderr.path()).unwrap()).into_owned()
    }

    /// Waits for a line with this text in the daemon's log.
    #[track_caller]
    pub fn logged(&self, text: &str) -> String {
        wait_for(text, || {
            let log = self.log();
            let line = log.split_inclusive('\n').find(|line| line.contains(text))?;
            Some(line.strip_suffix('\n')?.to_owned())
        })
    }

    pub fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).unwrap();
    }

    pub fn kill(mut self) {
        self.child.kill().unwrap();
    }

    pub fn is_running(&mut self) -> bool {
        self.child.try_wait().unwrap().is_none()
    }

    #[track_caller]
    pub fn exit_code(&mut self) -> i32 {
        let status = wait_for("the daemon's exit", || self.child.try_wait().unwrap());
        status.code().unwrap()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("the daemon's log:\n{}", self.log());
        }
    }
}
