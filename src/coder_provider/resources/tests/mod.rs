//! The rules of conversion, on plans that are spelled out by hand.

mod fields;
mod hosts;
mod parents;
mod replacements;

use serde_json::{Value, json};

use super::*;
use crate::terraform::address::Address;

/// What an engine would report about a template.
#[derive(Default)]
struct Sketch {
    instances: Vec<Value>,
    dot: String,
    configuration: Value,
}

impl Sketch {
    /// Takes instances without attributes, separated by spaces.
    fn new(addresses: &str) -> Self {
        let add = |sketch: Self, address| sketch.with(address, json!({}));
        addresses.split_whitespace().fold(Self::default(), add)
    }

    fn with(mut self, address: &str, values: Value) -> Self {
        let parsed = Address::parse(address).unwrap();
        self.dot += &format!("\"[root] {} (expand)\"\n", parsed.label());
        self.instances.push(json!({
            "address": address, "mode": format!("{:?}", parsed.mode).to_lowercase(),
            "type": parsed.type_name, "name": parsed.name, "values": values,
        }));
        self
    }

    /// Takes labels separated by spaces, each of which depends on the next.
    fn chain(mut self, labels: &str) -> Self {
        let node = |label| format!("\"[root] {label} (expand)\"");
        let nodes: Vec<_> = labels.split_whitespace().map(node).collect();
        self.dot += &nodes.join(" -> ");
        self
    }

    fn configured(mut self, root_module: Value) -> Self {
        self.configuration = json!({"root_module": root_module});
        self
    }

    fn graph(&self) -> Graph {
        Graph::parse(&format!("digraph {{ {} }}", self.dot)).unwrap()
    }

    fn convert(&self) -> Result<PlanComplete, ConvertError> {
        let plan = json!({
            "planned_values": {"root_module": {"resources": self.instances}},
            "configuration": self.configuration,
        });
        let plan = Plan::parse(plan.to_string().as_bytes()).unwrap();
        from_plan(&plan, &self.graph())
    }

    fn error(&self) -> String {
        self.convert().unwrap_err().to_string()
    }

    /// Who belongs to whom, as paths from a resource to each agent, devcontainer and app.
    fn family(&self) -> Vec<String> {
        let mut paths = Vec::new();
        for resource in self.convert().unwrap().resources {
            for agent in resource.agents {
                let path = format!("{} {}", resource.address, agent.name);
                paths.push(path.clone());
                paths.extend(agent.apps.iter().map(|app| format!("{path} {}", app.slug)));
                for container in agent.devcontainers {
                    let path = format!("{path} {}{}", container.name, container.workspace_folder);
                    paths.push(path.clone());
                    paths.extend(
                        container
                            .apps
                            .iter()
                            .map(|it| format!("{path} {}", it.slug)),
                    );
                }
            }
        }
        paths
    }
}

#[test]
fn one_state_gives_the_same_bytes_a_hundred_times() {
    let map: Value = ('a'..='z').map(|c| (c.to_string(), "a value")).collect();
    let mut sketch = Sketch::new("vm.z vm.y[0] vm.y[1]");
    for n in 0..5 {
        let id = format!("id-{n}");
        sketch = sketch
            .with(&format!("coder_agent.a{n}"), json!({"id": id, "env": map}))
            .with(
                &format!("coder_app.p{n}"),
                json!({"id": id, "agent_id": id}),
            )
            .with(&format!("coder_env.e{n}"), json!({"name": id}))
            .with(&format!("data.coder_external_auth.x{n}"), json!({"id": id}))
            .with(&format!("data.coder_parameter.r{n}"), json!({"name": id}))
            .chain(&format!("vm.z coder_agent.a{n}"))
            .chain(&format!("vm.y coder_agent.a{n}"))
            .chain(&format!("coder_env.e0 coder_agent.a{n}"));
    }
    let show = json!({"values": {"root_module": {"resources": sketch.instances}}}).to_string();
    let encode = || {
        let instances = Instances::from_show(show.as_bytes()).unwrap();
        prost::Message::encode_to_vec(&from_state(&instances, &sketch.graph()).unwrap())
    };
    let first = encode();
    assert!(first.len() > 2000, "the agents have hosts");
    assert!((0..100).all(|_| encode() == first));
}
