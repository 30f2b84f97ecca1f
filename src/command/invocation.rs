//! What is asked of a command, and what has come of it.

use std::{os::fd::BorrowedFd, path::Path, time::Duration};

use bytes::Bytes;

use super::output::Output;
use crate::{
    monitor::ApplyTask, process::Outcome, proto::Stage, provider_host::Hosting,
    terraform::environment::Environment,
};

/// One command.
pub struct Invocation<'a> {
    pub step: &'static str,
    pub program: &'a Path,
    pub args: Vec<String>,
    pub dir: &'a Path,
    pub environment: &'a Environment,
    /// Added to the environment.
    pub env: Vec<(String, String)>,
    pub deadline: Duration,
    /// With a stage, the output is logged to the client. Without, stdout is captured.
    pub stage: Option<Stage>,
    pub hosting: Hosting,
    pub apply: Option<ApplyTask>,
    /// What must stay locked while it runs, beside the session.
    pub locks: Vec<BorrowedFd<'a>>,
}

impl<'a> Invocation<'a> {
    /// A command whose stdout is captured.
    pub fn new(
        step: &'static str,
        program: &'a Path,
        args: Vec<String>,
        dir: &'a Path,
        environment: &'a Environment,
        deadline: Duration,
    ) -> Self {
        Self {
            step,
            program,
            args,
            dir,
            environment,
            deadline,
            env: Vec::new(),
            stage: None,
            hosting: Hosting::default(),
            apply: None,
            locks: Vec::new(),
        }
    }

    /// Adds arguments, quoted as for a shell, through the environment: no command line shows them.
    pub fn add_arguments(&mut self, quoted: &str) {
        let name = format!("TF_CLI_ARGS_{}", self.step.replace('-', "_"));
        let added = self.env.iter().rfind(|(known, _)| *known == name);
        let earlier = added
            .map(|(_, value)| value.as_str())
            .or(self.environment.get(&name));
        let all = format!("{} {quoted}", earlier.unwrap_or_default());
        self.env.push((name, all));
    }
}

/// A command that has ended.
pub struct Finished {
    pub step: &'static str,
    pub outcome: Outcome,
    pub output: Output,
    /// The result of an apply, if its monitor could not store it.
    pub unsaved: Option<Bytes>,
}
