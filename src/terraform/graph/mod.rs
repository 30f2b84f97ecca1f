//! The dependency graph that `terraform graph -type=plan` prints.

mod dot;

use std::collections::{HashMap, VecDeque};

pub use dot::GraphError;

/// A node of one [`Graph`].
#[derive(Clone, Copy, Debug, Eq, Hash, PartialEq)]
pub struct Node(usize);

/// Which edges of a node to follow.
#[derive(Clone, Copy, Debug)]
pub enum Toward {
    Dependencies,
    Dependents,
}

/// What depends on what. The engine has removed every edge that a longer path implies.
#[derive(Clone, Debug, Default)]
pub struct Graph {
    vertices: Vec<Vertex>,
    blocks: HashMap<String, Node>,
}

#[derive(Clone, Debug, Default)]
struct Vertex {
    label: String,
    dependencies: Vec<Node>,
    dependents: Vec<Node>,
}

impl Graph {
    pub fn parse(dot: &str) -> Result<Self, GraphError> {
        let digraph = dot::read(dot)?;
        let mut graph = Self {
            vertices: Vec::with_capacity(digraph.nodes.len()),
            blocks: HashMap::with_capacity(digraph.nodes.len()),
        };
        for name in digraph.nodes {
            graph.add(name);
        }
        for (from, to) in digraph.edges {
            graph.vertices[from].dependencies.push(Node(to));
            graph.vertices[to].dependents.push(Node(from));
        }
        Ok(graph)
    }

    /// Adds a node named like `[root] LABEL (ROLE)`. Roles such as `close` and `orphan` mark
    /// further nodes of a label, which do not stand for its block.
    fn add(&mut self, name: &str) {
        let name = name.strip_prefix("[root] ").unwrap_or(name);
        let (label, role) = name.split_once(' ').unwrap_or((name, ""));
        let node = Node(self.vertices.len());
        if role == "(expand)" || (role.is_empty() && !self.blocks.contains_key(label)) {
            self.blocks.insert(label.to_owned(), node);
        }
        self.vertices.push(Vertex {
            label: label.to_owned(),
            ..Vertex::default()
        });
    }

    /// The node of the block with this label, which is its address without instance keys.
    pub fn find(&self, label: &str) -> Option<Node> {
        self.blocks.get(label).copied()
    }

    pub fn label(&self, node: Node) -> &str {
        &self.vertices[node.0].label
    }

    /// The labels of all blocks, in no order.
    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.blocks.keys().map(String::as_str)
    }

    pub fn neighbours(&self, node: Node, toward: Toward) -> &[Node] {
        match toward {
            Toward::Dependencies => &self.vertices[node.0].dependencies,
            Toward::Dependents => &self.vertices[node.0].dependents,
        }
    }

    /// Finds for every node at once the target that it reaches over the fewest edges. Ties go to
    /// the smallest label.
    pub fn nearest<'a>(
        &self,
        targets: impl IntoIterator<Item = &'a str>,
        toward: Toward,
    ) -> Nearest<'_> {
        let back = match toward {
            Toward::Dependencies => Toward::Dependents,
            Toward::Dependents => Toward::Dependencies,
        };
        let mut targets: Vec<&str> = targets.into_iter().collect();
        // They mostly come in order, which this sort notices.
        targets.sort();
        targets.dedup();
        // One search spreads from all targets. Each level of its queue stays in the order of the
        // targets, so the first to arrive at a node is the one that wins the tie.
        let mut queue: VecDeque<Node> = targets.iter().filter_map(|t| self.find(t)).collect();
        let mut found = vec![None; self.vertices.len()];
        for &target in &queue {
            found[target.0] = Some(target);
        }
        while let Some(node) = queue.pop_front() {
            for &next in self.neighbours(node, back) {
                if found[next.0].is_none() {
                    found[next.0] = found[node.0];
                    queue.push_back(next);
                }
            }
        }
        Nearest { graph: self, found }
    }
}

/// The outcome of [`Graph::nearest`].
#[derive(Debug)]
pub struct Nearest<'a> {
    graph: &'a Graph,
    found: Vec<Option<Node>>,
}

impl<'a> Nearest<'a> {
    /// The label of the target nearest to the block with this label.
    pub fn to(&self, label: &str) -> Option<&'a str> {
        let target = self.found[self.graph.find(label)?.0]?;
        Some(self.graph.label(target))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    const SAMPLE: &str = r#"digraph {
	compound = "true"
	subgraph "root" {
		"[root] a.é (expand)" [label = "a.é", shape = "box"]
		"[root] gone.x (orphan)" [label = "gone.x", shape = "box"]
		"[root] provider[\"h/n/t\"]" [label = "provider[\"h/n/t\"]", shape = "diamond"]
		"[root] a.é (expand)" -> "[root] module.m.var.v (expand, input)"
		"[root] module.m.var.v (expand, input)" -> "[root] provider[\"h/n/t\"]"
		"[root] provider[\"h/n/t\"] (close)" -> "[root] a.é (expand)"
	}
}
"#;

    #[test]
    fn reads_nodes_and_edges_between_warnings() {
        let text = format!("Warning: \"overrides\n\n{SAMPLE}\n╷ \" more").replace('\n', "\r\n");
        let graph = Graph::parse(&text).unwrap();
        let needs = graph.neighbours(graph.find("a.é").unwrap(), Toward::Dependencies);
        let needs: Vec<_> = needs.iter().map(|&node| graph.label(node)).collect();
        assert_eq!(needs, ["module.m.var.v"]);
        assert_eq!(graph.find("gone.x"), None);
        assert_eq!(graph.vertices.len(), 5);
    }

    #[test]
    fn a_cut_graph_is_an_error() {
        for (end, _) in SAMPLE.trim_end().char_indices() {
            assert!(Graph::parse(&SAMPLE[..end]).is_err(), "{end}");
        }
    }

    #[test]
    fn deep_nesting_needs_no_stack() {
        let text = format!("digraph {}a{}", "{".repeat(200_000), "}".repeat(200_000));
        assert!(Graph::parse(&text).unwrap().find("a").is_some());
    }

    /// The definition of "nearest", one level at a time.
    fn nearest_by_levels(edges: &[(u8, u8)], targets: &[u8], from: u8) -> Option<u8> {
        let mut level = vec![from];
        for _ in 0..10 {
            if let Some(&found) = level.iter().filter(|node| targets.contains(node)).min() {
                return Some(found);
            }
            let leaving = edges.iter().filter(|(from, _)| level.contains(from));
            level = leaving.map(|&(_, to)| to).collect();
        }
        None
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn any_text_gives_a_consistent_graph_or_an_error(
            body in r#"([\]\[{}"\\=;,\n é-]|->|a|subgraph){0,30}"#,
        ) {
            if let Ok(graph) = Graph::parse(&format!("digraph {{{body}}}")) {
                for label in graph.labels() {
                    prop_assert_eq!(graph.nearest([label], Toward::Dependents).to(label), Some(label));
                }
            }
        }

        #[test]
        fn one_search_agrees_with_a_search_per_node(
            edges in vec((0..10u8, 0..10u8), 0..25),
            targets in vec(0..10u8, 0..4),
        ) {
            let lines: String = edges.iter().map(|(from, to)| format!("{from} -> {to}\n")).collect();
            let graph = Graph::parse(&format!("digraph {{ 9 8 7 6 5 4 3 2 1 0 {lines} }}")).unwrap();
            let labels: Vec<String> = targets.iter().map(u8::to_string).collect();
            let nearest = graph.nearest(labels.iter().map(String::as_str), Toward::Dependencies);
            for from in 0..10 {
                let expected = nearest_by_levels(&edges, &targets, from).map(|n| n.to_string());
                prop_assert_eq!(nearest.to(&from.to_string()), expected.as_deref());
            }
        }
    }
}
