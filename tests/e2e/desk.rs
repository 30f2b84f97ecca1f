//! Runs the client as a person does: from a shell, in a directory of their own.

use std::{
    fs,
    path::PathBuf,
    process::{Command, Output, Stdio},
};

use serde_json::Value;

use crate::support::*;

/// A user's directory, and a daemon.
pub struct Desk(pub Daemon);

impl Desk {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let desk = Self(Daemon::start());
        for (name, content) in files {
            desk.write(name, content);
        }
        desk
    }

    pub fn at(&self, name: &str) -> PathBuf {
        self.0.dir().join("desk").join(name)
    }

    pub fn write(&self, name: &str, content: &str) {
        fs::create_dir_all(self.at(name).parent().unwrap()).unwrap();
        fs::write(self.at(name), content).unwrap();
    }

    /// Runs a script, in which `p` is the client and `terraform` the plain engine.
    pub fn sh(&self, script: &str) -> Output {
        let functions = r#"p() { "$P" "$@"; }; terraform() { "$T" "$@" >/dev/null; }"#;
        Command::new("sh")
            .args(["-ec", &format!("{functions}\n{script}")])
            .env_clear()
            .envs(provisionerd().get_envs().filter_map(|(k, v)| Some((k, v?))))
            .env("P", provisionerd().get_program())
            .env("T", Engine::Terraform.path())
            .env("PROVISIONERD_SERVER", &self.0.address)
            .current_dir(self.at(""))
            .stdin(Stdio::null())
            .output()
            .unwrap()
    }

    /// What the script prints on stdout, and on stderr.
    #[track_caller]
    pub fn exits(&self, code: i32, script: &str) -> (String, String) {
        let output = self.sh(script);
        assert_eq!(output.status.code(), Some(code), "{script}: {output:?}");
        let text = |bytes| String::from_utf8(bytes).unwrap();
        (text(output.stdout), text(output.stderr))
    }

    #[track_caller]
    pub fn json(&self, script: &str) -> Value {
        serde_json::from_str(&self.exits(0, &format!("{script} --json")).0).unwrap()
    }

    pub fn saved(&self) -> Vec<String> {
        resources_in(&fs::read(self.at("terraform.tfstate")).unwrap())
    }
}
