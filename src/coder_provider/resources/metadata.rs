//! `coder_metadata`: the items, icon and cost of a resource.

use std::{cell::LazyCell, collections::HashSet};

use prost::Message;

use super::{
    attributes::Attributes,
    error::ConvertError,
    hosts::{Host, Hosts},
    inventory::{Inventory, Object},
    named_hosts::NamedHosts,
};
use crate::{
    limits,
    proto::{Resource, resource::Metadata},
    terraform::{
        graph::{Graph, Toward},
        plan::References,
    },
};

/// One instance of `coder_metadata`.
struct Claim<'a> {
    object: &'a Object<'a>,
    resource_id: String,
    description: Resource,
    /// Where Coder's provisioner puts it, unless it ignores it.
    in_coder: Option<Host<'a>>,
}

/// Describes the resources, which were made from `objects`.
///
/// Coder's provisioner goes by the graph alone. What it places stays there, as working templates
/// rely on that. What it ignores goes by `resource_id`, and so does everything if it would fail.
pub fn attach<'a>(
    inventory: &Inventory<'a>,
    objects: &[&Object<'a>],
    graph: &Graph,
    references: &References,
    resources: &mut [Resource],
) -> Result<(), ConvertError> {
    let hosts = Hosts::among(objects, graph, Toward::Dependencies);
    let claims = claims(inventory, &hosts)?;
    let mut taken = HashSet::new();
    let mut placed = claims.iter().flat_map(|claim| &claim.in_coder);
    let coder_fails = placed.any(|host| !taken.insert(host.label));

    let named = LazyCell::new(|| NamedHosts::new(objects, &hosts, references));
    let mut holders: Vec<Option<&Claim>> = vec![None; resources.len()];
    let mut room = limits::RESOURCE_METADATA;
    for claim in &claims {
        let members = match &claim.in_coder {
            Some(host) if !coder_fails => host.members,
            _ => named.of(claim.object, &claim.resource_id),
        };
        let copies = claim.description.encoded_len() * members.len();
        room = room.checked_sub(copies).ok_or_else(|| claim.too_large())?;
        for &member in members {
            match holders[member] {
                None => {
                    holders[member] = Some(claim);
                    describe(&mut resources[member], &claim.description);
                }
                Some(first) if members.len() == 1 => claim.yield_to(first, objects[member])?,
                Some(_) => {}
            }
        }
    }
    Ok(())
}

/// What Coder's provisioner ignores comes last, so that it displaces nothing.
fn claims<'a>(
    inventory: &'a Inventory,
    hosts: &'a Hosts<'a>,
) -> Result<Vec<Claim<'a>>, ConvertError> {
    let mut claims = Vec::new();
    for object in inventory.of_type("coder_metadata") {
        let attributes = object.attributes()?;
        claims.push(Claim {
            object,
            resource_id: attributes.text("resource_id")?,
            description: description(&attributes)?,
            in_coder: hosts.of(object).filter(|host| !host.beyond_coder),
        });
    }
    claims.sort_by_key(|claim| claim.in_coder.is_none());
    Ok(claims)
}

impl Claim<'_> {
    fn too_large(&self) -> ConvertError {
        let address = self.object.instance.address.clone();
        ConvertError::TooMuchMetadata { address }
    }

    /// Two that name one resource are an error, unless Coder's provisioner lets the template pass.
    fn yield_to(&self, first: &Self, host: &Object) -> Result<(), ConvertError> {
        if self.in_coder.is_none() || self.resource_id != first.resource_id {
            return Ok(());
        }
        Err(ConvertError::DuplicateMetadata {
            label: host.label.clone(),
            first: first.object.instance.address.clone(),
            second: self.object.instance.address.clone(),
        })
    }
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
        metadata: metadata.keyed_blocks("item", "key", |item| {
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
