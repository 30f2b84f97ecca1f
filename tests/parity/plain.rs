//! A step as a person runs it in a fresh checkout: init, plan, apply. None of our code takes part.

use std::{
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::Value;

use crate::{
    case::{Case, LOCK_FILE, Step},
    engine::Program,
    outcome::{Outcome, Stage, selections},
};

const STATE: &str = "terraform.tfstate";
const QUIET: [&str; 2] = ["-no-color", "-input=false"];

pub struct Plain<'a> {
    pub engine: &'a Program,
    pub step: &'a Step,
    /// The root module's folder.
    pub dir: &'a Path,
}

impl Plain<'_> {
    pub fn run(&self, case: &Case, state: &[u8]) -> Outcome {
        let (mut outcome, state_file) = (Outcome::from_state(state), self.state_file());
        if !state.is_empty() {
            fs_err::create_dir_all(state_file.parent().unwrap()).unwrap();
            fs_err::write(&state_file, state).unwrap();
        }
        let Some(has_changes) = self.plan(case, &mut outcome.log) else {
            outcome.failed = Some(Stage::Plan);
            return outcome;
        };
        outcome.has_changes = has_changes;
        outcome.plan = json(self.command("show").args(["-json", "saved"]));
        let mut apply = self.command("apply");
        apply.args(self.parallelism_flag());
        if self.engine.applies_with_variables() {
            apply.args(self.variable_flags(case));
        }
        let applied = exit_code(apply.args(QUIET).arg("saved"), &mut outcome.log) == 0;

        outcome.providers = selections(&self.dir.join(LOCK_FILE));
        if state_file.exists() {
            outcome.state = fs_err::read(state_file).unwrap();
        }
        outcome.failed = (!applied).then_some(Stage::Apply);
        outcome
    }

    /// Whether there are changes, unless init or the plan fails.
    fn plan(&self, case: &Case, log: &mut String) -> Option<bool> {
        let settings = self.step.backend_config.iter();
        let settings = settings.map(|(name, value)| format!("-backend-config={name}={value}"));
        if exit_code(self.command("init").args(QUIET).args(settings), log) != 0 {
            return None;
        }
        if let Some(name) = &self.step.terraform_workspace {
            let verb = if self.state_file().exists() {
                "select"
            } else {
                "new"
            };
            assert_eq!(
                exit_code(self.command("workspace").args([verb, name]), log),
                0,
                "{log}"
            );
        }
        let mut plan = self.command("plan");
        plan.args(QUIET).args(["-out=saved", "-detailed-exitcode"]);
        match exit_code(plan.args(self.plan_flags(case)), log) {
            0 => Some(false),
            2 => Some(true),
            _ => None,
        }
    }

    fn plan_flags(&self, case: &Case) -> Vec<String> {
        let (step, mut flags) = (self.step, self.variable_flags(case));
        flags.extend(step.destroy.then(|| "-destroy".into()));
        flags.extend(step.refresh_only.then(|| "-refresh-only".into()));
        flags.extend(step.skip_refresh.then(|| "-refresh=false".into()));
        flags.extend(step.targets.iter().map(|it| format!("-target={it}")));
        flags.extend(step.replace.iter().map(|it| format!("-replace={it}")));
        flags.extend(self.parallelism_flag());
        flags
    }

    fn parallelism_flag(&self) -> Option<String> {
        (self.step.parallelism).map(|at_once| format!("-parallelism={at_once}"))
    }

    fn state_file(&self) -> PathBuf {
        let path = self.step.backend_config.get("path");
        match &self.step.terraform_workspace {
            Some(name) => self.dir.join("terraform.tfstate.d").join(name).join(STATE),
            None => self.dir.join(path.map_or(STATE, String::as_str)),
        }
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
        fs_err::write(self.state_file(), state).unwrap();
        let mut pulled = json(self.command("state").arg("pull"));
        pulled["was_encrypted"] = true.into();
        pulled
    }

    /// Versions differ in which commands need variables and take `-var`, but all read `TF_VAR_`.
    fn command(&self, name: &str) -> Command {
        let mut command = self.engine.command();
        let variables = self.step.variables.iter();
        command.envs(variables.map(|(name, value)| (format!("TF_VAR_{name}"), value)));
        command.envs(&self.step.env).current_dir(self.dir).arg(name);
        command
    }
}

fn exit_code(command: &mut Command, log: &mut String) -> i32 {
    let output = command.output().unwrap();
    *log += &String::from_utf8_lossy(&[output.stdout, output.stderr].concat());
    output.status.code().unwrap()
}

fn json(command: &mut Command) -> Value {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{command:?}: {output:?}");
    serde_json::from_slice(&output.stdout).unwrap()
}
