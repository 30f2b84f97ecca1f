//! Which resources may exist although no state has them.

use std::collections::HashMap;

use serde::Deserialize;

use super::{creations::Creations, entry::Creation};
use crate::terraform::values::{Instance, Instances};

/// What there is to go by after an apply that did not succeed.
pub struct Evidence<'a> {
    pub planned: &'a [Creation],
    pub creations: &'a Creations,
    /// Those of the newest state, unless that is in a backend, encrypted, or from before the apply.
    pub instances: Option<&'a Instances>,
    /// Whether the engine lived to write its last state, and that is the one which was found.
    pub is_final: bool,
}

impl Evidence<'_> {
    /// The resources whose creation began and that the state does not vouch for.
    pub fn possibly_existing(&self) -> Vec<String> {
        let planned: HashMap<_, _> = self.planned.iter().map(|it| (&it.address, it)).collect();
        let instances = self.instances.map(Instances::as_slice).unwrap_or_default();
        let saved: HashMap<_, _> = instances.iter().map(|it| (&it.address, it)).collect();
        let mut in_doubt = Vec::new();
        for address in &self.creations.begun {
            let plan = planned.get(address).copied();
            if !self.is_saved(address, plan, saved.get(address).copied()) {
                in_doubt.push(plan.map_or(address.as_str(), shown).to_owned());
            }
        }
        in_doubt
    }

    /// The planned creations that were not seen to begin.
    pub fn unseen(&self) -> Vec<String> {
        let unseen = self
            .planned
            .iter()
            .filter(|it| !self.creations.begun.contains(&it.address));
        unseen.map(|creation| shown(creation).to_owned()).collect()
    }

    fn is_saved(&self, address: &str, plan: Option<&Creation>, saved: Option<&Instance>) -> bool {
        let was_finished = self.is_final && self.creations.finished.contains(address);
        let Some(saved) = saved else {
            return self.instances.is_none() && was_finished;
        };
        // Under the address of a replacement, the state may still have the old object.
        plan.and_then(|plan| plan.replaces.as_ref())
            .is_none_or(|old| {
                let has_other_id = old
                    .id
                    .as_ref()
                    .zip(id_of(saved))
                    .is_some_and(|(old, new)| *old != new);
                was_finished || has_other_id || (self.is_final && old.destroyed_first)
            })
    }
}

fn shown(creation: &Creation) -> &str {
    creation.masked.as_ref().unwrap_or(&creation.address)
}

fn id_of(instance: &Instance) -> Option<String> {
    #[derive(Deserialize)]
    struct Values {
        id: String,
    }
    let Values { id } = serde_json::from_str(instance.values.as_ref()?.get()).ok()?;
    Some(id)
}

/// The warning for resources that no state vouches for.
pub fn possibly_existing_warning(addresses: &[String]) -> Option<String> {
    let warning = "These resources were begun but may not have been saved, and possibly exist";
    (!addresses.is_empty()).then(|| format!("{warning}: {}", listing(addresses)))
}

/// Addresses for a message, which need not hold thousands.
pub fn listing(addresses: &[String]) -> String {
    const NAMED: usize = 200;
    match addresses.split_at_checked(NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => addresses.join(", "),
    }
}
