//! The flags that stand in for a control plane, so that an author can try a Coder template.

use std::os::unix::ffi::OsStrExt;

use clap::builder::NonEmptyStringValueParser;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{state_file::StateFile, variables::pairs};
use crate::{
    cli::failure::Failure,
    proto::{
        ExternalAuthProvider, Metadata, PlanComplete, PlanRequest, PrebuiltWorkspaceBuildStage,
        RichParameterValue, Role, RunningAgentAuthToken, WorkspaceTransition,
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Plan,
    Apply,
    Destroy,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Workspace")]
pub struct WorkspaceFlags {
    /// The workspace's name
    #[arg(long, env = "PROVISIONERD_WORKSPACE", value_name = "NAME")]
    #[arg(default_value = "default")]
    workspace: String,

    /// What the build does to the workspace [default: start]
    #[arg(long, env = "PROVISIONERD_TRANSITION")]
    transition: Option<Transition>,

    /// Answer a `coder_parameter`. Repeatable
    #[arg(long, env = "PROVISIONERD_PARAM", value_name = "NAME=VALUE")]
    #[arg(hide_env_values = true)]
    param: Vec<String>,

    /// A parameter's value in the previous build. Repeatable
    #[arg(long, env = "PROVISIONERD_PREVIOUS_PARAM", value_name = "NAME=VALUE")]
    #[arg(hide_env_values = true)]
    previous_param: Vec<String>,

    /// The token of a `coder_external_auth`. Repeatable
    #[arg(long, env = "PROVISIONERD_EXTERNAL_AUTH", value_name = "ID=TOKEN")]
    #[arg(hide_env_values = true)]
    external_auth: Vec<String>,

    /// The workspace's id [default: derived from the state file's absolute path]
    #[arg(long, env = "PROVISIONERD_WORKSPACE_ID", value_name = "ID")]
    #[arg(value_parser = NonEmptyStringValueParser::new())]
    workspace_id: Option<String>,

    /// Build a prebuilt workspace, or hand one to its owner
    #[arg(long, env = "PROVISIONERD_PREBUILD", value_name = "STAGE")]
    prebuild: Option<Prebuild>,

    /// The token that the agent of a claimed prebuild already uses
    #[arg(long, env = "PROVISIONERD_AGENT_TOKEN", value_name = "TOKEN")]
    #[arg(hide_env_values = true)]
    agent_token: Option<String>,

    /// The deployment's URL, which agents are told to call
    #[arg(long, env = "PROVISIONERD_ACCESS_URL", value_name = "URL")]
    #[arg(default_value = "http://localhost:3000")]
    access_url: String,

    /// The template's name
    #[arg(long, env = "PROVISIONERD_TEMPLATE_NAME", value_name = "NAME")]
    #[arg(default_value = "local")]
    template_name: String,

    /// The name of the template's version
    #[arg(long, env = "PROVISIONERD_TEMPLATE_VERSION", value_name = "NAME")]
    #[arg(default_value = "local")]
    template_version: String,

    /// The id of the task that the workspace is for
    #[arg(long, env = "PROVISIONERD_TASK_ID", value_name = "ID")]
    task_id: Option<String>,

    /// The task's prompt
    #[arg(long, env = "PROVISIONERD_TASK_PROMPT", value_name = "TEXT")]
    #[arg(hide_env_values = true)]
    task_prompt: Option<String>,

    #[command(flatten)]
    owner: OwnerFlags,
}

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Workspace owner")]
struct OwnerFlags {
    /// The owner's user name
    #[arg(long, env = "PROVISIONERD_OWNER", value_name = "NAME")]
    #[arg(default_value = "default")]
    owner: String,

    /// The owner's full name
    #[arg(long, env = "PROVISIONERD_OWNER_NAME", value_name = "NAME")]
    owner_name: Option<String>,

    /// The owner's email address
    #[arg(long, env = "PROVISIONERD_OWNER_EMAIL", value_name = "ADDRESS")]
    #[arg(default_value = "default@example.com")]
    owner_email: String,

    /// A group of the owner. Repeatable
    #[arg(long, env = "PROVISIONERD_OWNER_GROUP", value_name = "NAME")]
    owner_group: Vec<String>,

    /// A role of the owner. Repeatable
    #[arg(long, env = "PROVISIONERD_OWNER_ROLE", value_name = "NAME[:ORG_ID]")]
    owner_role: Vec<String>,

    /// How the owner signs in
    #[arg(long, env = "PROVISIONERD_OWNER_LOGIN_TYPE", value_name = "TYPE")]
    #[arg(default_value = "password")]
    owner_login_type: String,

    /// The owner's session token
    #[arg(long, env = "PROVISIONERD_OWNER_SESSION_TOKEN", value_name = "TOKEN")]
    #[arg(hide_env_values = true)]
    owner_session_token: Option<String>,

    /// The owner's OIDC access token
    #[arg(long, env = "PROVISIONERD_OWNER_OIDC_TOKEN", value_name = "TOKEN")]
    #[arg(hide_env_values = true)]
    owner_oidc_token: Option<String>,

    /// The owner's public SSH key
    #[arg(long, env = "PROVISIONERD_OWNER_SSH_PUBLIC_KEY", value_name = "KEY")]
    owner_ssh_public_key: Option<String>,

    /// The owner's private SSH key
    #[arg(long, env = "PROVISIONERD_OWNER_SSH_PRIVATE_KEY", value_name = "KEY")]
    #[arg(hide_env_values = true, allow_hyphen_values = true)]
    owner_ssh_private_key: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum Transition {
    Start,
    Stop,
    Destroy,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum Prebuild {
    Create,
    Claim,
}

impl WorkspaceFlags {
    pub fn id(&self, state: &StateFile) -> String {
        let derived = || derived_id("workspace", state.path().as_os_str().as_bytes());
        self.workspace_id.clone().unwrap_or_else(derived)
    }

    /// The Plan request, as yet without variables.
    pub fn request(&self, action: Action, state: &StateFile) -> Result<PlanRequest, Failure> {
        let parameters = |flag, given| {
            let value = |(name, value)| RichParameterValue { name, value };
            pairs(flag, given).map(|pairs| pairs.into_iter().map(value).collect())
        };
        let auth = pairs("--external-auth", &self.external_auth)?.into_iter();
        let auth = auth.map(|(id, access_token)| ExternalAuthProvider { id, access_token });
        Ok(PlanRequest {
            metadata: Some(self.metadata(self.transition(action)?, state)),
            rich_parameter_values: parameters("--param", &self.param)?,
            previous_parameter_values: parameters("--previous-param", &self.previous_param)?,
            external_auth_providers: auth.collect(),
            omit_module_files: true,
            ..PlanRequest::default()
        })
    }

    /// The flags that only a Plan reads, and whether each is given.
    pub fn planning_flags(&self) -> [(&'static str, bool); 3] {
        [
            ("--param", !self.param.is_empty()),
            ("--previous-param", !self.previous_param.is_empty()),
            ("--external-auth", !self.external_auth.is_empty()),
        ]
    }

    fn transition(&self, action: Action) -> Result<WorkspaceTransition, Failure> {
        match (action, self.transition) {
            (Action::Apply, Some(Transition::Destroy)) => {
                Err(Failure::usage("`apply` starts or stops").hint("use `provisionerd destroy`"))
            }
            (Action::Destroy, None) | (_, Some(Transition::Destroy)) => {
                Ok(WorkspaceTransition::Destroy)
            }
            (Action::Destroy, Some(_)) => Err(Failure::usage("`destroy` takes no --transition")),
            (_, Some(Transition::Stop)) => Ok(WorkspaceTransition::Stop),
            (_, Some(Transition::Start) | None) => Ok(WorkspaceTransition::Start),
        }
    }

    fn metadata(&self, transition: WorkspaceTransition, state: &StateFile) -> Metadata {
        let stage = match self.prebuild {
            None => PrebuiltWorkspaceBuildStage::None,
            Some(Prebuild::Create) => PrebuiltWorkspaceBuildStage::Create,
            Some(Prebuild::Claim) => PrebuiltWorkspaceBuildStage::Claim,
        };
        let running = |token: &String| RunningAgentAuthToken {
            agent_id: String::new(),
            token: token.clone(),
        };
        Metadata {
            coder_url: self.access_url.clone(),
            workspace_transition: transition.into(),
            workspace_name: self.workspace.clone(),
            workspace_id: self.id(state),
            workspace_build_id: Uuid::new_v4().to_string(),
            // It is half of the workspace's identity, so no flag or path may change it.
            template_id: derived_id("template", b""),
            template_name: self.template_name.clone(),
            template_version: self.template_version.clone(),
            prebuilt_workspace_build_stage: stage.into(),
            running_agent_auth_tokens: self.agent_token.iter().map(running).collect(),
            task_id: self.task_id.clone().unwrap_or_default(),
            task_prompt: self.task_prompt.clone().unwrap_or_default(),
            ..self.owner.metadata()
        }
    }
}

impl OwnerFlags {
    fn metadata(&self) -> Metadata {
        let text = |flag: &Option<String>| flag.clone().unwrap_or_default();
        let role = |role: &String| {
            let (name, org_id) = role.split_once(':').unwrap_or((role, ""));
            let (name, org_id) = (name.to_owned(), org_id.to_owned());
            Role { name, org_id }
        };
        Metadata {
            workspace_owner: self.owner.clone(),
            workspace_owner_id: derived_id("owner", self.owner.as_bytes()),
            workspace_owner_name: text(&self.owner_name),
            workspace_owner_email: self.owner_email.clone(),
            workspace_owner_groups: self.owner_group.clone(),
            workspace_owner_rbac_roles: self.owner_role.iter().map(role).collect(),
            workspace_owner_login_type: self.owner_login_type.clone(),
            workspace_owner_session_token: text(&self.owner_session_token),
            workspace_owner_oidc_access_token: text(&self.owner_oidc_token),
            workspace_owner_ssh_public_key: text(&self.owner_ssh_public_key),
            workspace_owner_ssh_private_key: text(&self.owner_ssh_private_key),
            ..Metadata::default()
        }
    }
}

/// A warning for each answer that the template did not ask for, as after a slip of the pen.
pub fn unasked(request: &PlanRequest, plan: &PlanComplete) -> Vec<String> {
    // With nothing to destroy, the template was not read.
    if plan.plan.is_empty() {
        return Vec::new();
    }
    let mut warnings = Vec::new();
    let mut check = |flag, name: &str, asked: &[&str]| {
        if !asked.contains(&name) {
            let asked = if asked.is_empty() { &["none"] } else { asked }.join(", ");
            warnings.push(format!(
                "warning: {flag} `{name}` has no effect; the template has {asked}"
            ));
        }
    };
    let parameters = Vec::from_iter(plan.parameters.iter().map(|it| &*it.name));
    for value in &request.rich_parameter_values {
        check("--param", &value.name, &parameters);
    }
    let providers = Vec::from_iter(plan.external_auth_providers.iter().map(|it| &*it.id));
    for provider in &request.external_auth_providers {
        check("--external-auth", &provider.id, &providers);
    }
    warnings
}

/// A UUID that depends on its arguments alone. Templates name resources by it, so it must not change.
fn derived_id(kind: &str, name: &[u8]) -> String {
    let digest = Sha256::digest([kind.as_bytes(), b":", name].concat());
    let bytes = std::array::from_fn(|index| digest[index]);
    uuid::Builder::from_custom_bytes(bytes)
        .into_uuid()
        .to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn ids_stay_what_they_were() {
        assert_eq!(
            super::derived_id("workspace", b"/a/terraform.tfstate"),
            "19b8f809-addd-8126-8ead-8c0a3a937d64"
        );
    }
}
