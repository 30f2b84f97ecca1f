//! What a build came to, as `--json` prints it.
//!
//! Members are listed by hand: they are a contract, and tokens and other secrets stay out.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{
    format::rfc3339,
    summary::{OutputValue, Summary},
    timeline,
};
use crate::{
    proto::{
        Agent, App, Devcontainer, Preset, Resource, RichParameter, Script, StateLock, resource,
    },
    terraform::plan::changes::{Change, Changes},
};

/// An object of a value's named fields. Further members follow a `;`, as `json!` takes them.
macro_rules! members {
    ($of:ident: $($field:ident),+ $(; $($more:tt)+)?) => {
        serde_json::json!({ $((stringify!($field).trim_start_matches("r#")): $of.$field,)+ $($($more)+)? })
    };
}
pub(crate) use members;

/// Outputs stand apart, as a `Value` would round their numbers.
#[derive(Serialize)]
struct Build<'a> {
    #[serde(flatten)]
    members: Value,
    outputs: BTreeMap<String, OutputValue<'a>>,
}

impl Summary {
    pub fn to_json(&self) -> impl Serialize {
        let (members, outputs) = (self.members(), self.outputs());
        Build { members, outputs }
    }

    fn members(&self) -> Value {
        let spans = timeline::spans(&self.timings());
        let stages = spans.iter().filter(|span| span.is_stage());
        let stages = stages.map(|span| (&span.timing.stage, span.duration.as_secs_f64()));
        let Changes {
            resources, outputs, ..
        } = self.changes();
        let (plan, apply) = (self.plan.as_ref(), self.apply.as_ref());
        let kept = apply.filter(|apply| !self.state_saved && !apply.recovery_id.is_empty());
        members!(self: command, error, workspace_id, state_saved;
            "state_file": self.state_file.to_string_lossy(),
            "recovery_id": kept.map(|apply| &apply.recovery_id),
            "possibly_existing": apply.map_or(&[][..], |apply| &apply.possibly_existing),
            "state_lock": self.state_lock().map(state_lock),
            "changes": Value::from_iter(resources.iter().chain(&outputs).map(change)),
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
}

pub fn each<T>(items: &[T], convert: impl Fn(&T) -> Value) -> Value {
    items.iter().map(convert).collect()
}

fn change(change: &Change) -> Value {
    let mut object = members!(change: address, previous_address, import_id, reason;
        "action": change.action.name(),
    );
    if let Value::Object(members) = &mut object {
        members.retain(|_, value| !value.is_null());
    }
    object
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
