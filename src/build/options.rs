//! A client's options: where and how its template runs, and which go together in a Plan.

use std::collections::BTreeMap;
use std::{io, path::Path};

use sha2::{Digest, Sha256};

use crate::{
    fs, limits,
    proto::{Config, PlanRequest, Setting},
    template,
    tenant::Tenant,
    terraform::environment,
};

pub struct Options {
    /// Empty for the operator.
    pub tenant: String,
    /// The root module's folder in the archive, if the client has named one.
    pub root: Option<String>,
    /// The Config's, and the tenant's for other names.
    pub env: Vec<Setting>,
    pub backend_config: Vec<Setting>,
    /// Empty if the client has named none.
    pub terraform_workspace: String,
    /// Whether the client asked for the engine's own log.
    pub debug: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum OptionsError {
    #[error("root_directory {0:?} cannot be used: {1}")]
    Root(String, &'static str),
    #[error("{field} {name:?} {problem}")]
    Setting {
        field: &'static str,
        name: String,
        problem: &'static str,
    },
    #[error(
        "terraform_workspace {0:?} is no name that the engine takes; use letters, digits, `-`, `_` and `.`"
    )]
    Workspace(String),
}

impl Options {
    pub fn new(config: &Config, tenant: &Tenant) -> Result<Self, OptionsError> {
        let root = Some(&config.root_directory).filter(|root| !root.is_empty());
        let root = root.map(|root| {
            template::root_folder(root).map_err(|why| OptionsError::Root(root.clone(), why))
        });
        check_settings("env", &config.env)?;
        check_settings("backend_config", &config.backend_config)?;
        let workspace = &config.terraform_workspace;
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.~$&+=:@".contains(c);
        if !workspace.chars().all(is_plain)
            || workspace.len() > limits::ARCHIVE_NAME_PART
            || [".", ".."].contains(&workspace.as_str())
        {
            return Err(OptionsError::Workspace(workspace.clone()));
        }
        let is_unset = |default: &&Setting| config.env.iter().all(|it| it.name != default.name);
        let env = tenant.env.iter().filter(is_unset).chain(&config.env);
        Ok(Self {
            tenant: tenant.name.clone(),
            root: root.transpose()?,
            env: env.cloned().collect(),
            backend_config: config.backend_config.clone(),
            terraform_workspace: workspace.clone(),
            debug: !config.provisioner_log_level.is_empty(),
        })
    }

    /// The engine's workspace as a part of a workspace's identity, where the default one has no name.
    pub fn workspace_name(&self) -> &str {
        Some(self.terraform_workspace.as_str())
            .filter(|name| *name != "default")
            .unwrap_or_default()
    }

    pub fn secrets(&self) -> impl Iterator<Item = String> {
        let all = self.env.iter().chain(&self.backend_config);
        all.filter(|it| it.sensitive).map(|it| it.value.clone())
    }

    /// The part of `backend_config` that says where the state is.
    pub fn state_place(&self) -> BTreeMap<String, String> {
        let settings = self.backend_config.iter();
        let place =
            settings.filter(|it| crate::terraform::layout::STATE_PLACE.contains(&&*it.name));
        place
            .map(|it| (it.name.clone(), it.value.clone()))
            .collect()
    }

    /// A digest of the `env` whose names are wanted. `None` if there is no such variable.
    pub fn env_digest(&self, is_wanted: impl Fn(&str) -> bool) -> Option<String> {
        let wanted: Vec<_> = self
            .env
            .iter()
            .filter(|it| is_wanted(&it.name))
            .map(|it| (&it.name, &it.value, it.as_file))
            .collect();
        (!wanted.is_empty()).then(|| hex::encode(Sha256::digest(format!("{wanted:?}"))))
    }
}

/// Each setting's name and value. One that is to be a file is written to `dir`, and has its path.
pub fn resolve(settings: &[Setting], dir: &Path) -> io::Result<Vec<(String, String)>> {
    let resolve = |(number, setting): (usize, &Setting)| {
        if !setting.as_file {
            return Ok((setting.name.clone(), setting.value.clone()));
        }
        let path = dir.join(number.to_string());
        fs::create_private_dir(dir)?;
        fs::write_private(&path, setting.value.as_bytes())?;
        Ok((setting.name.clone(), path.display().to_string()))
    };
    settings.iter().enumerate().map(resolve).collect()
}

pub fn check_plan(request: &PlanRequest) -> Result<(), String> {
    let refresh_only = ("refresh_only", request.refresh_only);
    let destroy = ("a destroy", request.is_destroy());
    let replace = ("replace", !request.replace.is_empty());
    let exclusive = [
        (refresh_only, destroy),
        (refresh_only, replace),
        (refresh_only, ("skip_refresh", request.skip_refresh)),
        (replace, destroy),
        (("speculative", request.speculative), ("save", request.save)),
    ];
    if let Some(((one, _), (other, _))) = exclusive.iter().find(|(one, other)| one.1 && other.1) {
        return Err(format!("{one} and {other} exclude each other"));
    }
    let at_once = request.parallelism;
    if at_once < 0 {
        return Err(format!("parallelism is {at_once}, and cannot be negative"));
    }
    let mut addresses = request.targets.iter().chain(&request.replace);
    match addresses.find(|address| address.is_empty() || address.contains('\0')) {
        Some(address) => Err(format!("{address:?} in targets or replace is no address")),
        None => Ok(()),
    }
}

/// `field` is `env` or `backend_config`.
pub fn check_settings(field: &'static str, settings: &[Setting]) -> Result<(), OptionsError> {
    settings.iter().try_for_each(|setting| {
        check(setting, field == "env").map_err(|problem| OptionsError::Setting {
            field,
            name: name_of(setting),
            problem,
        })
    })
}

fn check(setting: &Setting, is_env: bool) -> Result<(), &'static str> {
    let (name, value, as_file) = (&setting.name, &setting.value, setting.as_file);
    if name.is_empty() || name.contains(['=', '\0']) {
        Err("has a name that is empty, or holds `=` or a NUL")
    } else if is_env && environment::is_reserved(name) {
        Err("is reserved: the daemon sets it, or it would undo what the daemon arranges")
    } else if !as_file && value.contains('\0') {
        Err("holds a NUL; send it with as_file")
    } else if !as_file && name.len() + value.len() >= limits::ENVIRONMENT_ENTRY {
        Err("is longer than the 128 KiB that Linux allows a variable; send it with as_file")
    } else {
        Ok(())
    }
}

/// A name that was sent as `NAME=VALUE` by mistake may hold a secret.
fn name_of(setting: &Setting) -> String {
    setting
        .name
        .split_inclusive('=')
        .next()
        .unwrap_or_default()
        .into()
}
