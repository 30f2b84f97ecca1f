//! The `CODER_*` variables through which the `coder/coder` provider learns about a build.

mod bootstrap;
#[cfg(test)]
mod tests;
mod variables;

pub use bootstrap::{Offered, Platform, Script, Scripts};
use serde::Serialize;
use sha2::{Digest, Sha256};
pub use variables::EnvError;
use variables::Variables;

use crate::proto::{Metadata, PlanRequest, PrebuiltWorkspaceBuildStage as Stage};

pub fn for_plan(
    request: &PlanRequest,
    scripts: &Scripts,
) -> Result<Vec<(String, String)>, EnvError> {
    let none = Metadata::default();
    let mut variables = of_metadata(request.metadata.as_ref().unwrap_or(&none), scripts);
    for parameter in &request.rich_parameter_values {
        let name = format!("CODER_PARAMETER_{}", digest(&parameter.name));
        let origin = format!("the value of parameter {:?}", parameter.name);
        variables.set(&name, &parameter.value, &origin);
    }
    for parameter in &request.previous_parameter_values {
        let name = format!("CODER_PARAMETER_PREVIOUS_{}", digest(&parameter.name));
        let origin = format!("the previous value of parameter {:?}", parameter.name);
        variables.set(&name, &parameter.value, &origin);
    }
    for provider in &request.external_auth_providers {
        // Version 1 of the Terraform provider reads the second name.
        for kind in ["EXTERNAL", "GIT"] {
            let name = format!("CODER_{kind}_AUTH_ACCESS_TOKEN_{}", provider.id);
            let origin = format!("the token of external auth provider {:?}", provider.id);
            variables.set(&name, &provider.access_token, &origin);
        }
    }
    variables.checked(variables::room())
}

/// As in Coder, an apply sees neither parameters nor external auth: the plan has read them.
pub fn for_apply(
    metadata: &Metadata,
    scripts: &Scripts,
) -> Result<Vec<(String, String)>, EnvError> {
    of_metadata(metadata, scripts).checked(variables::room())
}

/// What must be masked wherever a build's output goes.
pub fn secrets_of_plan(request: &PlanRequest) -> Vec<String> {
    let variables = request.variable_values.iter().filter(|it| it.sensitive);
    let providers = request.external_auth_providers.iter();
    let mut secrets: Vec<String> = variables.map(|it| it.value.clone()).collect();
    secrets.extend(providers.map(|it| it.access_token.clone()));
    secrets.extend(request.metadata.iter().flat_map(secrets_of_metadata));
    secrets.retain(|secret| !secret.is_empty());
    secrets
}

pub fn secrets_of_metadata(metadata: &Metadata) -> Vec<String> {
    let of_owner = [
        &metadata.workspace_owner_session_token,
        &metadata.workspace_owner_oidc_access_token,
        &metadata.workspace_owner_ssh_private_key,
    ];
    let of_agents = metadata.running_agent_auth_tokens.iter();
    let secrets = of_owner.into_iter().chain(of_agents.map(|it| &it.token));
    secrets.filter(|it| !it.is_empty()).cloned().collect()
}

fn of_metadata(metadata: &Metadata, scripts: &Scripts) -> Variables {
    let mut variables = Variables::default();
    set_texts(&mut variables, metadata);
    set_lists(&mut variables, metadata);
    set_stage(&mut variables, metadata);
    for (name, script) in scripts.variables() {
        variables.set(&name, script, "an agent's bootstrap script");
    }
    variables
}

fn set_texts(variables: &mut Variables, metadata: &Metadata) {
    macro_rules! set {
        ($($name:literal = $field:ident,)*) => {$(
            variables.set($name, &metadata.$field, concat!("metadata.", stringify!($field)));
        )*};
    }
    set! {
        "CODER_AGENT_URL" = coder_url,
        "CODER_TASK_ID" = task_id,
        "CODER_TASK_PROMPT" = task_prompt,
        "CODER_WORKSPACE_BUILD_ID" = workspace_build_id,
        "CODER_WORKSPACE_ID" = workspace_id,
        "CODER_WORKSPACE_NAME" = workspace_name,
        "CODER_WORKSPACE_OWNER" = workspace_owner,
        "CODER_WORKSPACE_OWNER_EMAIL" = workspace_owner_email,
        "CODER_WORKSPACE_OWNER_ID" = workspace_owner_id,
        "CODER_WORKSPACE_OWNER_LOGIN_TYPE" = workspace_owner_login_type,
        "CODER_WORKSPACE_OWNER_NAME" = workspace_owner_name,
        "CODER_WORKSPACE_OWNER_OIDC_ACCESS_TOKEN" = workspace_owner_oidc_access_token,
        "CODER_WORKSPACE_OWNER_SESSION_TOKEN" = workspace_owner_session_token,
        "CODER_WORKSPACE_OWNER_SSH_PRIVATE_KEY" = workspace_owner_ssh_private_key,
        "CODER_WORKSPACE_OWNER_SSH_PUBLIC_KEY" = workspace_owner_ssh_public_key,
        "CODER_WORKSPACE_TEMPLATE_ID" = template_id,
        "CODER_WORKSPACE_TEMPLATE_NAME" = template_name,
        "CODER_WORKSPACE_TEMPLATE_VERSION" = template_version,
    }
}

fn set_lists(variables: &mut Variables, metadata: &Metadata) {
    #[derive(Serialize)]
    struct Role<'a> {
        #[serde(skip_serializing_if = "str::is_empty")]
        name: &'a str,
        #[serde(skip_serializing_if = "str::is_empty")]
        org_id: &'a str,
    }
    let roles = metadata.workspace_owner_rbac_roles.iter().map(|role| Role {
        name: &role.name,
        org_id: &role.org_id,
    });
    variables.set(
        "CODER_WORKSPACE_OWNER_RBAC_ROLES",
        json_list(&roles.collect::<Vec<_>>()),
        "metadata.workspace_owner_rbac_roles",
    );
    variables.set(
        "CODER_WORKSPACE_OWNER_GROUPS",
        json_list(&metadata.workspace_owner_groups),
        "metadata.workspace_owner_groups",
    );
}

/// Sets what kind of build this is, and the tokens that let a claimed prebuild's agents run on.
fn set_stage(variables: &mut Variables, metadata: &Metadata) {
    variables.set(
        "CODER_WORKSPACE_TRANSITION",
        metadata.workspace_transition().as_str_name().to_lowercase(),
        "metadata.workspace_transition",
    );
    let origin = "metadata.prebuilt_workspace_build_stage";
    match metadata.prebuilt_workspace_build_stage() {
        Stage::None => {}
        Stage::Create => variables.set("CODER_WORKSPACE_IS_PREBUILD", "true", origin),
        Stage::Claim => variables.set("CODER_WORKSPACE_IS_PREBUILD_CLAIM", "true", origin),
    }
    let agents = &metadata.running_agent_auth_tokens;
    for agent in agents {
        // The provider does not know an agent's id when it asks, so a lone token goes by none.
        let is_lone = agents.len() == 1;
        let id = digest(if is_lone { "" } else { &agent.agent_id });
        let name = format!("CODER_RUNNING_WORKSPACE_AGENT_TOKEN_{id}");
        variables.set(&name, &agent.token, "metadata.running_agent_auth_tokens");
    }
}

/// A JSON array, or `null` in place of an empty one.
fn json_list(items: &[impl Serialize]) -> String {
    let items = Some(items).filter(|items| !items.is_empty());
    serde_json::to_string(&items).expect("strings have a JSON form")
}

fn digest(name: &str) -> String {
    hex::encode(Sha256::digest(name))
}
