//! What a build came to, and that as text.

use std::path::PathBuf;

use super::{
    changes, diff,
    format::{BOLD, DIM, cell},
    outputs::Outputs,
    timeline, tree,
};
use crate::{
    cli::failure::{Exit, Failure},
    proto::{ApplyComplete, Change, PlanComplete, Resource, RichParameter, StateLock, Timing},
};

#[derive(Debug, Default)]
pub struct Summary {
    pub command: String,
    pub workspace_id: String,
    pub state_file: PathBuf,
    /// The saved plan that was written or applied.
    pub plan_file: Option<PathBuf>,
    pub plan: Option<PlanComplete>,
    pub apply: Option<ApplyComplete>,
    /// The state file holds the result of the apply.
    pub state_saved: bool,
    pub error: Option<String>,
}

impl Summary {
    /// Notes that the build failed.
    pub fn fail(&mut self, exit: Exit, message: String) -> Failure {
        Failure::new(exit, self.error.insert(message))
    }

    /// What exists after an apply, or would after a plan.
    pub(super) fn resources(&self) -> &[Resource] {
        match (&self.apply, &self.plan) {
            (Some(apply), _) => &apply.resources,
            (None, Some(plan)) if self.error.is_none() => &plan.resources,
            _ => &[],
        }
    }

    pub(super) fn parameters(&self) -> &[RichParameter] {
        self.plan.as_ref().map_or(&[], |plan| &plan.parameters)
    }

    pub(super) fn timings(&self) -> Vec<&Timing> {
        let planning = self.plan.iter().flat_map(|plan| &plan.timings);
        let applying = self.apply.iter().flat_map(|apply| &apply.timings);
        planning.chain(applying).collect()
    }

    pub fn state_lock(&self) -> Option<&StateLock> {
        match &self.apply {
            Some(apply) => apply.state_lock.as_ref(),
            None => self.plan.as_ref()?.state_lock.as_ref(),
        }
    }

    /// Those of resources, and then of outputs. Reading a data source changes nothing.
    pub(super) fn changes(&self) -> impl Iterator<Item = &Change> {
        let plans = self.plan.iter();
        let all = plans.flat_map(|plan| plan.changes.iter().chain(&plan.output_changes));
        all.filter(|change| change.action != "read")
    }

    pub(super) fn drift(&self) -> &[Change] {
        self.plan.as_ref().map_or(&[], |plan| &plan.drift)
    }

    pub(super) fn diff(&self) -> Option<&str> {
        Some(self.plan.as_ref()?.rendered.as_str()).filter(|diff| !diff.is_empty())
    }

    pub(super) fn outputs(&self) -> Outputs<'_> {
        Outputs::without_secrets(self.apply.as_ref().map_or(&[], |apply| &apply.outputs))
    }

    /// Empty for a failure, whose cause should be the last thing on the screen.
    pub fn to_text(&self) -> String {
        if self.error.is_some() {
            return String::new();
        }
        let pending = self.changes().filter(|_| self.apply.is_none());
        let sections = [
            (
                "Changed outside",
                self.drift().iter().map(changes::line).collect(),
            ),
            ("Changes", pending.map(changes::line).collect()),
            (
                "Parameters",
                self.parameters().iter().map(parameter_line).collect(),
            ),
            ("Resources", tree::lines(self.resources())),
            ("Outputs", self.outputs().lines()),
            ("Timeline", timeline::lines(&self.timings())),
        ];
        let diff = self
            .diff()
            .map(|diff| format!("\n{}", diff::coloured(diff)));
        let mut text = diff.unwrap_or_default();
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!("\n{BOLD}{title}{BOLD:#}\n");
            text.extend(lines.iter().map(|line| format!("  {line}\n")));
        }
        text + &format!("\n{BOLD}{}{BOLD:#}\n", self.conclusion())
    }

    fn conclusion(&self) -> String {
        let counts = match &self.plan {
            Some(plan) => changes::counts(plan, self.apply.is_some()),
            None => "the saved plan is applied".to_owned(),
        };
        let name = |file: &PathBuf| cell(&file.to_string_lossy());
        match (&self.apply, &self.plan_file) {
            (None, None) => format!("Plan: {counts}."),
            (None, Some(file)) => format!("Plan: {counts}. It is saved in {}", name(file)),
            (Some(apply), _) if apply.state.is_empty() => format!("Done: {counts}."),
            (Some(_), _) => format!("Done: {counts}. The state is in {}", name(&self.state_file)),
        }
    }
}

fn parameter_line(parameter: &RichParameter) -> String {
    let default = if parameter.required {
        "required".to_owned()
    } else {
        format!("default {:?}", parameter.default_value)
    };
    let (name, r#type) = (cell(&parameter.name), cell(&parameter.r#type));
    format!("{name} {DIM}{type}, {default}{DIM:#}")
}
