//! `coder_metadata`: the items, icon and cost of a resource.

use std::collections::HashMap;

use super::{attributes::Attributes, error::ConvertError, hosts::Hosts, inventory::Inventory};
use crate::proto::{Resource, resource::Metadata};

/// Gives each description to its host. As in Coder, the graph decides and `resource_id` does not:
/// ids are unknown in a first plan, and not unique.
pub fn attach<'a>(
    inventory: &Inventory<'a>,
    hosts: &Hosts<'a>,
    resources: &mut [Resource],
) -> Result<(), ConvertError> {
    let mut placed = Vec::new();
    for (object, description) in inventory.convert("coder_metadata", description)? {
        placed.extend(hosts.of(object).map(|host| (object, host, description)));
    }
    // What Coder's provisioner ignores comes last and yields, so that it breaks no template.
    placed.sort_by_key(|(_, host, _)| host.beyond_coder);

    let mut claims = HashMap::new();
    let mut described = vec![false; resources.len()];
    for (object, host, description) in placed {
        let address = &object.instance.address;
        match claims.insert((host.label, host.scope), address) {
            Some(_) if host.beyond_coder => continue,
            Some(first) => {
                return Err(ConvertError::DuplicateMetadata {
                    label: host.label.to_owned(),
                    first: first.clone(),
                    second: address.clone(),
                });
            }
            None => {}
        }
        for &member in host.members {
            if !std::mem::replace(&mut described[member], true) {
                describe(&mut resources[member], &description);
            }
        }
    }
    Ok(())
}

/// Each instance counts once, however many instances its host has, and also without a host.
pub fn daily_cost(inventory: &Inventory) -> Result<i32, ConvertError> {
    let costs = inventory.convert("coder_metadata", |it| it.int32("daily_cost"))?;
    let costs = costs.into_iter().map(|(_, cost)| cost);
    Ok(costs.fold(0, i32::saturating_add))
}

/// A resource with only the fields that metadata sets.
fn description(metadata: &Attributes) -> Result<Resource, ConvertError> {
    Ok(Resource {
        hide: metadata.flag("hide")?,
        icon: metadata.text("icon")?,
        daily_cost: metadata.int32("daily_cost")?,
        metadata: metadata.blocks("item", |item| {
            Ok(Metadata {
                key: item.text("key")?,
                value: item.text("value")?,
                sensitive: item.flag("sensitive")?,
                is_null: item.flag("is_null")?,
            })
        })?,
        ..Resource::default()
    })
}

fn describe(resource: &mut Resource, description: &Resource) {
    resource.hide = description.hide;
    resource.icon.clone_from(&description.icon);
    resource.daily_cost = description.daily_cost;
    resource.metadata.clone_from(&description.metadata);
}
