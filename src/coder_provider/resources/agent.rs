//! `coder_agent`, with everything that is attached to it.

use std::collections::HashMap;

use super::{
    app,
    attributes::Attributes,
    error::{ConvertError, is_slug, require_distinct},
    inventory::{Inventory, Object},
    parents::Parents,
    script,
};
use crate::{
    proto::{
        Agent, Devcontainer, DisplayApps, Env, MemoryResourceMonitor, ResourcesMonitoring,
        VolumeResourceMonitor,
        agent::{Auth, Metadata},
    },
    terraform::{graph::Graph, plan::References},
};

const DEFAULT_DISPLAY_APPS: DisplayApps = DisplayApps {
    vscode: true,
    vscode_insiders: false,
    web_terminal: true,
    ssh_helper: true,
    port_forwarding_helper: true,
};

/// Every agent in address order, whether or not it has a host.
pub fn all<'a>(
    inventory: &'a Inventory,
    graph: &Graph,
    references: &References,
) -> Result<Vec<(&'a Object<'a>, Agent)>, ConvertError> {
    let objects: Vec<&Object> = inventory.of_type("coder_agent").collect();
    validate(&objects, graph)?;
    let instance_ids = instance_ids(inventory)?;
    let agents = objects.iter().map(|object| convert(object, &instance_ids));
    let mut agents = agents.collect::<Result<Vec<_>, _>>()?;
    adopt_children(inventory, &objects, &mut agents, graph, references)?;
    Ok(objects.into_iter().zip(agents).collect())
}

fn validate(agents: &[&Object], graph: &Graph) -> Result<(), ConvertError> {
    for agent in agents {
        let name = agent.instance.name.clone();
        if !is_slug(&name.to_ascii_lowercase()) {
            return Err(ConvertError::AgentName { name });
        }
        if graph.find(&agent.label).is_none() {
            let label = agent.label.clone();
            return Err(ConvertError::AgentNotInGraph { label });
        }
    }
    let instances = agents.iter().map(|agent| agent.instance);
    require_distinct("agent name", instances.map(|it| (&it.address, &it.name)))
}

fn adopt_children(
    inventory: &Inventory,
    objects: &[&Object],
    agents: &mut [Agent],
    graph: &Graph,
    references: &References,
) -> Result<(), ConvertError> {
    let ids = agents.iter().map(|agent| agent.id.clone());
    let mut family: Vec<_> = objects.iter().copied().zip(ids).collect();
    let mut only_agents = Parents::new(&family, graph, references);

    // Positions after those of the agents are those of the devcontainers.
    let mut devcontainers = inventory.convert("coder_devcontainer", devcontainer)?;
    let subagents = devcontainers.iter();
    family.extend(subagents.map(|(object, it)| (*object, it.subagent_id.clone())));
    let mut parents = Parents::new(&family, graph, references);
    let of_agents = agents
        .iter_mut()
        .map(|it| (&mut it.apps, &mut it.scripts, &mut it.extra_envs));
    let of_devcontainers = devcontainers
        .iter_mut()
        .map(|(_, it)| (&mut it.apps, &mut it.scripts, &mut it.envs));
    let (mut apps, mut scripts, mut envs): (Vec<_>, Vec<_>, Vec<_>) =
        of_agents.chain(of_devcontainers).collect();

    parents.distribute(app::all(inventory)?, &mut apps)?;
    parents.distribute(
        inventory.convert("coder_script", script::convert)?,
        &mut scripts,
    )?;
    // Repeated names are all kept, for the server to merge in this order. Names that are not yet
    // known would look alike to it.
    let mut named = inventory.convert("coder_env", env)?;
    named.retain(|(_, env)| !env.name.is_empty());
    parents.distribute(named, &mut envs)?;
    let mut lists: Vec<_> = agents.iter_mut().map(|it| &mut it.devcontainers).collect();
    only_agents.distribute(devcontainers, &mut lists)
}

/// What `coder_agent_instance` resources say, by agent id. The last one counts.
fn instance_ids(inventory: &Inventory) -> Result<HashMap<String, String>, ConvertError> {
    let mut ids = HashMap::new();
    for object in inventory.of_type("coder_agent_instance") {
        let attributes = object.attributes()?;
        let agent_id = attributes.text("agent_id")?;
        if !agent_id.is_empty() && attributes.has("instance_id") {
            ids.insert(agent_id, attributes.text("instance_id")?);
        }
    }
    Ok(ids)
}

fn convert(object: &Object, instance_ids: &HashMap<String, String>) -> Result<Agent, ConvertError> {
    let agent = object.attributes()?;
    let id = agent.text("id")?;
    let auth = match agent.text("auth")?.as_str() {
        "token" => Auth::Token(agent.text("token")?),
        _ => Auth::InstanceId(instance_ids.get(&id).cloned().unwrap_or_default()),
    };
    let display_apps = agent.first_block("display_apps", display_apps)?;
    Ok(Agent {
        id,
        name: object.instance.name.clone(),
        auth: Some(auth),
        env: agent.map("env")?,
        operating_system: agent.text("os")?,
        architecture: agent.text("arch")?,
        directory: agent.text("dir")?,
        connection_timeout_seconds: agent.int32("connection_timeout")?,
        troubleshooting_url: agent.text("troubleshooting_url")?,
        motd_file: agent.text("motd_file")?,
        order: agent.int64("order")?,
        api_key_scope: agent.text("api_key_scope")?,
        metadata: agent.keyed_blocks("metadata", "key", metadata)?,
        display_apps: Some(display_apps.unwrap_or(DEFAULT_DISPLAY_APPS)),
        resources_monitoring: Some(monitoring(&agent)?),
        scripts: script::of_agent(&agent)?,
        ..Agent::default()
    })
}

fn devcontainer(devcontainer: &Attributes) -> Result<Devcontainer, ConvertError> {
    Ok(Devcontainer {
        name: devcontainer.instance.name.clone(),
        id: devcontainer.text("id")?,
        workspace_folder: devcontainer.text("workspace_folder")?,
        config_path: devcontainer.text("config_path")?,
        subagent_id: devcontainer.text("subagent_id")?,
        ..Devcontainer::default()
    })
}

fn env(env: &Attributes) -> Result<Env, ConvertError> {
    Ok(Env {
        name: env.text("name")?,
        value: env.text("value")?,
        merge_strategy: env.text("merge_strategy")?,
    })
}

fn metadata(block: &Attributes) -> Result<Metadata, ConvertError> {
    Ok(Metadata {
        key: block.text("key")?,
        display_name: block.text("display_name")?,
        script: block.text("script")?,
        interval: block.int64("interval")?,
        timeout: block.int64("timeout")?,
        order: block.int64("order")?,
    })
}

fn display_apps(block: &Attributes) -> Result<DisplayApps, ConvertError> {
    Ok(DisplayApps {
        vscode: block.flag("vscode")?,
        vscode_insiders: block.flag("vscode_insiders")?,
        web_terminal: block.flag("web_terminal")?,
        ssh_helper: block.flag("ssh_helper")?,
        port_forwarding_helper: block.flag("port_forwarding_helper")?,
    })
}

fn monitoring(agent: &Attributes) -> Result<ResourcesMonitoring, ConvertError> {
    let blocks = agent.blocks("resources_monitoring", |block| {
        let memory = block.blocks("memory", |memory| {
            Ok(MemoryResourceMonitor {
                enabled: memory.flag("enabled")?,
                threshold: memory.int32("threshold")?,
            })
        })?;
        let volumes = block.keyed_blocks("volume", "path", |volume| {
            Ok(VolumeResourceMonitor {
                path: volume.text("path")?,
                enabled: volume.flag("enabled")?,
                threshold: volume.int32("threshold")?,
            })
        })?;
        Ok((memory, volumes))
    })?;
    let (memory, volumes): (Vec<_>, Vec<_>) = blocks.into_iter().unzip();
    Ok(ResourcesMonitoring {
        memory: memory.concat().pop(),
        volumes: volumes.concat(),
    })
}
