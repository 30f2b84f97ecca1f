//! What a build came to, as `--json` prints it.
//!
//! Members are listed by hand: they are a contract, and tokens and other secrets stay out.

use serde::Serialize;
use serde_json::{Value, value::RawValue};

use super::{
    format::rfc3339,
    outputs::{Outputs, raw},
    summary::Summary,
    timeline,
};
use crate::proto::{
    Agent, App, AttributeChange, Change, Devcontainer, Diagnostic, ErrorKind, Preset, Resource,
    RichParameter, Script, StateLock, resource,
};

/// An object of a value's named fields. Further members follow a `;`, as `json!` takes them.
macro_rules! members {
    ($of:ident: $($field:ident),+ $(; $($more:tt)+)?) => {
        serde_json::json!({ $((stringify!($field).trim_start_matches("r#")): $of.$field,)+ $($($more)+)? })
    };
}
pub(crate) use members;

/// The template's values stand apart, as a `Value` would round their numbers.
#[derive(Serialize)]
struct Build<'a> {
    #[serde(flatten)]
    members: Value,
    changes: Vec<Changed<'a>>,
    drift: Vec<Changed<'a>>,
    #[serde(flatten)]
    outputs: Outputs<'a>,
}

#[derive(Serialize)]
struct Changed<'a> {
    #[serde(flatten)]
    members: Value,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    attributes: Vec<Attribute<'a>>,
}

#[derive(Serialize)]
struct Attribute<'a> {
    #[serde(flatten)]
    members: Value,
    before: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
}

impl Summary {
    pub fn to_json(&self) -> impl Serialize {
        Build {
            members: self.members(),
            changes: self.changes().map(change).collect(),
            drift: self.drift().iter().map(change).collect(),
            outputs: self.outputs(),
        }
    }

    fn members(&self) -> Value {
        let spans = timeline::spans(&self.timings());
        let stages = spans.iter().filter(|span| span.is_stage());
        let stages = stages.map(|span| (&span.timing.stage, span.duration.as_secs_f64()));
        let (plan, apply) = (self.plan.as_ref(), self.apply.as_ref());
        let kept = apply.filter(|apply| !self.state_saved && !apply.recovery_id.is_empty());
        members!(self: command, error, workspace_id, state_saved;
            "state_file": self.state_file.to_string_lossy(),
            "recovery_id": kept.map(|apply| &apply.recovery_id),
            "possibly_existing": apply.map_or(&[][..], |apply| &apply.possibly_existing),
            "state_lock": self.state_lock().map(state_lock),
            "error_kind": self.error_kind(),
            "diagnostics": Value::from_iter(self.diagnostics().map(diagnostic)),
            "recovered_from": plan.map(|plan| &plan.recovered_from).filter(|id| !id.is_empty()),
            "has_changes": plan.filter(|plan| plan.error.is_empty()).map(|plan| plan.has_changes),
            "diff": self.diff(),
            "plan_file": self.plan_file.as_ref().map(|file| file.to_string_lossy()),
            "resources": each(self.resources(), resource),
            "parameters": each(self.parameters(), parameter),
            "presets": each(plan.map_or(&[], |plan| &plan.presets), preset),
            "external_auth": each(plan.map_or(&[], |plan| &plan.external_auth_providers), |auth| {
                members!(auth: id, optional)
            }),
            "stages": Value::from_iter(stages),
            "timings": each(&spans, timing),
        )
    }

    fn error_kind(&self) -> Option<String> {
        error_kind(match &self.apply {
            Some(apply) => apply.error_kind(),
            None => self.plan.as_ref()?.error_kind(),
        })
    }

    fn diagnostics(&self) -> impl Iterator<Item = &Diagnostic> {
        let planning = self.plan.iter().flat_map(|plan| &plan.diagnostics);
        planning.chain(self.apply.iter().flat_map(|apply| &apply.diagnostics))
    }
}

pub fn error_kind(kind: ErrorKind) -> Option<String> {
    let name = kind.as_str_name().trim_start_matches("ERROR_KIND_");
    (kind != ErrorKind::Unspecified).then(|| name.to_lowercase())
}

pub fn each<T>(items: &[T], convert: impl Fn(&T) -> Value) -> Value {
    items.iter().map(convert).collect()
}

fn change(change: &Change) -> Changed<'_> {
    let mut members = members!(change: address, action, previous_address, import_id, reason);
    if let Value::Object(members) = &mut members {
        // An import by identity has an empty id.
        members.retain(|name, value| {
            value != "" || (name == "import_id" && change.action == "import")
        });
    }
    let attributes = change.attributes.iter().map(attribute).collect();
    Changed {
        members,
        attributes,
    }
}

fn attribute(change: &AttributeChange) -> Attribute<'_> {
    Attribute {
        members: members!(change: path, sensitive, unknown, forces_replacement),
        before: raw(&change.before_json),
        after: raw(&change.after_json),
    }
}

fn diagnostic(diagnostic: &Diagnostic) -> Value {
    members!(diagnostic: severity, summary, detail, address, file, line)
}

fn resource(resource: &Resource) -> Value {
    let item = |item: &resource::Metadata| {
        let value = (!item.sensitive && !item.is_null).then_some(&item.value);
        members!(item: key, sensitive; "value": value)
    };
    members!(resource: address, r#type, name, module_path, instance_type, daily_cost, hide;
        "metadata": each(&resource.metadata, item),
        "agents": each(&resource.agents, agent),
    )
}

fn agent(agent: &Agent) -> Value {
    members!(agent: id, name, operating_system, architecture, directory;
        "apps": each(&agent.apps, app),
        "scripts": each(&agent.scripts, script),
        "envs": each(&agent.extra_envs, |env| members!(env: name)),
        "devcontainers": each(&agent.devcontainers, devcontainer),
    )
}

fn devcontainer(container: &Devcontainer) -> Value {
    members!(container: name, workspace_folder;
        "apps": each(&container.apps, app),
        "scripts": each(&container.scripts, script),
        "envs": each(&container.envs, |env| members!(env: name)),
    )
}

fn app(app: &App) -> Value {
    members!(app: slug, display_name, subdomain, external, hidden;
        "url": super::tree::without_query(&app.url),
        "sharing_level": app.sharing_level().as_str_name().to_lowercase(),
    )
}

fn script(script: &Script) -> Value {
    members!(script: display_name, run_on_start, run_on_stop, cron)
}

fn parameter(parameter: &RichParameter) -> Value {
    members!(parameter: name, display_name, description, r#type, default_value, required, mutable,
        ephemeral;
        "options": each(&parameter.options, |option| members!(option: name, value)),
    )
}

fn preset(preset: &Preset) -> Value {
    let values = preset.parameters.iter().map(|it| (&it.name, &*it.value));
    members!(preset: name, default;
        "parameters": Value::from_iter(values),
        "prebuilds": preset.prebuild.as_ref().map_or(0, |prebuild| prebuild.instances),
    )
}

fn timing(span: &timeline::Span) -> Value {
    let timing = span.timing;
    members!(timing: stage, resource, action, source;
        "state": timing.state().as_str_name().to_lowercase(),
        "start": rfc3339(timing.start),
        "end": rfc3339(timing.end),
    )
}

fn state_lock(lock: &StateLock) -> Value {
    members!(lock: id, holder, operation; "created": rfc3339(lock.created))
}
