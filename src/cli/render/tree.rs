//! Draws resources with their agents, and what belongs to each agent.

use std::iter;

use super::format::{DIM, cell};
use crate::proto::{Agent, App, Devcontainer, Env, Resource, Script, resource};

/// A label's line, and below it those of its branches.
type Lines = Vec<String>;

pub fn lines(resources: &[Resource]) -> Lines {
    resources.iter().flat_map(resource).collect()
}

fn node(name: &str, details: &[&str], branches: impl IntoIterator<Item = Lines>) -> Lines {
    let details = Vec::from_iter(details.iter().copied().filter(|detail| !detail.is_empty()));
    let mut lines = vec![cell(name)];
    if !details.is_empty() {
        lines[0] += &format!(" {DIM}({}){DIM:#}", cell(&details.join(", ")));
    }
    let mut branches = branches.into_iter().peekable();
    while let Some(branch) = branches.next() {
        let (fork, trunk) = match branches.peek() {
            Some(_) => ("├─ ", "│  "),
            None => ("└─ ", "   "),
        };
        let margins = iter::once(fork).chain(iter::repeat(trunk));
        lines.extend(iter::zip(margins, branch).map(|(margin, line)| format!("{margin}{line}")));
    }
    lines
}

fn when(condition: bool, text: &str) -> &str {
    if condition { text } else { "" }
}

fn resource(resource: &Resource) -> Lines {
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
    let (items, agents) = (resource.metadata.iter(), resource.agents.iter());
    node(&name, &details, items.map(item).chain(agents.map(agent)))
}

fn item(item: &resource::Metadata) -> Lines {
    let value = match item {
        _ if item.sensitive => "(sensitive)",
        _ if item.is_null => "null",
        _ => &item.value,
    };
    node(&format!("{}: {value}", item.key), &[], [])
}

fn agent(agent: &Agent) -> Lines {
    let platform = format!("{}/{}", agent.operating_system, agent.architecture);
    let branches = attachments(&agent.apps, &agent.scripts, &agent.extra_envs)
        .chain(agent.devcontainers.iter().map(devcontainer));
    node(&format!("agent {}", agent.name), &[&platform], branches)
}

fn devcontainer(container: &Devcontainer) -> Lines {
    let name = format!("devcontainer {}", container.name);
    let branches = attachments(&container.apps, &container.scripts, &container.envs);
    node(&name, &[&container.workspace_folder], branches)
}

/// The values of variables are left out, as they are often secrets.
fn attachments(apps: &[App], scripts: &[Script], envs: &[Env]) -> impl Iterator<Item = Lines> {
    let app = |app: &App| {
        let details = [without_query(&app.url), when(app.hidden, "hidden")];
        node(&format!("app {}", app.slug), &details, [])
    };
    let script = |script: &Script| {
        let start = when(script.run_on_start, "on start");
        let details = [start, when(script.run_on_stop, "on stop"), &script.cron];
        node(&format!("script {}", script.display_name), &details, [])
    };
    let env = |env: &Env| node(&format!("env {}", env.name), &[], []);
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
