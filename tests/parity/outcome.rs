//! What one side made of a step, and how two sides are compared.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::Path,
};

use regex_lite::{Captures, Regex};
use serde::Serialize;
use serde_json::{Value, json};

use crate::case::{Step, Verdict};

/// The members of `show -json` that say what a plan does. The rest restates its inputs.
const PLAN_MEMBERS: [&str; 6] = [
    "variables",
    "resource_changes",
    "resource_drift",
    "output_changes",
    "checks",
    "action_invocations",
];

/// The lists that the engine writes in the order of a Go map.
const UNORDERED: [&str; 5] = [
    "checks",
    "instances",
    "check_results",
    "objects",
    "sensitive_attributes",
];

#[derive(Default)]
pub struct Outcome {
    pub failed: Option<Stage>,
    /// `show -json` of the plan.
    pub plan: Value,
    /// What `-detailed-exitcode` says.
    pub has_changes: bool,
    /// The version of each provider in the lock file that the plan was made with.
    pub providers: BTreeMap<String, String>,
    /// `TYPE.NAME` of what exists after a success: as our Plan foretold it, or as the plain engine's
    /// state has it.
    pub remaining: BTreeSet<String>,
    /// It holds the outputs too.
    pub state: Vec<u8>,
    pub log: String,
}

#[derive(Clone, Copy, Serialize)]
pub enum Stage {
    Plan,
    Apply,
}

/// Numbers the random ids of one side as they first appear. An id that should have been kept, or
/// should have changed, still shows as a difference.
#[derive(Default)]
pub struct Aliases(BTreeMap<String, usize>);

impl Outcome {
    pub fn from_state(state: &[u8]) -> Self {
        Self {
            state: state.into(),
            ..Self::default()
        }
    }

    pub fn meets(&self, step: &Step) -> Result<(), String> {
        let (verdict, log) = (self.verdict(step), &self.log);
        if verdict != step.expect {
            return Err(format!("gave {verdict:?}, not {:?}:\n{log}", step.expect));
        }
        if let Some(line) = log.lines().find(|line| line.contains(r#""@level":"#)) {
            return Err(format!("printed raw JSON: {line}"));
        }
        // The engine wraps its lines.
        let unwrapped = Vec::from_iter(log.split_whitespace()).join(" ");
        match &step.prints {
            Some(text) if !unwrapped.contains(text) => {
                Err(format!("did not print {text:?}:\n{log}"))
            }
            _ => Ok(()),
        }
    }

    fn verdict(&self, step: &Step) -> Verdict {
        let acts = |change: &Value| change["actions"] != json!(["no-op"]);
        let mut resources = self.plan["resource_changes"]
            .as_array()
            .into_iter()
            .flatten();
        let mut outputs = self.plan["output_changes"]
            .as_object()
            .into_iter()
            .flatten();
        let changes = outputs.any(|(_, change)| acts(change))
            || resources.any(|it| {
                let (change, moves) = (&it["change"], it.get("previous_address").is_some());
                it["mode"] == "managed"
                    && (acts(change) || moves || change.get("importing").is_some())
            });
        match self.failed {
            Some(Stage::Plan) => Verdict::PlanFails,
            Some(Stage::Apply) => Verdict::ApplyFails,
            None if changes || (step.refresh_only && self.has_changes) => Verdict::Changes,
            None => Verdict::NoChanges,
        }
    }

    /// All that must agree, less what differs between two runs of the plain engine.
    pub fn comparable(&self, mut state: Value, aliases: &mut Aliases) -> Value {
        // It counts the saves, and an apply saves as often as its timing has it.
        if let Some(members) = state.as_object_mut() {
            members.remove("serial");
        }
        let mut all = json!({
            "failed": self.failed,
            "plan": BTreeMap::from(PLAN_MEMBERS.map(|name| (name, &self.plan[name]))),
            "has_changes": self.has_changes,
            "providers": self.providers,
            "remaining": self.remaining,
            "state": state,
        });
        sort_unordered(&mut all);
        aliases.rename(&all)
    }
}

impl Aliases {
    fn rename(&mut self, value: &Value) -> Value {
        // A UUID, the id of a `null_resource`, the key of a deposed object, and the template's path.
        let random = r#"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|("id":")\d{12,19}|("deposed":")[0-9a-f]{8}|/[^"]*/(?:checkout|data/work/[\w-]+)"#;
        let text = value.to_string();
        let renamed = Regex::new(random)
            .unwrap()
            .replace_all(&text, |found: &Captures| {
                let next = self.0.len();
                let number = self.0.entry(found[0].into()).or_insert(next);
                let key = found.get(1).or(found.get(2)).map_or("", |it| it.as_str());
                format!("{key}random-{number}")
            });
        serde_json::from_str(&renamed).unwrap()
    }
}

fn sort_unordered(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(sort_unordered),
        Value::Object(members) => {
            // A resource's instances are in order, and their random ids would upset it.
            let is_resource = members.contains_key("mode");
            for (name, member) in members {
                sort_unordered(member);
                if let Value::Array(items) = member
                    && !is_resource
                    && UNORDERED.contains(&name.as_str())
                {
                    items.sort_by_key(Value::to_string);
                }
            }
        }
        _ => {}
    }
}

/// The version of each provider in a lock file. A template without providers has no such file.
pub fn selections(lock_file: &Path) -> BTreeMap<String, String> {
    if !lock_file.exists() {
        return BTreeMap::new();
    }
    let text = fs_err::read_to_string(lock_file).unwrap();
    let pin = Regex::new(r#"provider "(.+)" \{\s+version\s+= "(.+)""#).unwrap();
    pin.captures_iter(&text)
        .map(|it| (it[1].into(), it[2].into()))
        .collect()
}

pub fn differences(path: &str, plain: &Value, ours: &Value) -> Vec<String> {
    match (plain, ours) {
        _ if plain == ours => Vec::new(),
        (Value::Object(left), Value::Object(right)) if left.keys().eq(right.keys()) => (left
            .keys())
        .flat_map(|key| differences(&format!("{path}.{key}"), &plain[key], &ours[key]))
        .collect(),
        (Value::Array(left), Value::Array(right)) if left.len() == right.len() => (0..left.len())
            .flat_map(|at| differences(&format!("{path}[{at}]"), &plain[at], &ours[at]))
            .collect(),
        _ => vec![format!(
            "  {path}: the plain engine has {plain}, we have {ours}"
        )],
    }
}
