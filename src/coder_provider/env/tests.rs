//! The variables for given requests.

use std::collections::BTreeMap;

use super::*;
use crate::proto::{ExternalAuthProvider, RichParameterValue, Role, RunningAgentAuthToken};

const REGION: &str =
    "CODER_PARAMETER_c697d2981bf416569a16cfbcdec1542b5398f3cc77d2b905819aa99c46ecf6f6";
const LONE_TOKEN: &str = "CODER_RUNNING_WORKSPACE_AGENT_TOKEN_e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";

fn with_parameters(values: &[(&str, &str)]) -> Result<BTreeMap<String, String>, EnvError> {
    let parameter = |&(name, value): &(&str, &str)| RichParameterValue {
        name: name.into(),
        value: value.into(),
    };
    let request = PlanRequest {
        rich_parameter_values: values.iter().map(parameter).collect(),
        ..PlanRequest::default()
    };
    Ok(for_plan(&request, &Scripts::default())?
        .into_iter()
        .collect())
}

#[test]
fn an_empty_request_still_sets_every_fixed_variable() {
    let variables = with_parameters(&[]).unwrap();
    assert_eq!(variables.len(), 21 + 7);
    assert_eq!(variables["CODER_WORKSPACE_TRANSITION"], "start");
    assert_eq!(variables["CODER_WORKSPACE_OWNER_GROUPS"], "null");
    assert_eq!(variables["CODER_WORKSPACE_OWNER_RBAC_ROLES"], "null");
}

#[test]
fn the_last_value_of_a_parameter_wins_even_if_empty() {
    let variables = with_parameters(&[("region", "\0"), ("region", "")]).unwrap();
    assert_eq!(variables[REGION], "");
}

#[test]
fn roles_leave_out_empty_members_and_a_lone_token_has_no_id() {
    let token = |id: &str| RunningAgentAuthToken {
        agent_id: id.into(),
        token: format!("token-{id}"),
    };
    let mut metadata = Metadata {
        workspace_owner_rbac_roles: vec![Role {
            name: "owner".into(),
            org_id: String::new(),
        }],
        running_agent_auth_tokens: vec![token("a")],
        ..Metadata::default()
    };
    let variables = BTreeMap::from_iter(for_apply(&metadata, &Scripts::default()).unwrap());
    assert_eq!(
        variables["CODER_WORKSPACE_OWNER_RBAC_ROLES"],
        r#"[{"name":"owner"}]"#
    );
    assert_eq!(variables[LONE_TOKEN], "token-a");

    metadata.running_agent_auth_tokens.push(token("region"));
    let variables = BTreeMap::from_iter(for_apply(&metadata, &Scripts::default()).unwrap());
    let named = REGION.replace("PARAMETER", "RUNNING_WORKSPACE_AGENT_TOKEN");
    assert_eq!(variables[&named], "token-region");
    assert!(!variables.contains_key(LONE_TOKEN));
    assert_eq!(secrets_of_metadata(&metadata), ["token-a", "token-region"]);
}

#[test]
fn what_is_accepted_can_be_passed_to_a_process() {
    let largest = "x".repeat(131_071 - REGION.len() - 1);
    let mut values = Vec::new();
    let names: Vec<String> = (0..100).map(|n| n.to_string()).collect();
    let refusal = names.iter().find_map(|name| {
        values.push((name.as_str(), largest.as_str()));
        let run = |variables| std::process::Command::new("true").envs(variables).status();
        with_parameters(&values)
            .map(|it| assert!(run(it).unwrap().success()))
            .err()
    });
    assert!(
        matches!(refusal, Some(EnvError::TooMuch { .. })),
        "{refusal:?}"
    );
}

#[test]
fn refusals_name_the_origin_and_never_the_value() {
    let too_large = "secret".to_owned() + &"x".repeat(131_071 - REGION.len() - 6);
    for (value, problem) in [(&*too_large, "too large"), ("secret\0", "NUL")] {
        let error = with_parameters(&[("region", value)])
            .unwrap_err()
            .to_string();
        assert!(
            error.contains(r#"parameter "region""#) && error.contains(problem),
            "{error}"
        );
        assert!(!error.contains("secret"));
    }
    let request = PlanRequest {
        external_auth_providers: vec![ExternalAuthProvider {
            id: "a=b".into(),
            access_token: "secret".into(),
        }],
        ..PlanRequest::default()
    };
    assert!(matches!(
        for_plan(&request, &Scripts::default()),
        Err(EnvError::Name { .. })
    ));
}

#[test]
fn scripts_survive_what_templates_do_to_them() {
    for (name, script) in Scripts::default().variables() {
        let platform = name.replace("CODER_AGENT_SCRIPT_", "").replace('_', "-");
        assert!(script.contains(&format!("${{ACCESS_URL}}bin/coder-{platform}")));
        assert!(script.contains("${AUTH_TYPE}"));
        assert_eq!(script.starts_with("#!/bin/sh\n"), !name.contains("windows"));
        // Kubernetes turns `$$` in a container's arguments into `$`.
        for hazard in ["'", "localhost", "127.0.0.1", "$$", "\r", "@ARCH@"] {
            assert!(!script.contains(hazard), "{name} holds {hazard}");
        }
    }
}
