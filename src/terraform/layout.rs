//! The files that an engine keeps in its working directory.

use std::path::{Component, Path, PathBuf};

use serde::Deserialize;

pub const LOCK_FILE: &str = ".terraform.lock.hcl";
pub const MODULES: &str = ".terraform/modules";
pub const MODULE_MANIFEST: &str = ".terraform/modules/modules.json";
pub const PROVIDERS: &str = ".terraform/providers";
/// Despite its name, it holds the backend's settings and no state.
pub const BACKEND: &str = ".terraform/terraform.tfstate";
/// Providers that a template brings along.
pub const BUNDLED_PROVIDERS: &str = "terraform.d";
/// The states of the engine's own workspaces, other than the default one.
pub const WORKSPACES: &str = "terraform.tfstate.d";
pub const STATE: &str = "terraform.tfstate";
/// Where state goes that its backend refused.
pub const ERRORED_STATE: &str = "errored.tfstate";

/// The settings by which the engines' backends tell one state from another.
pub const STATE_PLACE: [&str; 14] = [
    "address",
    "bucket",
    "container_name",
    "hostname",
    "key",
    "namespace",
    "organization",
    "path",
    "prefix",
    "schema_name",
    "secret_suffix",
    "storage_account_name",
    "table_name",
    "workspace_key_prefix",
];

/// Our name for the folder of files through which a request's variables reach the engine.
pub const REQUEST_VALUES: &str = "request-values";

/// Our name for the plan file, which lies among the session's private files.
pub const PLAN: &str = "plan";

/// Who keeps the state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum StateHome {
    /// A file at this path inside the working directory, which goes when the session does.
    File(PathBuf),
    /// A backend of this kind, which outlives the session.
    Backend(String),
}

#[derive(Debug, thiserror::Error)]
pub enum BackendError {
    #[error("cannot read the engine's backend settings: {0}")]
    Unreadable(#[from] serde_json::Error),
    /// Every session's directory has the same parent, so all workspaces would share that file.
    #[error(
        "the local backend's state file {0:?} is outside the template, whose root module's folder is made \
         anew for each build; remove the backend, or give it an absolute path"
    )]
    Astray(PathBuf),
}

#[derive(Default, Deserialize)]
struct Settings {
    backend: Option<Backend>,
    state_store: Option<Backend>,
}

#[derive(Deserialize)]
struct Backend {
    #[serde(rename = "type")]
    kind: String,
    #[serde(default)]
    config: serde_json::Value,
}

impl StateHome {
    /// From the content of [`BACKEND`] after init in `dir`, and the value of `TF_WORKSPACE`.
    pub fn new(
        dir: &Path,
        settings: Option<&[u8]>,
        workspace: Option<&str>,
    ) -> Result<Self, BackendError> {
        let settings: Settings = settings
            .map(serde_json::from_slice)
            .transpose()?
            .unwrap_or_default();
        let config = match settings.backend.or(settings.state_store) {
            Some(backend) if backend.kind != "local" => return Ok(Self::Backend(backend.kind)),
            local => local.map(|local| local.config).unwrap_or_default(),
        };
        let path = |key: &str, default| PathBuf::from(config[key].as_str().unwrap_or(default));
        let file = match workspace {
            None | Some("default") => path("path", STATE),
            Some(name) => path("workspace_dir", WORKSPACES).join(name).join(STATE),
        };
        let mut absolute = PathBuf::new();
        for part in dir.join(&file).components() {
            match part {
                Component::ParentDir => _ = absolute.pop(),
                other => absolute.push(other),
            }
        }
        match absolute.strip_prefix(dir) {
            Ok(inside) => Ok(Self::File(inside.into())),
            Err(_) if file.is_absolute() => Ok(Self::Backend("local".into())),
            Err(_) => Err(BackendError::Astray(file)),
        }
    }

    /// The kind of backend.
    pub fn backend(&self) -> &str {
        match self {
            Self::File(_) => "local",
            Self::Backend(kind) => kind,
        }
    }

    pub fn file(&self) -> Option<&PathBuf> {
        match self {
            Self::File(path) => Some(path),
            Self::Backend(_) => None,
        }
    }
}

/// The last part of a provider's address or local name, by which its package is named.
pub fn provider_type(name: &str) -> String {
    name.rsplit('/')
        .next()
        .unwrap_or_default()
        .to_ascii_lowercase()
}

/// This machine, as Go names it.
pub fn platform() -> String {
    let architecture = match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        "x86" => "386",
        other => other,
    };
    format!("linux_{architecture}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn home(backend: &str, workspace: Option<&str>) -> StateHome {
        StateHome::new(
            "/data/s".as_ref(),
            Some(format!(r#"{{"backend": {backend}}}"#).as_bytes()),
            workspace,
        )
        .unwrap()
    }

    #[test]
    fn state_inside_the_directory_is_ours() {
        assert_eq!(
            StateHome::new("/data/s".as_ref(), None, None).unwrap(),
            StateHome::File(STATE.into())
        );
        let absolute = r#"{"type": "local", "config": {"path": "/data/s/a/../x"}}"#;
        assert_eq!(home(absolute, None), StateHome::File("x".into()));
        let custom =
            r#"{"type": "local", "config": {"path": "a/b.tfstate", "workspace_dir": null}}"#;
        assert_eq!(home(custom, None), StateHome::File("a/b.tfstate".into()));
        assert_eq!(
            home(custom, Some("x")),
            StateHome::File("terraform.tfstate.d/x/terraform.tfstate".into())
        );
    }

    #[test]
    fn state_elsewhere_is_the_templates() {
        assert_eq!(
            home(r#"{"type": "s3"}"#, None),
            StateHome::Backend("s3".into())
        );
        let outside = r#"{"type": "local", "config": {"path": "/var/a.tfstate"}}"#;
        assert_eq!(home(outside, None), StateHome::Backend("local".into()));
    }
}
