//! Times the conversion of large workspaces, from the engine's output to the reply.
//!
//! The graph is a chain of diamonds, so the number of paths through it doubles with every four
//! resources. Run `cargo bench --bench convert`.

use std::{
    hint::black_box,
    time::{Duration, Instant},
};

use provisionerd::internals::{
    proto::Resource,
    resources,
    terraform::{graph::Graph, plan::Plan, values::Instances},
};
use serde_json::{Value, json};

const RUNS: usize = 21;

fn main() {
    println!("resources   input      plan     state   (median of {RUNS})");
    let [small, large] = [1_000, 10_000].map(|size| {
        let workspace = Workspace::of(size);
        let (dot, plan, state) = (workspace.dot(), workspace.plan(), workspace.state());
        let of_plan = median(size, || {
            let (plan, graph) = (Plan::parse(&plan).unwrap(), Graph::parse(&dot).unwrap());
            resources::from_plan(&plan, &graph).unwrap().resources
        });
        let of_state = median(size, || {
            let state = Instances::from_state(&state).unwrap();
            let graph = Graph::parse(&dot).unwrap();
            resources::from_state(&state, &graph).unwrap().resources
        });
        let megabytes = (dot.len() + plan.len()) as f64 / 1e6;
        println!("{size:>9} {megabytes:>4.1} MB {of_plan:>9.1?} {of_state:>9.1?}");
        [of_plan, of_state]
    });
    let [plan, state] = [0, 1].map(|at| large[at].div_duration_f64(small[at]));
    println!("{:>17} {plan:>8.1}x {state:>8.1}x", "growth");
}

fn median(size: usize, convert: impl Fn() -> Vec<Resource>) -> Duration {
    let resources = convert();
    let agents = resources.iter().flat_map(|resource| &resource.agents);
    assert_eq!(resources.len(), size);
    assert_eq!(
        agents.map(|agent| agent.apps.len()).sum::<usize>(),
        size / 4
    );
    assert_eq!(
        resources
            .iter()
            .map(|it| it.daily_cost as usize)
            .sum::<usize>(),
        size / 4
    );

    let mut times = [(); RUNS].map(|()| {
        let start = Instant::now();
        black_box(convert());
        start.elapsed()
    });
    times.sort();
    times[RUNS / 2]
}

/// Diamonds of four resources, each with an agent, an app and metadata on top of that.
#[derive(Default)]
struct Workspace {
    blocks: Vec<Block>,
}

struct Block {
    type_name: &'static str,
    name: String,
    needs: Vec<String>,
    values: Value,
}

impl Block {
    fn address(&self) -> String {
        format!("{}.{}", self.type_name, self.name)
    }
}

impl Workspace {
    fn of(size: usize) -> Self {
        let mut workspace = Self::default();
        let mut previous = None;
        for n in 0..size / 4 {
            let mut add = |type_name, name, needs: &[&String], values| {
                let block = Block {
                    type_name,
                    name: format!("{name}{n}"),
                    needs: needs.iter().copied().cloned().collect(),
                    values,
                };
                let address = block.address();
                workspace.blocks.push(block);
                address
            };
            let id = format!("id-{n}");
            let disk = || json!({"id": id, "triggers": {"size": "100", "zone": "north"}});
            let agent = json!({"id": id, "os": "linux", "arch": "amd64", "auth": "token"});
            let agent = add("coder_agent", "agent", &[], agent);
            add("coder_app", "app", &[&agent], json!({"agent_id": id}));
            let needs: Vec<_> = previous.iter().chain([&agent]).collect();
            let top = add("null_resource", "top", &needs, disk());
            let left = add("null_resource", "left", &[&top], disk());
            let right = add("null_resource", "right", &[&top], disk());
            let bottom = add("null_resource", "bottom", &[&left, &right], disk());
            add(
                "coder_metadata",
                "about",
                &[&bottom],
                json!({"daily_cost": 1}),
            );
            previous = Some(bottom);
        }
        workspace
    }

    fn dot(&self) -> String {
        let mut dot = "digraph {\n\tsubgraph \"root\" {\n".to_owned();
        for block in &self.blocks {
            let label = block.address();
            let node = format!("\t\t\"[root] {label} (expand)\"");
            dot += &format!("{node} [label = \"{label}\", shape = \"box\"]\n");
            for need in &block.needs {
                dot += &format!("{node} -> \"[root] {need} (expand)\"\n");
            }
        }
        dot + "\t}\n}\n"
    }

    /// A first plan, in which no id is known.
    fn plan(&self) -> Vec<u8> {
        let (mut planned, mut changes, mut configured) = (Vec::new(), Vec::new(), Vec::new());
        for block in &self.blocks {
            let mut values = block.values.clone();
            let known = values.as_object_mut().unwrap();
            known.remove("id");
            let expressions = match known.remove("agent_id") {
                Some(_) => json!({"agent_id": {"references": [format!("{}.id", block.needs[0])]}}),
                None => json!({}),
            };
            let with = |key: &str, value| {
                json!({
                    "address": block.address(), "mode": "managed",
                    "type": block.type_name, "name": block.name, key: value,
                })
            };
            changes.push(with(
                "change",
                json!({"actions": ["create"], "after": values}),
            ));
            configured.push(with("expressions", expressions));
            planned.push(with("values", values));
        }
        let plan = json!({
            "planned_values": {"root_module": {"resources": planned}},
            "resource_changes": changes,
            "configuration": {"root_module": {"resources": configured}},
        });
        plan.to_string().into_bytes()
    }

    fn state(&self) -> Vec<u8> {
        let stored = |block: &Block| {
            json!({
                "mode": "managed", "type": block.type_name, "name": block.name,
                "instances": [{"attributes": block.values}],
            })
        };
        let resources: Vec<Value> = self.blocks.iter().map(stored).collect();
        serde_json::to_vec_pretty(&json!({"version": 4, "resources": resources})).unwrap()
    }
}
