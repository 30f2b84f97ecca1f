//! Whose child an app or devcontainer is while ids are unknown.

use super::*;

/// Two agents on one machine. The second depends on the first, so that the graph drops edges.
fn two_agents(more: &str) -> Sketch {
    Sketch::new(&format!("vm.x coder_agent.a coder_agent.b {more}"))
        .chain("vm.x coder_agent.b coder_agent.a")
}

fn refers(references: &str) -> Value {
    json!({"references": references.split(' ').collect::<Vec<_>>()})
}

fn child(address: &str, references: &str) -> Value {
    json!({"address": address, "expressions": {"agent_id": refers(references)}})
}

#[test]
fn a_known_id_decides_alone() {
    let sketch = two_agents("")
        .with("coder_agent.c", json!({"id": "1"}))
        .with("coder_app.known", json!({"agent_id": "1"}))
        .with("coder_app.lost", json!({"agent_id": "2"}))
        .chain("coder_app.known coder_app.lost coder_agent.a coder_agent.c");
    assert_eq!(
        sketch.family(),
        ["vm.x a", "vm.x b", "vm.x c", "vm.x c known"]
    );
}

#[test]
fn the_configuration_restores_an_edge_that_the_graph_dropped() {
    let sketch = two_agents("coder_app.p").chain("coder_app.p coder_agent.b");
    assert_eq!(sketch.family(), ["vm.x a", "vm.x b", "vm.x b p"]);
    let resources = [child("coder_app.p", "coder_agent.a.id coder_agent.a")];
    let sketch = sketch.configured(json!({"resources": resources}));
    assert_eq!(sketch.family(), ["vm.x a", "vm.x a p", "vm.x b"]);
}

#[test]
fn an_id_passes_through_locals_inputs_and_outputs() {
    let sketch = two_agents("module.apps[0].coder_app.p")
        .chain("module.apps.coder_app.p module.apps.local.id module.apps.var.id module.apps vm.x")
        .configured(json!({"module_calls": {
            "relay": {
                "expressions": {"id": refers("coder_agent.a.id coder_agent.a")},
                "module": {
                    "variables": {"id": {}},
                    "outputs": {"id": {"expression": refers("var.id")}},
                },
            },
            "apps": {
                "expressions": {"id": refers("module.relay.id module.relay")},
                "module": {"variables": {"id": {}}, "resources": [child("coder_app.p", "local.id")]},
            },
        }}));
    assert_eq!(sketch.family(), ["vm.x a", "vm.x a p", "vm.x b"]);
}

#[test]
fn an_id_that_comes_from_no_agent_has_no_parent() {
    let sketch = two_agents("coder_app.p")
        .chain("coder_app.p coder_agent.b")
        .chain("coder_app.p random_uuid.u")
        .configured(json!({"resources": [child("coder_app.p", "random_uuid.u.result")]}));
    assert_eq!(sketch.family(), ["vm.x a", "vm.x b"]);
}

#[test]
fn a_key_picks_from_a_map_of_agents() {
    let sketch = Sketch::new("vm.x coder_agent.a coder_agent.b coder_app.p")
        .chain("vm.x coder_agent.a")
        .chain("vm.x coder_agent.b")
        .chain("coder_app.p local.ids coder_agent.a")
        .chain("local.ids coder_agent.b")
        .configured(json!({"resources": [child("coder_app.p", r#"local.ids["b"] local.ids"#)]}));
    assert_eq!(sketch.family(), ["vm.x a", "vm.x b", "vm.x b p"]);
}

#[test]
fn instances_of_devcontainers_and_apps_pair_up_by_key() {
    let mut each = child("coder_app.p", "each.value.subagent_id each.value");
    each["for_each_expression"] = refers("coder_devcontainer.d");
    let sketch = two_agents("coder_app.beside coder_app.fixed")
        .with(
            r#"coder_devcontainer.d["k"]"#,
            json!({"workspace_folder": "/k"}),
        )
        .with(
            r#"coder_devcontainer.d["l"]"#,
            json!({"workspace_folder": "/l"}),
        )
        .with(r#"coder_app.p["k"]"#, json!({"slug": "k"}))
        .with(r#"coder_app.p["l"]"#, json!({"slug": "l"}))
        .chain("coder_devcontainer.d coder_agent.b")
        .configured(json!({"resources": [
            each,
            child("coder_devcontainer.d", "coder_agent.a.id"),
            child("coder_app.fixed", r#"coder_devcontainer.d["l"].subagent_id"#),
            child("coder_app.beside", r#"coder_devcontainer.d["l"].agent_id"#),
        ]}));
    let below_a = [
        "",
        " beside",
        " d/k",
        " d/k k",
        " d/l",
        " d/l fixed",
        " d/l l",
    ];
    assert_eq!(
        sketch.family()[..7],
        below_a.map(|it| format!("vm.x a{it}"))
    );
    assert_eq!(sketch.family()[7..], ["vm.x b"]);
}

#[test]
fn a_trail_of_any_length_ends_at_its_agent() {
    let locals: String = (0..5000).map(|n| format!("local.l{n} ")).collect();
    let sketch = two_agents("coder_app.p")
        .chain(&format!("coder_app.p {locals} coder_agent.a"))
        .configured(json!({"resources": [child("coder_app.p", "local.l0")]}));
    assert_eq!(sketch.family(), ["vm.x a", "vm.x a p", "vm.x b"]);
}

#[test]
fn instances_of_a_module_pair_up_with_agents_of_their_name() {
    let sketch = Sketch::new("vm.x coder_agent.a coder_agent.b[0]")
        .with(r#"module.m["a"].coder_app.p"#, json!({"slug": "for-a"}))
        .with(r#"module.m["b"].coder_app.p"#, json!({"slug": "for-b"}))
        .chain("vm.x coder_agent.b coder_agent.a")
        .configured(json!({"module_calls": {"m": {
            "for_each_expression": refers("coder_agent.a.id coder_agent.b[0].id"),
            "expressions": {"id": refers("each.value")},
            "module": {"variables": {"id": {}}, "resources": [child("coder_app.p", "var.id")]},
        }}}));
    assert_eq!(
        sketch.family(),
        ["vm.x a", "vm.x a for-a", "vm.x b", "vm.x b for-b"]
    );
}
