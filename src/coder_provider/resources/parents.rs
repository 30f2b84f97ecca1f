//! Finds the agent or devcontainer that an `agent_id` names, also before any id is known.

use std::collections::{HashMap, HashSet, VecDeque};

use super::{error::ConvertError, inventory::Object};
use crate::terraform::{
    address::Address,
    graph::{Graph, Nearest, Toward},
    plan::{Reference, References},
};

/// How many references are followed for one block, which keeps the whole linear. Beyond that the
/// graph decides.
const LONGEST_TRAIL: usize = 1024;

/// How many of the keys met on the way are tried for choosing among several parents.
const MOST_HINTS: usize = 8;

/// An agent or devcontainer, with the id by which children name it. An unknown id is empty.
type Parent<'a> = (&'a Object<'a>, String);

/// An index of a list of parents.
pub struct Parents<'a> {
    graph: &'a Graph,
    references: &'a References,
    keys: Vec<Option<&'a str>>,
    by_id: HashMap<String, usize>,
    /// Those with unknown ids, by label, scope and any key or name that can single them out.
    pending: HashMap<(&'a str, &'a str, Option<&'a str>), usize>,
    nearest: Nearest<'a>,
    trails: HashMap<&'a str, Trail<'a>>,
}

/// Where the `agent_id` of one block leads.
#[derive(Default)]
struct Trail<'a> {
    /// Parents, the likeliest first. An expression can mention several.
    leads: Vec<Stop<'a>>,
    /// Keys and attribute names met on the way, as in `local.agents["gpu"]`.
    hints: Vec<&'a str>,
}

/// One reference on a trail.
#[derive(Clone, Copy, Default, Eq, Hash, Ord, PartialEq, PartialOrd)]
struct Stop<'a> {
    label: &'a str,
    key: Option<&'a str>,
    attribute: Option<&'a str>,
}

impl<'a> Stop<'a> {
    fn at(label: &'a str) -> Self {
        Self {
            label,
            ..Self::default()
        }
    }
}

/// What to do at a stop.
enum Turn {
    Arrive,
    Follow,
    /// The id passes through something opaque, such as another resource.
    AskGraph,
    Ignore,
}

impl<'a> Parents<'a> {
    pub fn new(parents: &[Parent<'a>], graph: &'a Graph, references: &'a References) -> Self {
        let (mut by_id, mut pending, mut weaker) = (HashMap::new(), HashMap::new(), Vec::new());
        for (position, (object, id)) in parents.iter().enumerate() {
            if !id.is_empty() {
                by_id.entry(id.clone()).or_insert(position);
                continue;
            }
            let label = object.label.as_str();
            for scope in object.scopes() {
                for key in [None, object.key()] {
                    pending.entry((label, scope, key)).or_insert(position);
                }
                let names = object.module_keys().chain([object.instance.name.as_str()]);
                weaker.extend(names.map(|name| ((label, scope, Some(name)), position)));
            }
        }
        for (entry, position) in weaker {
            pending.entry(entry).or_insert(position);
        }
        let labels = pending.keys().map(|&(label, ..)| label);
        Self {
            graph,
            references,
            keys: parents.iter().map(|(object, _)| object.key()).collect(),
            by_id,
            nearest: graph.nearest(labels, Toward::Dependencies),
            pending,
            trails: HashMap::new(),
        }
    }

    /// Adds each child to the list at its parent's position. One without a parent is dropped.
    pub fn distribute<T>(
        &mut self,
        children: Vec<(&'a Object<'a>, T)>,
        lists: &mut [&mut Vec<T>],
    ) -> Result<(), ConvertError> {
        for (object, child) in children {
            if let Some(position) = self.of(object)? {
                lists[position].push(child);
            }
        }
        Ok(())
    }

    fn of(&mut self, child: &'a Object<'a>) -> Result<Option<usize>, ConvertError> {
        let id = child.attributes()?.text("agent_id")?;
        if !id.is_empty() {
            return Ok(self.by_id.get(&id).copied());
        }
        let label = child.label.as_str();
        if !self.trails.contains_key(label) {
            self.trails.insert(label, self.trace(label));
        }
        Ok(self.choose(child, &self.trails[label]))
    }

    /// Picks among the instances that a trail leads to. With `x[each.key]` and its like, child and
    /// parent share a key.
    fn choose(&self, child: &Object<'a>, trail: &Trail<'a>) -> Option<usize> {
        let written = trail.hints.iter().copied().take(MOST_HINTS);
        let hints = written.chain(child.key()).chain(child.module_keys());
        hints.map(Some).chain([None]).find_map(|hint| {
            trail.leads.iter().find_map(|lead| {
                let scope = child.scope_shared_with(lead.label);
                let found = *self.pending.get(&(lead.label, scope, hint.or(lead.key)))?;
                // No hint overrules a key that is written out.
                (lead.key.is_none() || lead.key == self.keys[found]).then_some(found)
            })
        })
    }

    /// Follows a block's `agent_id` through variables, locals and outputs.
    fn trace(&self, start: &'a str) -> Trail<'a> {
        let (mut trail, mut guesses) = (Trail::default(), Vec::new());
        let mut queue = VecDeque::from([Stop {
            attribute: Some("agent_id"),
            ..Stop::at(start)
        }]);
        let mut seen = HashSet::new();
        while let Some(stop) = queue.pop_front() {
            match self.turn(stop.label, stop.attribute) {
                Turn::Arrive => trail.leads.push(stop),
                Turn::Follow if seen.len() < LONGEST_TRAIL => {
                    trail
                        .hints
                        .extend(stop.key.into_iter().chain(stop.attribute));
                    let next = self.sources(stop.label).into_iter();
                    queue.extend(next.filter(|&source| seen.insert(source)));
                }
                Turn::Follow | Turn::AskGraph => guesses.extend(self.nearest.to(stop.label)),
                Turn::Ignore => {}
            }
        }
        if trail.leads.is_empty() {
            trail.leads.extend(guesses.into_iter().map(Stop::at));
        }
        let nearest = self.nearest.to(start);
        trail
            .leads
            .sort_by_key(|&it| (Some(it.label) != nearest, it));
        trail.leads.dedup();
        trail
    }

    fn turn(&self, label: &str, attribute: Option<&str>) -> Turn {
        let type_name = Address::parse(label).map_or("", |address| address.type_name);
        let is_pending = self.pending.contains_key(&(label, "", None));
        let is_described = self.references.of(label).is_some();
        match (type_name, attribute) {
            ("local", _) => Turn::Follow,
            ("var" | "output", _) | (_, Some("agent_id")) if is_described => Turn::Follow,
            ("coder_agent", None | Some("id"))
            | ("coder_devcontainer", None | Some("subagent_id"))
                if is_pending =>
            {
                Turn::Arrive
            }
            (_, Some("agent_id")) => Turn::AskGraph,
            ("coder_agent" | "coder_devcontainer", Some(_)) => Turn::Ignore,
            _ => Turn::AskGraph,
        }
    }

    /// What a value is made from. For locals only the graph tells.
    fn sources(&self, label: &str) -> Vec<Stop<'a>> {
        let Some(references) = self.references.of(label) else {
            let graph = self.graph;
            let node = graph.find(label).into_iter();
            let sources = node.flat_map(|node| graph.neighbours(node, Toward::Dependencies));
            return sources.map(|&node| Stop::at(graph.label(node))).collect();
        };
        let stop = |reference: &'a Reference| Stop {
            label: &reference.label,
            key: reference.key.as_deref(),
            attribute: reference.attribute.as_deref(),
        };
        references.iter().map(stop).collect()
    }
}
