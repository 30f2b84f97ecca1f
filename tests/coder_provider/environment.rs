//! A request's metadata as a template sees it through the provider.

use serde_json::{Value, json};

use crate::support::*;

const ID: &str = "6f1c2a34-9b7d-4e58-8a10-3c5d7e9f1b20";

fn metadata() -> Metadata {
    Metadata {
        coder_url: "https://coder.example:8443".into(),
        workspace_id: ID.into(),
        workspace_name: "the-workspace".into(),
        workspace_build_id: "the-build".into(),
        workspace_owner: "the-login".into(),
        workspace_owner_id: "the-owner".into(),
        workspace_owner_name: "Full \"Näme\"".into(),
        workspace_owner_email: "owner@coder.example".into(),
        workspace_owner_login_type: "oidc".into(),
        workspace_owner_groups: vec!["a,b".into(), "<c>".into()],
        workspace_owner_rbac_roles: vec![Role {
            name: "admin".into(),
            org_id: "the-org".into(),
        }],
        workspace_owner_session_token: "the-session-token".into(),
        workspace_owner_oidc_access_token: "the-oidc-token".into(),
        workspace_owner_ssh_public_key: "the-public-key".into(),
        workspace_owner_ssh_private_key: "the-private-key\nin two lines\n".into(),
        template_id: "the-template-id".into(),
        template_name: "the-template".into(),
        template_version: "the-version".into(),
        task_id: ID.into(),
        task_prompt: "Fix ${it}".into(),
        ..Metadata::default()
    }
}

fn build(daemon: &Daemon, state: &[u8], metadata: Metadata) -> ApplyComplete {
    let request = PlanRequest {
        metadata: Some(metadata),
        rich_parameter_values: vec![RichParameterValue {
            name: "größe 1".into(),
            value: "a=b\n'c'".into(),
        }],
        external_auth_providers: vec![ExternalAuthProvider {
            id: "My-Forge".into(),
            access_token: "the-forge-token".into(),
        }],
        ..PlanRequest::default()
    };
    daemon
        .build(&packed("coder-environment"), state, request)
        .apply
}

fn report(applied: &ApplyComplete) -> Value {
    serde_json::from_str(&applied.resources[0].metadata[0].value).unwrap()
}

#[test]
fn every_field_reaches_the_template() {
    let applied = build(&Daemon::start(), b"", metadata());
    let expected = json!({
        "workspace": {
            "id": ID, "name": "the-workspace", "transition": "start", "start_count": 1,
            "access_url": "https://coder.example:8443", "access_port": 8443,
            "template_id": "the-template-id", "template_name": "the-template",
            "template_version": "the-version",
            "is_prebuild": false, "is_prebuild_claim": false, "prebuild_count": 0,
        },
        "owner": {
            "id": "the-owner", "name": "the-login", "full_name": "Full \"Näme\"",
            "email": "owner@coder.example", "login_type": "oidc", "groups": ["a,b", "<c>"],
            "rbac_roles": [{"name": "admin", "org_id": "the-org"}],
            "session_token": "the-session-token", "oidc_access_token": "the-oidc-token",
            "ssh_public_key": "the-public-key",
            "ssh_private_key": "the-private-key\nin two lines\n",
        },
        "task": {"enabled": true, "id": ID, "prompt": "Fix ${it}"},
        "forge": "the-forge-token",
        "parameters": ["a=b\n'c'", "the default"],
    });
    assert_eq!(report(&applied), expected);
    let forge = ExternalAuthProviderResource {
        id: "My-Forge".into(),
        optional: true,
    };
    assert_eq!(applied.external_auth_providers, [forge]);
}

#[test]
fn the_agent_of_a_claimed_prebuild_keeps_its_token() {
    let daemon = Daemon::start();
    let stage = |stage: PrebuiltWorkspaceBuildStage| Metadata {
        prebuilt_workspace_build_stage: stage.into(),
        ..metadata()
    };
    let created = build(&daemon, b"", stage(PrebuiltWorkspaceBuildStage::Create));
    assert_eq!(report(&created)["workspace"]["is_prebuild"], true);
    let agent = &created.resources[0].agents[0];
    let Some(agent::Auth::Token(token)) = agent.auth.clone() else {
        panic!("{agent:?}");
    };

    let claim = Metadata {
        running_agent_auth_tokens: vec![RunningAgentAuthToken {
            agent_id: agent.id.clone(),
            token,
        }],
        ..stage(PrebuiltWorkspaceBuildStage::Claim)
    };
    let claimed = build(&daemon, &created.state, claim);
    assert_eq!(report(&claimed)["workspace"]["is_prebuild_claim"], true);
    assert_eq!(claimed.resources[0].agents[0].auth, agent.auth);
}
