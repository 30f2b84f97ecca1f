//! What a build came to, as `--json` prints it.
//!
//! Members are listed by hand: they are a contract, and tokens and other secrets stay out.

use serde_json::{Value, json};

use super::{format::rfc3339, summary::Summary, timeline};
use crate::proto::{
    Agent, App, Devcontainer, Env, Preset, Resource, RichParameter, Script, StateLock, resource,
};

impl Summary {
    pub fn to_json(&self) -> Value {
        let spans = timeline::spans(&self.timings());
        let stages = spans.iter().filter(|span| span.is_stage());
        let stages = stages.map(|span| (&span.timing.stage, span.duration.as_secs_f64()));
        let outputs = self.outputs().into_iter().map(|(name, output)| {
            (
                name,
                json!({"sensitive": output.sensitive, "value": output.value}),
            )
        });
        let (plan, apply) = (self.plan.as_ref(), self.apply.as_ref());
        let kept = apply.filter(|apply| !self.state_saved && !apply.recovery_id.is_empty());
        json!({
            "command": self.command,
            "error": self.error,
            "workspace_id": self.workspace_id,
            "state_file": self.state_file.to_string_lossy(),
            "state_saved": self.state_saved,
            "recovery_id": kept.map(|apply| &apply.recovery_id),
            "possibly_existing": apply.map_or(&[][..], |apply| &apply.possibly_existing),
            "state_lock": self.state_lock().map(state_lock),
            "changes": each(&self.changes(), |change| {
                json!({"address": change.address, "action": change.action()})
            }),
            "resources": each(self.resources(), resource),
            "outputs": Value::from_iter(outputs),
            "parameters": each(self.parameters(), parameter),
            "presets": each(plan.map_or(&[], |plan| &plan.presets), preset),
            "external_auth": each(plan.map_or(&[], |plan| &plan.external_auth_providers), |auth| {
                json!({"id": auth.id, "optional": auth.optional})
            }),
            "stages": Value::from_iter(stages),
            "timings": each(&spans, timing),
        })
    }
}

fn each<T>(items: &[T], convert: impl Fn(&T) -> Value) -> Value {
    items.iter().map(convert).collect()
}

fn resource(resource: &Resource) -> Value {
    let item = |item: &resource::Metadata| {
        let value = (!item.sensitive && !item.is_null).then_some(&item.value);
        json!({"key": item.key, "value": value, "sensitive": item.sensitive})
    };
    json!({
        "address": resource.address,
        "type": resource.r#type,
        "name": resource.name,
        "module_path": resource.module_path,
        "instance_type": resource.instance_type,
        "daily_cost": resource.daily_cost,
        "hide": resource.hide,
        "metadata": each(&resource.metadata, item),
        "agents": each(&resource.agents, agent),
    })
}

fn agent(agent: &Agent) -> Value {
    json!({
        "id": agent.id,
        "name": agent.name,
        "operating_system": agent.operating_system,
        "architecture": agent.architecture,
        "directory": agent.directory,
        "apps": each(&agent.apps, app),
        "scripts": each(&agent.scripts, script),
        "envs": each(&agent.extra_envs, env),
        "devcontainers": each(&agent.devcontainers, devcontainer),
    })
}

fn devcontainer(container: &Devcontainer) -> Value {
    json!({
        "name": container.name,
        "workspace_folder": container.workspace_folder,
        "apps": each(&container.apps, app),
        "scripts": each(&container.scripts, script),
        "envs": each(&container.envs, env),
    })
}

fn app(app: &App) -> Value {
    json!({
        "slug": app.slug,
        "display_name": app.display_name,
        "url": super::tree::without_query(&app.url),
        "sharing_level": app.sharing_level().as_str_name().to_lowercase(),
        "subdomain": app.subdomain,
        "external": app.external,
        "hidden": app.hidden,
    })
}

fn script(script: &Script) -> Value {
    json!({
        "display_name": script.display_name,
        "run_on_start": script.run_on_start,
        "run_on_stop": script.run_on_stop,
        "cron": script.cron,
    })
}

fn env(env: &Env) -> Value {
    json!({ "name": env.name })
}

fn parameter(parameter: &RichParameter) -> Value {
    json!({
        "name": parameter.name,
        "display_name": parameter.display_name,
        "description": parameter.description,
        "type": parameter.r#type,
        "default_value": parameter.default_value,
        "required": parameter.required,
        "mutable": parameter.mutable,
        "ephemeral": parameter.ephemeral,
        "options": each(&parameter.options, |option| {
            json!({"name": option.name, "value": option.value})
        }),
    })
}

fn preset(preset: &Preset) -> Value {
    let values = preset
        .parameters
        .iter()
        .map(|each| (&each.name, &*each.value));
    json!({
        "name": preset.name,
        "default": preset.default,
        "parameters": Value::from_iter(values),
        "prebuilds": preset.prebuild.as_ref().map_or(0, |prebuild| prebuild.instances),
    })
}

fn timing(span: &timeline::Span) -> Value {
    let timing = span.timing;
    json!({
        "stage": timing.stage,
        "resource": timing.resource,
        "action": timing.action,
        "source": timing.source,
        "state": timing.state().as_str_name().to_lowercase(),
        "start": rfc3339(timing.start),
        "end": rfc3339(timing.end),
    })
}

fn state_lock(lock: &StateLock) -> Value {
    json!({
        "id": lock.id,
        "holder": lock.holder,
        "operation": lock.operation,
        "created": rfc3339(lock.created),
    })
}
