//! Writes our results in the form of Coder's expected files.

use std::collections::BTreeMap;

use provisionerd::internals::proto::{agent::Auth, *};
use serde_json::{Map, Value, json};

pub fn of_plan(plan: &PlanComplete) -> Value {
    let list = |items: Option<Value>| items.unwrap_or(json!([]));
    json!({
        "Resources": list(plan.resources.golden()),
        "Parameters": list(plan.parameters.golden()),
        "Presets": list(plan.presets.golden()),
        "ExternalAuthProviders": list(plan.external_auth_providers.golden()),
        "AITasks": list(plan.ai_tasks.golden()),
        "HasAITasks": plan.has_ai_tasks,
        "HasExternalAgents": plan.has_external_agents,
    })
}

pub fn of_apply(applied: ApplyComplete, planned: PlanComplete) -> Value {
    of_plan(&PlanComplete {
        resources: applied.resources,
        parameters: applied.parameters,
        external_auth_providers: applied.external_auth_providers,
        ai_tasks: applied.ai_tasks,
        ..planned
    })
}

/// Sorts the lists that Coder's files have sorted, and drops the ids of apps, which they replace.
pub fn normalise(mut value: Value) -> Value {
    match &mut value {
        Value::Array(items) => items.iter_mut().for_each(|it| *it = normalise(it.take())),
        Value::Object(members) => {
            if members.contains_key("slug") {
                members.remove("id");
            }
            for (name, member) in members {
                *member = normalise(member.take());
                if let Value::Array(items) = member {
                    let keys = sort_keys(name).iter();
                    let text = |item: &Value, key| item[key].as_str().map(str::to_owned);
                    items.sort_by_key(|it| keys.clone().map(|&k| text(it, k)).collect::<Vec<_>>());
                }
            }
        }
        _ => {}
    }
    value
}

fn sort_keys(list: &str) -> &'static [&'static str] {
    match list {
        "Resources" => &["name", "type"],
        "agents" | "devcontainers" | "envs" | "extra_envs" => &["name"],
        "apps" => &["slug"],
        "scripts" => &["display_name"],
        _ => &[],
    }
}

trait Golden {
    fn value(&self) -> Value;

    /// As a field, where zero values are left out.
    fn golden(&self) -> Option<Value> {
        let zeros = [
            json!(""),
            json!(0),
            json!(false),
            json!([]),
            json!({}),
            json!(null),
        ];
        Some(self.value()).filter(|value| !zeros.contains(value))
    }
}

impl<T: Golden> Golden for Vec<T> {
    fn value(&self) -> Value {
        self.iter().map(T::value).collect()
    }
}

impl<T: Golden> Golden for Option<T> {
    fn value(&self) -> Value {
        self.golden().into()
    }

    fn golden(&self) -> Option<Value> {
        self.as_ref().map(T::value)
    }
}

impl Golden for Auth {
    fn value(&self) -> Value {
        match self {
            Self::Token(token) => json!({"Token": token}),
            Self::InstanceId(id) => json!({"InstanceId": id}),
        }
    }
}

macro_rules! plain {
    ($($type:ty),*) => {$(
        impl Golden for $type {
            fn value(&self) -> Value {
                json!(self)
            }
        }
    )*};
}

plain!(String, bool, i32, i64, BTreeMap<String, String>);

/// Every field must be named, so that a new one cannot escape the comparison unnoticed.
macro_rules! messages {
    ($($type:ty { $($field:ident)* $(; but $ours:ident)? })*) => {$(
        impl Golden for $type {
            fn value(&self) -> Value {
                let Self { $($field,)* $($ours: _)? } = self;
                let mut members = Map::new();
                $(members.extend($field.golden().map(|it| (name_of(stringify!($field)), it)));)*
                members.into()
            }
        }
    )*};
}

fn name_of(field: &str) -> String {
    field.replace("r#", "").replace("auth", "Auth")
}

messages! {
    Resource {
        name r#type agents metadata hide icon instance_type daily_cost module_path; but address
    }
    resource::Metadata { key value sensitive is_null }
    Agent {
        id name env operating_system architecture directory apps auth connection_timeout_seconds
        troubleshooting_url motd_file metadata display_apps scripts extra_envs order
        resources_monitoring devcontainers api_key_scope
    }
    agent::Metadata { key display_name script interval timeout order }
    DisplayApps { vscode vscode_insiders web_terminal ssh_helper port_forwarding_helper }
    ResourcesMonitoring { memory volumes }
    MemoryResourceMonitor { enabled threshold }
    VolumeResourceMonitor { path enabled threshold }
    App {
        slug display_name command url icon subdomain healthcheck sharing_level external order
        hidden open_in group id tooltip
    }
    Healthcheck { url interval threshold }
    Script {
        display_name icon script cron start_blocks_login run_on_start run_on_stop timeout_seconds
        log_path
    }
    Env { name value merge_strategy }
    Devcontainer { workspace_folder config_path name id subagent_id apps scripts envs }
    RichParameter {
        name description r#type mutable default_value icon options validation_regex
        validation_error validation_min validation_max validation_monotonic required display_name
        order ephemeral form_type
    }
    RichParameterOption { name description value icon }
    Preset { name parameters prebuild default description icon }
    PresetParameter { name value }
    Prebuild { instances expiration_policy scheduling }
    ExpirationPolicy { ttl }
    Scheduling { timezone schedule }
    Schedule { cron instances }
    ExternalAuthProviderResource { id optional }
    AiTask { id sidebar_app app_id }
    AiTaskSidebarApp { id }
}
