//! Finds the resources on which an agent runs, or which a `coder_metadata` describes.

use std::collections::{HashMap, HashSet};

use super::inventory::Object;
use crate::terraform::graph::{Graph, Nearest, Toward};

/// The instances of one block that share an agent or metadata.
pub struct Host<'a> {
    pub label: &'a str,
    /// The module instance to which they are confined; empty for all.
    pub scope: &'a str,
    /// Their positions among the resources.
    pub members: &'a [usize],
    /// Whether either end lies in a repeated module, where Coder's provisioner sees nothing.
    pub beyond_coder: bool,
}

/// The resources that can be hosts, by label and scope.
pub struct Hosts<'a> {
    graph: &'a Graph,
    toward: Toward,
    members: HashMap<(&'a str, &'a str), Vec<usize>>,
    outside_repeated_modules: Nearest<'a>,
    anywhere: Nearest<'a>,
}

impl<'a> Hosts<'a> {
    pub fn new(resources: &[&'a Object<'a>], graph: &'a Graph, toward: Toward) -> Self {
        let mut members: HashMap<_, Vec<usize>> = HashMap::new();
        for (position, object) in resources.iter().enumerate() {
            for scope in object.scopes().filter(|_| can_host(object)) {
                let group = members.entry((object.label.as_str(), scope));
                group.or_default().push(position);
            }
        }
        let eligible = resources.iter().filter(|object| can_host(object));
        let plain = eligible.clone().filter(|it| !it.in_repeated_module());
        Self {
            graph,
            toward,
            members,
            outside_repeated_modules: graph.nearest(plain.map(|it| it.label.as_str()), toward),
            anywhere: graph.nearest(eligible.map(|it| it.label.as_str()), toward),
        }
    }

    /// The nearest host. What Coder's provisioner can place stays where it puts it, even if a
    /// repeated module holds a nearer one: working templates rely on that.
    pub fn of<'s>(&'s self, guest: &Object<'s>) -> Option<Host<'s>> {
        if !guest.in_repeated_module()
            && let Some(label) = self.outside_repeated_modules.to(&guest.label)
        {
            return self.host(guest, label, false);
        }
        let nearest = self.anywhere.to(&guest.label)?;
        self.host(guest, nearest, true)
            .or_else(|| self.search_from(guest))
    }

    /// For the rare guest whose nearest host exists only in other instances of its module.
    fn search_from<'s>(&'s self, guest: &Object<'s>) -> Option<Host<'s>> {
        let mut level = vec![self.graph.find(&guest.label)?];
        let mut seen = HashSet::new();
        while !level.is_empty() {
            let next = level
                .iter()
                .flat_map(|&node| self.graph.neighbours(node, self.toward));
            level = next.copied().filter(|&node| seen.insert(node)).collect();
            let hosts = level
                .iter()
                .filter_map(|&node| self.host(guest, self.graph.label(node), true));
            if let Some(host) = hosts.min_by_key(|host| host.label) {
                return Some(host);
            }
        }
        None
    }

    fn host<'s>(
        &'s self,
        guest: &Object<'s>,
        label: &'s str,
        beyond_coder: bool,
    ) -> Option<Host<'s>> {
        let scope = guest.scope_shared_with(label);
        Some(Host {
            label,
            scope,
            members: self.members.get(&(label, scope))?,
            beyond_coder,
        })
    }
}

fn can_host(resource: &Object) -> bool {
    let type_name = &resource.instance.type_name;
    !type_name.starts_with("coder_") || type_name == "coder_external_agent"
}
