//! Where agents and metadata land.

use super::*;
use crate::proto::{Resource, agent::Auth};

fn costs(sketch: &Sketch) -> Vec<i32> {
    let resources = sketch.convert().unwrap().resources;
    resources.iter().map(|it| it.daily_cost).collect()
}

#[test]
fn the_nearest_dependent_hosts_and_ties_go_to_the_smallest_label() {
    let sketch = Sketch::new("coder_agent.a vm.far vm.y vm.x coder_env.e data.vm.d")
        .chain("vm.far local.l vm.stopped coder_agent.a")
        .chain("vm.y coder_env.e coder_agent.a")
        .chain("vm.x data.vm.d coder_agent.a");
    assert_eq!(sketch.family(), ["vm.x a"]);
}

#[test]
fn an_agent_without_a_host_is_left_out() {
    let sketch = Sketch::new("coder_agent.a disk.home").chain("vm.x coder_agent.a disk.home");
    assert!(sketch.family().is_empty());
}

#[test]
fn the_first_instance_with_a_known_instance_id_has_the_agents() {
    let sketch = Sketch::new("aws_instance.x[0]")
        .with(
            "aws_instance.x[2]",
            json!({"id": "two", "instance_type": "t3"}),
        )
        .with("aws_instance.x[10]", json!({"id": "ten"}))
        .with(
            "coder_agent.cloud",
            json!({"auth": "aws-instance-identity"}),
        )
        .with("coder_agent.plain", json!({"auth": "token"}))
        .chain("aws_instance.x coder_agent.cloud")
        .chain("aws_instance.x coder_agent.plain");
    let resources = sketch.convert().unwrap().resources;
    assert_eq!(resources[2].instance_type, "t3");
    let auths = |it: &Resource| Vec::from_iter(it.agents.iter().flat_map(|it| it.auth.clone()));
    let expected = vec![Auth::InstanceId("ten".into()), Auth::Token(String::new())];
    assert_eq!(
        Vec::from_iter(resources.iter().map(auths)),
        [vec![], expected, vec![]]
    );
}

#[test]
fn a_repeated_module_hosts_only_what_has_no_other_host() {
    let sketch = Sketch::new("coder_agent.a module.m[0].vm.near")
        .chain("output.o local.l module.m.vm.near coder_agent.a")
        .chain("module.off.vm.x data.vm.d coder_env.e coder_agent.a");
    assert_eq!(sketch.family(), ["module.m[0].vm.near a"]);
    let sketch = sketch.chain("vm.far module.m.vm.near");
    assert!(sketch.family().is_empty(), "its machine is stopped");
    assert_eq!(sketch.with("vm.far", json!({})).family(), ["vm.far a"]);
}

#[test]
fn an_agent_stays_in_its_instance_of_a_module() {
    let sketch = Sketch::new(r#"module.m["a"].vm.near module.m["a"].vm.far module.m["]"].vm.far"#)
        .chain("module.m.vm.far module.m.vm.near module.m.coder_agent.x module.m.coder_agent.y")
        .with(r#"module.m["a"].coder_agent.x"#, json!({}))
        .with(r#"module.m["]"].coder_agent.y"#, json!({}));
    let expected = [r#"module.m["]"].vm.far y"#, r#"module.m["a"].vm.near x"#];
    assert_eq!(sketch.family(), expected);
}

#[test]
fn metadata_of_repeated_modules_pairs_up_and_yields() {
    let sketch = Sketch::new("module.m[0].vm.x module.m[1].vm.x vm.root")
        .with("module.m[0].coder_metadata.own", json!({"daily_cost": 1}))
        .with("module.m[1].coder_metadata.own", json!({"daily_cost": 2}))
        .with("module.m[0].coder_metadata.up", json!({"daily_cost": 3}))
        .with("module.m[1].coder_metadata.up", json!({"daily_cost": 4}))
        .chain("module.m.coder_metadata.own module.m.vm.x")
        .chain("module.m.coder_metadata.up module.m.var.id vm.root");
    assert_eq!(costs(&sketch), [1, 2, 3]);
    let sketch = sketch
        .with("module.z.coder_metadata.plain", json!({"daily_cost": 5}))
        .chain("module.z.coder_metadata.plain vm.root");
    assert_eq!(costs(&sketch), [1, 2, 5]);
}

#[test]
fn the_daily_cost_counts_each_instance_of_metadata_once() {
    let sketch = Sketch::new("vm.x[0] vm.x[1] vm.x[2]")
        .with("coder_metadata.m", json!({"daily_cost": 10}))
        .chain("coder_metadata.m vm.x");
    assert_eq!(costs(&sketch), [10, 10, 10]);
    assert_eq!(sketch.convert().unwrap().daily_cost, 10);
    let sketch = sketch.with("coder_metadata.hostless", json!({"daily_cost": 1}));
    assert_eq!(sketch.convert().unwrap().daily_cost, 11);
}

#[test]
fn what_coder_places_stays_whatever_its_resource_id() {
    let sketch = Sketch::new("vm.x[0] vm.x[1]")
        .with("disk.d", json!({"id": "d"}))
        .with(
            "coder_metadata.m",
            json!({"resource_id": "d", "daily_cost": 1}),
        )
        .chain("coder_metadata.m vm.x disk.d");
    assert_eq!(costs(&sketch), [0, 1, 1]);
}

#[test]
fn keys_tell_apart_instances_with_one_id() {
    let cost = |cost| json!({"resource_id": "same", "daily_cost": cost});
    let sketch = Sketch::default()
        .with("disk.d", json!({"id": "same"}))
        .with("vm.x[0]", json!({"id": "same"}))
        .with("vm.x[1]", json!({"id": "same"}))
        .with("coder_metadata.m[0]", cost(1))
        .with("coder_metadata.m[1]", cost(2))
        .chain("coder_metadata.m vm.x");
    assert_eq!(costs(&sketch), [0, 1, 2]);
}

#[test]
fn two_instances_of_metadata_for_one_resource_are_a_duplicate() {
    let sketch = Sketch::new("vm.x coder_metadata.m[0] coder_metadata.m[1]");
    assert_eq!(costs(&sketch), [0]);
    let error = sketch.chain("coder_metadata.m vm.x").error();
    assert!(
        error.starts_with("duplicate metadata resource: vm.x"),
        "{error}"
    );
}

#[test]
fn metadata_is_not_copied_beyond_its_limit() {
    let instances: String = (0..100).map(|n| format!("vm.x[{n}] ")).collect();
    let item = json!({"key": "k", "value": "x".repeat(1 << 20)});
    let sketch = Sketch::new(&instances).with("coder_metadata.m", json!({"item": [item]}));
    let error = sketch.chain("coder_metadata.m vm.x").error();
    assert!(
        error.starts_with("with coder_metadata.m, the metadata"),
        "{error}"
    );
}

#[test]
fn an_external_agent_counts_once_it_is_declared() {
    let declares = |labels| {
        Sketch::new("")
            .chain(labels)
            .convert()
            .unwrap()
            .has_external_agents
    };
    assert!(declares("module.m.coder_external_agent.x"));
    assert!(!declares(
        "module.coder_external_agent.vm.x data.coder_external_agent.x"
    ));
}
