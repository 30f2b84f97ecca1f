//! Finds the instance that a `resource_id` names, also before any id is known.

use std::{collections::HashMap, slice};

use super::{
    hosts::{Hosts, can_host},
    inventory::Object,
};
use crate::terraform::plan::References;

/// An index of the resources that can be hosts. It holds their positions, in address order.
pub struct NamedHosts<'a> {
    hosts: &'a Hosts<'a>,
    references: &'a References,
    by_id: HashMap<String, Vec<usize>>,
    /// By label, scope, and the instance's key or that of a module around it.
    by_key: HashMap<(&'a str, &'a str, &'a str), usize>,
}

impl<'a> NamedHosts<'a> {
    pub fn new(
        resources: &[&'a Object<'a>],
        hosts: &'a Hosts<'a>,
        references: &'a References,
    ) -> Self {
        let (mut by_id, mut by_key) = (HashMap::<_, Vec<_>>::new(), HashMap::new());
        let positions = resources.iter().enumerate();
        for (position, object) in positions.filter(|(_, it)| can_host(&it.instance.type_name)) {
            // Any provider's resource can be a host, and need not have a text as its `id`.
            let id = object.attributes().and_then(|it| it.text("id"));
            if let Some(id) = id.ok().filter(|id| !id.is_empty()) {
                by_id.entry(id).or_default().push(position);
            }
            if let Some(key) = object.key().or_else(|| object.module_keys().next()) {
                for scope in object.scopes() {
                    let entry = by_key.entry((object.label.as_str(), scope, key));
                    entry.or_insert(position);
                }
            }
        }
        Self {
            hosts,
            references,
            by_id,
            by_key,
        }
    }

    /// The instance with this id. Where that is unknown, or not one instance's alone, the
    /// expression tells as much as it can.
    pub fn of(&self, guest: &Object<'a>, id: &str) -> &[usize] {
        let written = self.as_written(guest);
        let Some(with_id) = self.by_id.get(id) else {
            return written;
        };
        let agreed = written.iter().find(|at| with_id.binary_search(at).is_ok());
        slice::from_ref(agreed.unwrap_or(&with_id[0]))
    }

    /// With `x[count.index]` and its like, guest and host share a key.
    fn as_written(&self, guest: &Object<'a>) -> &[usize] {
        let mut mentioned = self.references.of(&guest.label).into_iter().flatten();
        let referred = mentioned.find_map(|it| {
            let host = self.hosts.through(guest, &it.label)?;
            Some((host, it.key.as_deref()))
        });
        let Some((host, key)) = referred.or_else(|| Some((self.hosts.of(guest)?, None))) else {
            return &[];
        };
        let scope = guest.scope_shared_with(host.label);
        let mut keys = key.or(guest.key()).into_iter().chain(guest.module_keys());
        let keyed = keys.find_map(|key| self.by_key.get(&(host.label, scope, key)));
        keyed.map_or(host.members, slice::from_ref)
    }
}
