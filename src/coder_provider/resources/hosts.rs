//! Finds the resources on which an agent runs, or which a `coder_metadata` describes.

use std::{
    cell::OnceCell,
    collections::{HashMap, HashSet},
};

use super::inventory::{Inventory, Object};
use crate::terraform::{
    address::{Address, Mode},
    graph::{Graph, Nearest, Toward},
};

/// Words that stand in a graph's labels where a resource has its type.
const NO_RESOURCES: [&str; 7] = [
    "check", "local", "meta", "module", "output", "provider", "var",
];

/// The instances of one block that share an agent or metadata.
pub struct Host<'a> {
    pub label: &'a str,
    /// Their positions among the resources.
    pub members: &'a [usize],
    /// Whether either end lies in a repeated module, where Coder's provisioner sees nothing.
    pub beyond_coder: bool,
}

/// The nearest resources that can be hosts, in one direction.
pub struct Hosts<'a> {
    /// Positions among the resources, by label and scope.
    members: HashMap<(&'a str, &'a str), Vec<usize>>,
    graph: &'a Graph,
    toward: Toward,
    outside_repeated_modules: Nearest<'a>,
    anywhere: OnceCell<Nearest<'a>>,
}

impl<'a> Hosts<'a> {
    pub fn among(resources: &[&'a Object<'a>], graph: &'a Graph, toward: Toward) -> Self {
        let (mut members, mut labels) = (HashMap::<_, Vec<_>>::new(), Vec::new());
        let positions = resources.iter().enumerate();
        for (position, object) in positions.filter(|(_, it)| can_host(&it.instance.type_name)) {
            let label = object.label.as_str();
            for scope in object.scopes() {
                members.entry((label, scope)).or_default().push(position);
            }
            if !object.in_repeated_module() {
                labels.push(label);
            }
        }
        Self {
            members,
            graph,
            toward,
            outside_repeated_modules: graph.nearest(labels, toward),
            anywhere: OnceCell::new(),
        }
    }

    /// The nearest host. What Coder's provisioner can place stays where it puts it, even if a
    /// repeated module holds a nearer one: working templates rely on that.
    pub fn of(&self, guest: &Object<'a>) -> Option<Host<'_>> {
        if !guest.in_repeated_module()
            && let Some(label) = self.outside_repeated_modules.to(&guest.label)
        {
            return self.host(guest, label, false);
        }
        self.host(guest, self.anywhere().to(&guest.label)?, true)
            .or_else(|| self.search_from(guest))
    }

    /// The host with this label, or else the one nearest to it.
    pub fn through(&self, guest: &Object<'a>, label: &str) -> Option<Host<'_>> {
        self.host(guest, self.anywhere().to(label)?, true)
    }

    fn anywhere(&self) -> &Nearest<'a> {
        let labels = self.members.keys().map(|&(label, _)| label);
        (self.anywhere).get_or_init(|| self.graph.nearest(labels, self.toward))
    }

    /// For the rare guest whose nearest host exists only in other instances of its module.
    fn search_from(&self, guest: &Object<'a>) -> Option<Host<'_>> {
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

    fn host(&self, guest: &Object<'a>, label: &'a str, beyond_coder: bool) -> Option<Host<'_>> {
        let scope = guest.scope_shared_with(label);
        Some(Host {
            label,
            members: self.members.get(&(label, scope))?,
            beyond_coder,
        })
    }
}

/// The nearest dependent block that could be a host outside repeated modules, with or without
/// instances. A module that has no instances at all may be a repeated one, and does not count.
pub fn declared<'g>(inventory: &Inventory, graph: &'g Graph) -> Nearest<'g> {
    // The path of a repeated module has a key, so it matches no label.
    let modules: HashSet<&str> = inventory.sorted().flat_map(Object::scopes).collect();
    let is_eligible = |block: Address| {
        block.mode == Mode::Managed
            && !NO_RESOURCES.contains(&block.type_name)
            && can_host(block.type_name)
            && modules.contains(block.module_path())
    };
    let labels = graph.labels();
    let eligible = labels.filter(|label| Address::parse(label).is_some_and(is_eligible));
    graph.nearest(eligible, Toward::Dependents)
}

pub fn can_host(type_name: &str) -> bool {
    !type_name.starts_with("coder_") || type_name == "coder_external_agent"
}
