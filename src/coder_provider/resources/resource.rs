//! The resources of a workspace, each with the agents that it runs.

use std::cell::LazyCell;

use super::{
    agent,
    error::ConvertError,
    hosts::{self, Host, Hosts},
    inventory::{Inventory, Object},
    metadata,
};
use crate::{
    proto::{Resource, agent::Auth},
    terraform::{
        graph::{Graph, Toward},
        plan::References,
    },
};

/// Types that only appear as part of something else. Coder lists its other types as resources.
const UNLISTED: [&str; 5] = [
    "coder_agent",
    "coder_agent_instance",
    "coder_app",
    "coder_metadata",
    "coder_script",
];

pub fn all(
    inventory: &Inventory,
    graph: &Graph,
    references: &References,
) -> Result<Vec<Resource>, ConvertError> {
    let listed = |it: &&Object| it.is_managed() && !UNLISTED.contains(&&*it.instance.type_name);
    let objects: Vec<&Object> = inventory.sorted().filter(listed).collect();
    let converted = objects.iter().map(|object| convert(object));
    let (mut resources, instance_ids): (Vec<_>, Vec<_>) = converted.collect::<Result<_, _>>()?;

    let hosts = Hosts::among(&objects, graph, Toward::Dependents);
    let declared = LazyCell::new(|| hosts::declared(inventory, graph));
    for (object, mut agent) in agent::all(inventory, graph, references)? {
        // An agent whose machine is stopped must not move to a repeated module that mentions it.
        let is_stand_in = |host: &Host| {
            host.beyond_coder
                && !object.in_repeated_module()
                && declared.to(&object.label).is_some()
        };
        let host = hosts.of(object).filter(|host| !is_stand_in(host));
        let Some(Host { members, .. }) = host else {
            continue;
        };
        // A Coder server refuses a build that lists an agent twice, so one instance stands for all.
        let identified = members.iter().find(|&&at| !instance_ids[at].is_empty());
        let member = *identified.unwrap_or(&members[0]);
        if let Some(Auth::InstanceId(id)) = &mut agent.auth
            && id.is_empty()
        {
            id.clone_from(&instance_ids[member]);
        }
        resources[member].agents.push(agent);
    }

    metadata::attach(inventory, &objects, graph, references, &mut resources)?;
    Ok(resources)
}

/// The bare resource, and the id by which its cloud vouches for an agent on it.
fn convert(object: &Object) -> Result<(Resource, String), ConvertError> {
    let instance = object.instance;
    let (instance_type, instance_id) = match machine_attributes(&instance.type_name) {
        Some((size, id)) => {
            let attributes = object.attributes()?;
            (attributes.text(size)?, attributes.text(id)?)
        }
        None => Default::default(),
    };
    let module_path = match &object.address {
        Some(address) => address.module_path(),
        None => "invalid terraform address",
    };
    let resource = Resource {
        address: instance.address.clone(),
        name: instance.name.clone(),
        r#type: instance.type_name.clone(),
        module_path: module_path.to_owned(),
        instance_type,
        ..Resource::default()
    };
    Ok((resource, instance_id))
}

/// The attributes that hold a virtual machine's size and its id.
fn machine_attributes(type_name: &str) -> Option<(&'static str, &'static str)> {
    match type_name {
        "aws_instance" => Some(("instance_type", "id")),
        "aws_spot_instance_request" => Some(("instance_type", "spot_instance_id")),
        "azurerm_linux_virtual_machine" | "azurerm_windows_virtual_machine" => {
            Some(("size", "virtual_machine_id"))
        }
        "google_compute_instance" => Some(("machine_type", "instance_id")),
        _ => None,
    }
}
