//! A step as a person runs it in a fresh checkout: init, plan, apply. None of our code takes part.

use std::{path::Path, process::Command};

use serde_json::Value;

use crate::{
    case::{Case, LOCK_FILE, Step},
    engine::Program,
    outcome::{Outcome, Stage, selections},
    support::*,
};

const STATE: &str = "terraform.tfstate";
const QUIET: [&str; 2] = ["-no-color", "-input=false"];

pub struct Plain<'a> {
    pub engine: &'a Program,
    pub step: &'a Step,
    pub dir: &'a Path,
}

impl Plain<'_> {
    pub fn run(&self, case: &Case, state: &[u8]) -> Outcome {
        if !state.is_empty() {
            fs_err::write(self.dir.join(STATE), state).unwrap();
        }
        let mut outcome = Outcome::from_state(state);
        let mut succeeds = |command: &mut Command| {
            let output = command.output().unwrap();
            outcome.log += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
            output.status.success()
        };
        if !succeeds(self.command("init").args(QUIET))
            || !succeeds(
                self.command("plan")
                    .args(QUIET)
                    .arg("-out=saved")
                    .args(self.plan_flags(case)),
            )
        {
            outcome.failed = Some(Stage::Plan);
            return outcome;
        }
        let plan = json(self.command("show").args(["-json", "saved"]));
        let mut apply = self.command("apply");
        if self.engine.applies_with_variables() {
            apply.args(self.variable_flags(case));
        }
        let applied = succeeds(apply.args(QUIET).arg("saved"));

        outcome.plan = plan;
        outcome.providers = selections(&self.dir.join(LOCK_FILE));
        if self.dir.join(STATE).exists() {
            outcome.state = fs_err::read(self.dir.join(STATE)).unwrap();
        }
        if applied {
            let state = self.read_state(&outcome.state).to_string();
            outcome.remaining = resources_in(state.as_bytes()).into_iter().collect();
        } else {
            outcome.failed = Some(Stage::Apply);
        }
        outcome
    }

    fn plan_flags(&self, case: &Case) -> Vec<String> {
        let mut flags = self.variable_flags(case);
        if self.step.destroy {
            flags.push("-destroy".into());
        }
        flags
    }

    fn variable_flags(&self, case: &Case) -> Vec<String> {
        let mut flags = Vec::new();
        for file in &self.step.variable_files {
            flags.push(format!("-var-file={}", case.path(file).display()));
        }
        for (name, value) in &self.step.variables {
            flags.push(format!("-var={name}={value}"));
        }
        flags
    }

    /// A state of either side as JSON, which the engine decrypts if need be.
    pub fn read_state(&self, state: &[u8]) -> Value {
        if state.is_empty() {
            return Value::Null;
        }
        let stored: Value = serde_json::from_slice(state).unwrap();
        if stored.get("encrypted_data").is_none() {
            return stored;
        }
        fs_err::write(self.dir.join(STATE), state).unwrap();
        let mut pulled = json(self.command("state").arg("pull"));
        pulled["was_encrypted"] = true.into();
        pulled
    }

    /// Versions differ in which commands need variables and take `-var`, but all read `TF_VAR_`.
    fn command(&self, name: &str) -> Command {
        let mut command = self.engine.command();
        let variables = self.step.variables.iter();
        command.envs(variables.map(|(name, value)| (format!("TF_VAR_{name}"), value)));
        command.current_dir(self.dir).arg(name);
        command
    }
}

fn json(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}
