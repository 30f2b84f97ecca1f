//! Times the conversion of large workspaces, from the engine's output to the reply.
//!
//! The graph is a chain of diamonds, so the number of paths through it doubles with every four
//! resources. Run `cargo bench --bench convert`.

use std::time::{Duration, Instant};

use provisionerd::internals::{
    coder_provider::resources,
    proto::Resource,
    terraform::{graph::Graph, plan::Plan, values::Instances},
};
use serde_json::{Value, json};

const SIZES: [usize; 2] = [1_000, 10_000];
const RUNS: usize = 31;

fn main() {
    let outputs = SIZES.map(Output::of);
    // The sizes take turns, so that both meet the same load, and neither finds its input still in
    // the processor's caches: a build converts each input once.
    let rounds = [(); RUNS].map(|()| {
        let each = |convert| outputs.each_ref().map(|output| output.time(convert));
        [
            each(Output::convert_plan as Convert),
            each(Output::convert_state),
        ]
    });
    println!("median of {RUNS} {:>9} {:>9}    growth", SIZES[0], SIZES[1]);
    for (kind, name) in ["plan", "state"].into_iter().enumerate() {
        let [small, large] = [0, 1].map(|size| median(rounds.map(|round| round[kind][size])));
        let growth = large.div_duration_f64(small);
        println!("{name:<12} {small:>9.1?} {large:>9.1?} {growth:>8.1}x");
    }
}

fn median(mut times: [Duration; RUNS]) -> Duration {
    times.sort();
    times[RUNS / 2]
}

/// What an engine would print for a workspace.
struct Output {
    size: usize,
    dot: String,
    plan: Vec<u8>,
    state: Vec<u8>,
}

type Convert = fn(&Output, &Graph) -> Vec<Resource>;

impl Output {
    fn of(size: usize) -> Self {
        let workspace = Workspace::of(size);
        Self {
            size,
            dot: workspace.dot(),
            plan: workspace.plan(),
            state: workspace.state(),
        }
    }

    fn convert_plan(&self, graph: &Graph) -> Vec<Resource> {
        let plan = Plan::parse(&self.plan).unwrap();
        resources::from_plan(&plan, graph).unwrap().resources
    }

    fn convert_state(&self, graph: &Graph) -> Vec<Resource> {
        let state = Instances::from_state(&self.state).unwrap();
        resources::from_state(&state, graph).unwrap().resources
    }

    fn time(&self, convert: Convert) -> Duration {
        let start = Instant::now();
        let resources = convert(self, &Graph::parse(&self.dot).unwrap());
        let elapsed = start.elapsed();

        let agents = resources.iter().flat_map(|resource| &resource.agents);
        let apps = agents.flat_map(|agent| &agent.apps).count();
        let described = resources.iter().filter(|it| it.daily_cost == 1).count();
        assert_eq!([resources.len(), apps * 4, described * 4], [self.size; 3]);
        elapsed
    }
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
