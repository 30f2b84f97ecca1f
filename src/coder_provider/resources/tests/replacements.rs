//! What is reported and logged about replaced resources.

use super::*;

fn plan(changes: &[(&str, Value)]) -> Plan {
    let change = |(address, change): &(&str, Value)| json!({"address": address, "type": address.split('.').next(), "change": change});
    let plan = json!({"resource_changes": changes.iter().map(change).collect::<Vec<_>>()});
    Plan::parse(format!("{plan:#}").as_bytes()).unwrap()
}

fn lines(plan: &Plan) -> Vec<String> {
    replacement_logs(plan)
        .into_iter()
        .map(|it| it.output)
        .collect()
}

#[test]
fn lists_causes_and_masks_whatever_touches_a_secret() {
    let plan = plan(&[
        ("vm.z", json!({"actions": ["create", "delete"]})),
        (
            "vm.a",
            json!({
                "actions": ["delete", "create"],
                "replace_paths": [["zone"], ["disk", 0, "size"], ["id"], ["keys", "a"], ["env"], ["tags"]],
                "before": {
                    "zone": "a b", "disk": [{"size": 1}], "id": "1", "keys": {"a": "secret"},
                    "env": {"x": "secret"}, "tags": {"true": [1, 2]},
                },
                "after": {
                    "disk": [{"size": 2}], "keys": {"a": "secret"}, "env": {"x": "secret"}, "tags": {},
                },
                "after_unknown": {"id": true, "tags": {"new": true}},
                "before_sensitive": {"keys": true, "tags": {"true": [false, false]}},
                "after_sensitive": {"env": {"x": true}},
            }),
        ),
    ]);
    let expected = [
        "These resources will be replaced:",
        "  vm.a",
        "    disk.0.size: 1 -> 2",
        "    env: (sensitive value) -> (sensitive value)",
        "    id: \"1\" -> (known after apply)",
        "    keys.a: (sensitive value) -> (sensitive value)",
        "    tags: {\"true\":[1,2]} -> {} (the rest known after apply)",
        "    zone: \"a b\" -> null",
        "  vm.z",
        "    the engine names no attribute as the reason",
    ];
    assert_eq!(lines(&plan), expected);
    let reported = from_plan(&plan, &Graph::default())
        .unwrap()
        .resource_replacements;
    assert_eq!(reported.len(), 1);
    assert_eq!(reported[0].paths[..2], ["zone", "disk.0.size"]);
}

#[test]
fn ignores_coders_own_resources_and_other_changes() {
    let change = |actions: &[&str]| json!({"actions": actions, "replace_paths": [["x"]]});
    let plan = plan(&[
        ("coder_agent.a", change(&["delete", "create"])),
        ("vm.same", change(&["no-op"])),
        ("vm.gone", json!({"actions": ["delete"]})),
    ]);
    assert!(!replaces_anything(&plan));
    assert!(lines(&plan).is_empty());
    assert!(
        from_plan(&plan, &Graph::default())
            .unwrap()
            .resource_replacements
            .is_empty()
    );
}

#[test]
fn a_huge_and_deep_value_is_described_by_its_size() {
    let deep = format!("{}{}", "[".repeat(50_000), "]".repeat(50_000));
    let plan = format!(
        r#"{{"resource_changes": [{{"address": "vm.a", "type": "vm", "change": {{
            "actions": ["delete", "create"], "replace_paths": [["v"]],
            "after": {{"v": {deep}}}, "after_sensitive": {{"v": {deep}}}}}}}]}}"#
    );
    let plan = Plan::parse(plan.as_bytes()).unwrap();
    assert_eq!(lines(&plan)[2], "    v: null -> (a value of 100000 bytes)");
}
