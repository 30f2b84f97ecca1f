//! What a build came to, and that as text.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    changes,
    format::{BOLD, DIM, cell},
    timeline, tree,
};
use crate::{
    cli::failure::{Exit, Failure},
    proto::{ApplyComplete, PlanComplete, Resource, RichParameter, StateLock, Timing},
    terraform::plan::changes::{Action, Changes},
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

#[derive(Debug, Deserialize, Serialize)]
pub struct OutputValue<'a> {
    #[serde(default)]
    sensitive: bool,
    /// As the state has it, since a number may have any size and a value any depth.
    #[serde(borrow)]
    value: Option<&'a RawValue>,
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

    /// Reading a data source changes nothing. A build that made no plan has no changes.
    pub(super) fn changes(&self) -> Changes {
        let plan = self.plan.as_ref().map_or(&[][..], |plan| &plan.plan);
        let mut changes = Changes::parse(plan).unwrap_or_default();
        changes.resources.retain(|it| it.action != Action::Read);
        changes
    }

    /// The root module's outputs after an apply, without the values of sensitive ones.
    pub(super) fn outputs(&self) -> BTreeMap<String, OutputValue<'_>> {
        #[derive(Deserialize)]
        struct State<'a> {
            #[serde(borrow)]
            outputs: BTreeMap<String, OutputValue<'a>>,
        }
        let state = (self.apply.as_ref()).and_then(|done| serde_json::from_slice(&done.state).ok());
        let mut outputs = state.map_or_else(BTreeMap::new, |state: State| state.outputs);
        for output in outputs.values_mut().filter(|output| output.sensitive) {
            output.value = None;
        }
        outputs
    }

    /// Empty for a failure, whose cause should be the last thing on the screen.
    pub fn to_text(&self) -> String {
        if self.error.is_some() {
            return String::new();
        }
        let changes = self.changes();
        let all = changes.resources.iter().chain(&changes.outputs);
        let pending = all.filter(|_| self.apply.is_none());
        let sections = [
            ("Changes", pending.map(changes::line).collect()),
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

    fn conclusion(&self, changes: &Changes) -> String {
        let counts = changes::counts(changes, self.apply.is_some());
        match &self.apply {
            None => format!("Plan: {counts}."),
            Some(apply) if apply.state.is_empty() => format!("Done: {counts}."),
            Some(_) => {
                let file = cell(&self.state_file.to_string_lossy());
                format!("Done: {counts}. The state is in {file}")
            }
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

fn output_line((name, output): (&String, &OutputValue)) -> String {
    let value = match output.sensitive {
        true => "(sensitive)".to_owned(),
        false => compact(output.value.unwrap_or(RawValue::NULL)),
    };
    cell(&format!("{name} = {value}"))
}

/// The value without spaces or needless escapes. Numbers stay as they are written.
fn compact(value: &RawValue) -> String {
    let (mut compact, mut rest) = (String::new(), value.get());
    loop {
        let (bare, quoted) = rest.split_at(rest.find('"').unwrap_or(rest.len()));
        compact.extend(bare.split_ascii_whitespace());
        let mut reader = serde_json::Deserializer::from_str(quoted).into_iter::<Value>();
        let Some(Ok(string)) = reader.next() else {
            return compact + quoted;
        };
        compact += &string.to_string();
        rest = &quoted[reader.byte_offset()..];
    }
}
