//! Attributes, their defaults, and the errors that they can cause.

use super::*;
use crate::proto::*;

fn hosted(values: Value) -> Sketch {
    let sketch = Sketch::new("vm.x").with("coder_agent.a", values);
    sketch.chain("vm.x coder_agent.a")
}

fn agent(sketch: Sketch) -> Agent {
    let resources = sketch.convert().unwrap().resources;
    resources
        .into_iter()
        .flat_map(|it| it.agents)
        .next()
        .unwrap()
}

#[test]
fn errors_name_what_is_wrong() {
    let twice = |type_name: &str, values: Value| {
        let add = |sketch: Sketch, n| sketch.with(&format!("{type_name}.x[{n}]"), values.clone());
        (0..3).fold(Sketch::default(), add)
    };
    let default = |name| json!({"name": name, "default": true});
    let cases = [
        (
            Sketch::new("coder_agent.a_b"),
            "use hyphens instead of underscores",
        ),
        (
            Sketch::new("coder_agent.a--b"),
            r#""a--b" does not match ^[a-z0-9](-?[a-z0-9])*$"#,
        ),
        (
            Sketch::new("coder_agent.a module.m.coder_agent.A"),
            r#"duplicate agent name "A""#,
        ),
        (
            twice("coder_agent", json!({})),
            r#"duplicate agent name "x""#,
        ),
        (
            Sketch {
                dot: String::new(),
                ..Sketch::new("coder_agent.a")
            },
            "no node for the agent coder_agent.a",
        ),
        (
            Sketch::new("coder_app.Up"),
            r#"slug "Up" of coder_app.Up does not match"#,
        ),
        (
            twice("coder_app", json!({"slug": "s"})),
            r#"duplicate app slug "s""#,
        ),
        (
            twice("data.coder_parameter", json!({"name": "p"})),
            r#"unique; repeated: "p""#,
        ),
        (
            twice("data.coder_parameter", json!({"form_type": "dial"})),
            r#"x[0] has the unsupported form_type "dial""#,
        ),
        (
            twice("data.coder_workspace_preset", json!({"name": "p"})),
            r#"unique; repeated: "p""#,
        ),
        (
            Sketch::default()
                .with("data.coder_workspace_preset.a", default("a"))
                .with("data.coder_workspace_preset.b", default("b")),
            "may be the default, but 2 are",
        ),
        (
            Sketch::new("data.coder_external_auth.x"),
            "`id` is not a string that is known",
        ),
        (
            hosted(json!({"order": "secret"})),
            "cannot read coder_agent.a: `order` is not a number",
        ),
    ];
    for (sketch, expected) in cases {
        let error = sketch.error();
        assert!(
            error.contains(expected) && !error.contains("secret"),
            "{error}"
        );
    }
}

#[test]
fn numbers_are_clamped() {
    let agent = agent(hosted(
        json!({"connection_timeout": 1_u64 << 32, "order": -1e30}),
    ));
    assert_eq!(
        (agent.connection_timeout_seconds, agent.order),
        (i32::MAX, i64::MIN)
    );
}

#[test]
fn an_agents_own_scripts_come_first() {
    let sketch = hosted(json!({"id": "1", "startup_script": "up", "shutdown_script": "down"}))
        .with("coder_script.z", json!({"agent_id": "1", "script": "z"}))
        .with(
            "coder_script.s",
            json!({"agent_id": "1", "script": "s", "timeout": 9}),
        );
    let scripts = agent(sketch).scripts;
    let seen: Vec<_> = scripts
        .iter()
        .map(|it| (&*it.script, it.run_on_stop, it.timeout_seconds))
        .collect();
    assert_eq!(
        seen,
        [
            ("up", false, 0),
            ("down", true, 0),
            ("s", false, 9),
            ("z", false, 0)
        ]
    );
}

#[test]
fn old_and_new_providers_say_whether_startup_blocks_login() {
    for (mut values, blocks) in [
        (json!({}), false),
        (
            json!({"startup_script_behavior": "blocking", "login_before_ready": true}),
            true,
        ),
        (
            json!({"startup_script_behavior": "non-blocking", "login_before_ready": false}),
            false,
        ),
        (json!({"login_before_ready": null}), true),
        (json!({"login_before_ready": true}), false),
    ] {
        values["startup_script"] = json!("up");
        assert_eq!(
            agent(hosted(values.clone())).scripts[0].start_blocks_login,
            blocks,
            "{values}"
        );
    }
}

#[test]
fn monitors_keep_the_last_memory_and_every_volume() {
    let blocks = json!([{
        "memory": [{"threshold": 1}, {"enabled": true, "threshold": 2}],
        "volume": [{"path": "/a"}, {"path": "/b"}],
    }]);
    let monitors = agent(hosted(json!({"resources_monitoring": blocks})))
        .resources_monitoring
        .unwrap();
    assert_eq!(
        monitors.memory,
        Some(MemoryResourceMonitor {
            enabled: true,
            threshold: 2
        })
    );
    assert_eq!(monitors.volumes.len(), 2);
}

#[test]
fn an_app_falls_back_to_old_attributes_and_a_new_id() {
    let values = json!({"agent_id": "1", "name": "Old", "share": "PUBLIC", "open_in": "Tab"});
    let app = &agent(hosted(json!({"id": "1"})).with("coder_app.web", values)).apps[0];
    assert_eq!((&*app.slug, &*app.display_name), ("web", "Old"));
    assert_eq!(
        (app.sharing_level(), app.open_in()),
        (AppSharingLevel::Public, AppOpenIn::Tab)
    );
    assert!(uuid::Uuid::parse_str(&app.id).is_ok());
}

#[test]
fn bounds_of_parameters() {
    for (validation, expected) in [
        (
            json!([{"min": 0, "min_disabled": false, "max_disabled": true}]),
            (Some(0), None),
        ),
        (json!([{"min": 0, "max": 5}]), (Some(0), Some(5))),
        (json!([{"min": 0, "max": 0}]), (None, None)),
        (json!([{"max": 5}, {"max": 6}]), (None, None)),
    ] {
        let sketch =
            Sketch::default().with("data.coder_parameter.p", json!({"validation": validation}));
        let parameter = &sketch.convert().unwrap().parameters[0];
        assert_eq!(
            (parameter.validation_min, parameter.validation_max),
            expected
        );
    }
}

#[test]
fn external_auth_prefers_the_new_type_and_then_the_last_address() {
    let sketch = Sketch::default()
        .with(
            "data.coder_external_auth.z",
            json!({"id": "b", "optional": true}),
        )
        .with("data.coder_external_auth.y", json!({"id": "b"}))
        .with("data.coder_git_auth.old", json!({"id": "b"}))
        .with("data.coder_git_auth.only", json!({"id": "a"}));
    let providers = sketch.convert().unwrap().external_auth_providers;
    let seen: Vec<_> = providers.iter().map(|it| (&*it.id, it.optional)).collect();
    assert_eq!(seen, [("a", false), ("b", true)]);
}

#[test]
fn a_plan_takes_from_the_prior_state_only_data_that_it_does_not_read_again() {
    let prior = Sketch::new("vm.destroyed")
        .with("data.coder_parameter.read", json!({"name": "read"}))
        .with("data.coder_parameter.deferred", json!({"name": "old"}));
    let mut planned =
        Sketch::new("vm.odd").with("data.coder_parameter.deferred", json!({"name": "new"}));
    planned.instances[0]["address"] = json!("odd");
    let plan = json!({
        "prior_state": {"values": {"root_module": {"resources": prior.instances}}},
        "planned_values": {"root_module": {"resources": planned.instances}},
    });
    let plan = Plan::parse(plan.to_string().as_bytes()).unwrap();
    let result = from_plan(&plan, &Graph::default()).unwrap();
    let names: Vec<_> = result.parameters.iter().map(|it| &it.name).collect();
    assert_eq!(names, ["read", "new"]);
    let paths: Vec<_> = result.resources.iter().map(|it| &it.module_path).collect();
    assert_eq!(paths, ["invalid terraform address"]);
}
