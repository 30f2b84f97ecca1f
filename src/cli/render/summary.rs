//! What a build came to, and that as text.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Deserialize;
use serde_json::Value;

use super::{
    format::{BOLD, DIM, GREEN, RED, YELLOW, cell},
    timeline, tree,
};
use crate::{
    cli::failure::{Exit, Failure},
    proto::{ApplyComplete, PlanComplete, Resource, RichParameter, StateLock, Timing},
};

#[derive(Debug, Default)]
pub struct Summary {
    pub command: String,
    pub workspace_id: String,
    pub state_file: PathBuf,
    pub plan: Option<PlanComplete>,
    pub apply: Option<ApplyComplete>,
    /// The state file holds the result of the apply.
    pub state_saved: bool,
    pub error: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Change {
    pub address: String,
    change: Actions,
}

#[derive(Debug, Deserialize)]
struct Actions {
    actions: Vec<String>,
}

impl Change {
    pub fn action(&self) -> &str {
        match self.change.actions.as_slice() {
            [] => "no-op",
            [only] => only,
            _ => "replace",
        }
    }
}

#[derive(Debug, Deserialize)]
pub struct OutputValue {
    #[serde(default)]
    pub sensitive: bool,
    #[serde(default)]
    pub value: Value,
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

    /// What the plan does, without what it leaves alone.
    pub(super) fn changes(&self) -> Vec<Change> {
        #[derive(Deserialize)]
        struct Plan {
            resource_changes: Vec<Change>,
        }
        let plan = (self.plan.as_ref()).and_then(|plan| serde_json::from_slice(&plan.plan).ok());
        let mut changes = plan.map_or_else(Vec::new, |plan: Plan| plan.resource_changes);
        changes.retain(|change| !matches!(change.action(), "no-op" | "read"));
        changes
    }

    /// The root module's outputs after an apply, without the values of sensitive ones.
    pub(super) fn outputs(&self) -> BTreeMap<String, OutputValue> {
        #[derive(Deserialize)]
        struct State {
            outputs: BTreeMap<String, OutputValue>,
        }
        let state = (self.apply.as_ref()).and_then(|done| serde_json::from_slice(&done.state).ok());
        let mut outputs = state.map_or_else(BTreeMap::new, |state: State| state.outputs);
        for output in outputs.values_mut().filter(|output| output.sensitive) {
            output.value = Value::Null;
        }
        outputs
    }

    /// Empty for a failure, whose cause should be the last thing on the screen.
    pub fn to_text(&self) -> String {
        if self.error.is_some() {
            return String::new();
        }
        let changes = self.changes();
        let pending = changes.iter().filter(|_| self.apply.is_none());
        let sections = [
            ("Changes", pending.map(change_line).collect()),
            (
                "Parameters",
                self.parameters().iter().map(parameter_line).collect(),
            ),
            ("Resources", tree::lines(self.resources())),
            ("Outputs", self.outputs().iter().map(output_line).collect()),
            ("Timeline", timeline::lines(&self.timings())),
        ];
        let mut text = String::new();
        for (title, lines) in sections.iter().filter(|(_, lines)| !lines.is_empty()) {
            text += &format!("\n{BOLD}{title}{BOLD:#}\n");
            text.extend(lines.iter().map(|line| format!("  {line}\n")));
        }
        text + &format!("\n{BOLD}{}{BOLD:#}\n", self.conclusion(&changes))
    }

    fn conclusion(&self, changes: &[Change]) -> String {
        let counts = ["create", "update", "replace", "delete", "forget"].map(|action| {
            let count = changes.iter().filter(|it| it.action() == action).count();
            match (count, &self.apply, action) {
                (0, ..) => None,
                (_, None, _) => Some(format!("{count} to {action}")),
                (_, Some(_), "forget") => Some(format!("{count} forgotten")),
                (_, Some(_), _) => Some(format!("{count} {action}d")),
            }
        });
        let mut counts = Vec::from_iter(counts.into_iter().flatten()).join(", ");
        if counts.is_empty() {
            counts += "no changes";
        }
        match self.apply {
            None => format!("Plan: {counts}."),
            Some(_) => {
                let file = cell(&self.state_file.to_string_lossy());
                format!("Done: {counts}. The state is in {file}")
            }
        }
    }
}

fn change_line(change: &Change) -> String {
    let (style, sign) = match change.action() {
        "create" => (GREEN, "+"),
        "delete" => (RED, "-"),
        "replace" => (RED, "±"),
        _ => (YELLOW, "~"),
    };
    let (address, action) = (cell(&change.address), cell(change.action()));
    format!("{style}{sign}{style:#} {address} {DIM}{action}{DIM:#}")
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

fn output_line((name, output): (&String, &OutputValue)) -> String {
    let value = match output.sensitive {
        true => "(sensitive)".to_owned(),
        false => output.value.to_string(),
    };
    cell(&format!("{name} = {value}"))
}
