//! Draws resources with their agents, and what belongs to each agent.

use super::format::{DIM, cell};
use crate::proto::{Agent, App, Devcontainer, Env, Resource, Script, resource};

struct Node {
    name: String,
    detail: String,
    children: Vec<Node>,
}

pub fn lines(resources: &[Resource]) -> Vec<String> {
    let mut lines = Vec::new();
    for each in resources {
        resource(each).draw("", "", &mut lines);
    }
    lines
}

impl Node {
    fn new(name: String, details: &[&str]) -> Self {
        let details = details.iter().copied().filter(|detail| !detail.is_empty());
        Self {
            name,
            detail: Vec::from_iter(details).join(", "),
            children: Vec::new(),
        }
    }

    fn with(mut self, children: impl Iterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    fn draw(&self, first: &str, later: &str, lines: &mut Vec<String>) {
        let mut line = format!("{first}{}", cell(&self.name));
        if !self.detail.is_empty() {
            line += &format!(" {DIM}({}){DIM:#}", cell(&self.detail));
        }
        lines.push(line);
        for (index, child) in self.children.iter().enumerate() {
            let last = index + 1 == self.children.len();
            let (branch, trunk) = if last {
                ("└─ ", "   ")
            } else {
                ("├─ ", "│  ")
            };
            child.draw(
                &format!("{later}{branch}"),
                &format!("{later}{trunk}"),
                lines,
            );
        }
    }
}

fn when(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

fn resource(resource: &Resource) -> Node {
    let cost = format!("daily cost {}", resource.daily_cost);
    let details = [
        &resource.instance_type,
        when(resource.daily_cost != 0, &cost),
        when(resource.hide, "hidden"),
    ];
    let name = match resource.address.as_str() {
        "" => format!("{}.{}", resource.r#type, resource.name),
        address => address.to_owned(),
    };
    Node::new(name, &details)
        .with(resource.metadata.iter().map(item))
        .with(resource.agents.iter().map(agent))
}

fn item(item: &resource::Metadata) -> Node {
    let value = match item {
        _ if item.sensitive => "(sensitive)",
        _ if item.is_null => "null",
        _ => &item.value,
    };
    Node::new(format!("{}: {value}", item.key), &[])
}

fn agent(agent: &Agent) -> Node {
    let platform = format!("{}/{}", agent.operating_system, agent.architecture);
    Node::new(format!("agent {}", agent.name), &[&platform])
        .with(attachments(&agent.apps, &agent.scripts, &agent.extra_envs))
        .with(agent.devcontainers.iter().map(devcontainer))
}

fn devcontainer(container: &Devcontainer) -> Node {
    let name = format!("devcontainer {}", container.name);
    Node::new(name, &[&container.workspace_folder]).with(attachments(
        &container.apps,
        &container.scripts,
        &container.envs,
    ))
}

/// The values of variables are left out, as they are often secrets.
fn attachments(apps: &[App], scripts: &[Script], envs: &[Env]) -> impl Iterator<Item = Node> {
    let app = |app: &App| {
        let url = without_query(&app.url);
        Node::new(
            format!("app {}", app.slug),
            &[url, when(app.hidden, "hidden")],
        )
    };
    let script = |script: &Script| {
        let (start, stop) = (
            when(script.run_on_start, "on start"),
            when(script.run_on_stop, "on stop"),
        );
        Node::new(
            format!("script {}", script.display_name),
            &[start, stop, &script.cron],
        )
    };
    let env = |env: &Env| Node::new(format!("env {}", env.name), &[]);
    (apps.iter().map(app).chain(scripts.iter().map(script))).chain(envs.iter().map(env))
}

/// Apps take their tokens in the query.
pub fn without_query(url: &str) -> &str {
    url.split_once('?').map_or(url, |(before, _)| before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn draws_branches_and_keeps_secrets_and_escapes_out() {
        let app = |slug: &str| App {
            slug: slug.into(),
            url: "http://localhost/?token=canary".into(),
            ..App::default()
        };
        let agent = |name: &str, apps| Agent {
            name: name.into(),
            operating_system: "linux".into(),
            architecture: "arm64".into(),
            apps,
            ..Agent::default()
        };
        let host = Resource {
            address: "vm.dev[0]".into(),
            metadata: vec![resource::Metadata {
                key: "password".into(),
                value: "canary".into(),
                sensitive: true,
                is_null: false,
            }],
            agents: vec![
                agent("one", vec![app("a")]),
                agent("two", vec![app("b\x1b\n")]),
            ],
            ..Resource::default()
        };
        let drawn = lines(&[host]).join("\n");
        let expected = [
            "vm.dev[0]",
            "├─ password: (sensitive)",
            "├─ agent one (linux/arm64)",
            "│  └─ app a (http://localhost/)",
            "└─ agent two (linux/arm64)",
            "   └─ app b\\u{1b}\\n (http://localhost/)",
        ];
        assert_eq!(
            anstream::adapter::strip_str(&drawn).to_string(),
            expected.join("\n")
        );
    }
}
