//! Workspaces that are started, stopped, started again and destroyed.

use WorkspaceTransition::{Destroy, Start, Stop};
use prost::Message;

use crate::support::*;

const WORKSPACE_STARTED: &str = r#"
coder_devcontainer.project["api"]
coder_devcontainer.project["web"]
module.console[0].coder_env.port
module.editor[0].coder_env.port
terraform_data.database[0]
  agent database: console, Install console, CONSOLE_PORT
terraform_data.home costs 3
terraform_data.machine[0]
  agent main: editor, Startup Script, Install editor, EDITOR_PORT
    /src/api: preview-api
    /src/web: preview-web
"#;

const WORKSPACE_STOPPED: &str = r#"
coder_devcontainer.project["api"]
coder_devcontainer.project["web"]
terraform_data.home costs 3
"#;

const FLEET_STARTED: &str = r#"
module.machine["build"].terraform_data.vm[0] costs 5
  agent worker: dashboard, worker-shell
module.machine["größe \"[0].$${x}"].terraform_data.vm[0] costs 7
  agent leader: leader-shell
module.machine["spare"].terraform_data.vm[0] costs 1
"#;

#[test]
fn a_workspace_on_terraform() {
    workspace_on(Engine::Terraform);
}

#[test]
fn a_workspace_on_tofu() {
    workspace_on(Engine::Tofu);
}

#[test]
fn agents_in_a_repeated_module_on_terraform() {
    live(Engine::Terraform, "coder-fleet", FLEET_STARTED, "");
}

#[test]
fn agents_in_a_repeated_module_on_tofu() {
    live(Engine::Tofu, "coder-fleet", FLEET_STARTED, "");
}

#[test]
fn an_old_terraform_draws_a_graph_that_serves_as_well() {
    let daemon = Setup::new().engine(Engine::OldTerraform).start();
    let built = daemon.build(&packed("coder-workspace"), b"", start("old"));
    assert_eq!(tree(&built.plan.resources), WORKSPACE_STARTED.trim());
    assert_eq!(tree(&built.apply.resources), WORKSPACE_STARTED.trim());
}

#[test]
fn the_provider_validates_a_parameter_against_its_previous_value() {
    let disk = |value: &str| RichParameterValue {
        name: "disk".into(),
        value: value.into(),
    };
    let request = |value| PlanRequest {
        rich_parameter_values: vec![disk(value)],
        previous_parameter_values: vec![disk("50")],
        ..start("")
    };
    let daemon = Daemon::start();
    let mut session = daemon.configured(&packed("coder-workspace"), b"");
    for (value, complaint) in [("101", "more than the maximum"), ("49", "previous value")] {
        assert_ne!(session.plan(request(value)).error, "");
        assert_contains(&session.text(), complaint);
    }
    let resources = session.plan(request("51")).resources;
    let mut items = resources.iter().flat_map(|resource| &resource.metadata);
    assert_eq!(items.next().unwrap().value, "51");
}

fn workspace_on(engine: Engine) {
    let Built { plan, apply, .. } = live(
        engine,
        "coder-workspace",
        WORKSPACE_STARTED,
        WORKSPACE_STOPPED,
    );

    let [disk, region] = &plan.parameters[..] else {
        panic!("{:?}", plan.parameters);
    };
    assert_eq!(
        (disk.validation_min, disk.validation_max),
        (Some(0), Some(100))
    );
    assert_eq!(disk.validation_monotonic, "increasing");
    assert_eq!(region.form_type(), ParameterFormType::Dropdown);
    assert_eq!((region.options.len(), region.required), (2, false));
    assert_eq!(apply.parameters, plan.parameters);

    let [large, small] = &plan.presets[..] else {
        panic!("{:?}", plan.presets);
    };
    let values = large.parameters.iter().map(|it| (&*it.name, &*it.value));
    assert!(values.eq([("disk", "100"), ("region", "south")]));
    let prebuild = large.prebuild.as_ref().unwrap();
    assert_eq!(
        (prebuild.instances, prebuild.expiration_policy.unwrap().ttl),
        (2, 7200)
    );
    assert_eq!((large.default, small.default), (false, true));

    for agent in apply.resources.iter().flat_map(|resource| &resource.agents) {
        assert!(matches!(&agent.auth, Some(agent::Auth::Token(token)) if token.len() == 36));
    }
}

/// Runs a workspace's life with and without shortcuts and in a sandbox, and returns its first build.
fn live(engine: Engine, template: &str, started: &str, stopped: &str) -> Built {
    let setups = [
        ("shortcuts", Setup::new()),
        ("no shortcuts", Setup::new().args(["--no-shortcuts"])),
        ("a sandbox", Setup::new().sandboxed()),
    ];
    let [mut quick, plain, sandboxed] = setups.map(|(variant, setup)| {
        let daemon = setup.engine(engine).start();
        let mut state = Vec::new();
        let life = [
            (Start, started),
            (Stop, stopped),
            (Start, started),
            (Destroy, ""),
        ];
        let builds = life.map(|(transition, expected)| {
            let built = daemon.build(&packed(template), &state, plan("w", transition));
            let context = format!("{transition:?} with {variant}");
            assert_eq!(
                tree(&built.plan.resources),
                expected.trim(),
                "plan of {context}"
            );
            assert_eq!(
                tree(&built.apply.resources),
                expected.trim(),
                "apply of {context}"
            );
            state = built.apply.state.to_vec();
            built
        });
        assert_eq!(resources_in(&state), [""; 0]);
        daemon.assert_no_descendants();
        Vec::from(builds)
    });
    for (other, plain) in quick.iter().chain(&sandboxed).zip(plain.iter().cycle()) {
        assert_eq!(lasting_parts(other), lasting_parts(plain));
    }
    quick.remove(0)
}

/// Both replies, less what differs from one run to the next.
fn lasting_parts(built: &Built) -> String {
    let plan = PlanComplete {
        plan: Default::default(),
        // Init's warnings come only when it runs.
        diagnostics: Vec::new(),
        timings: Vec::new(),
        ..built.plan.clone()
    };
    let apply = ApplyComplete {
        state: Default::default(),
        timings: Vec::new(),
        recovery_id: String::new(),
        ..built.apply.clone()
    };
    let encoded = [plan.encode_to_vec(), apply.encode_to_vec()].concat();
    let uuid = regex_lite::Regex::new("[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}").unwrap();
    uuid.replace_all(&String::from_utf8_lossy(&encoded), "UUID")
        .into_owned()
}

/// Who belongs to whom. An agent's line has its apps, scripts and envs.
fn tree(resources: &[Resource]) -> String {
    let mut lines = Vec::new();
    for resource in resources {
        lines.push(match resource.daily_cost {
            0 => resource.address.clone(),
            cost => format!("{} costs {cost}", resource.address),
        });
        for agent in &resource.agents {
            let own = children(&agent.apps, &agent.scripts, &agent.extra_envs);
            lines.push(format!("  agent {}: {own}", agent.name));
            for container in &agent.devcontainers {
                let own = children(&container.apps, &container.scripts, &container.envs);
                lines.push(format!("    {}: {own}", container.workspace_folder));
            }
        }
    }
    lines.join("\n")
}

fn children(apps: &[App], scripts: &[Script], envs: &[Env]) -> String {
    let apps = apps.iter().map(|app| &*app.slug);
    let scripts = scripts.iter().map(|script| &*script.display_name);
    let envs = envs.iter().map(|env| &*env.name);
    apps.chain(scripts)
        .chain(envs)
        .collect::<Vec<_>>()
        .join(", ")
}
