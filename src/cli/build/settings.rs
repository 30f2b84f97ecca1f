//! The flags that say how a template runs: its environment, its backend and the engine's workspace.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

use super::{
    archive::Archive,
    env_file,
    variables::{as_pairs, pairs, read_limited},
};
use crate::{
    cli::failure::Failure,
    limits,
    proto::{Config, Setting},
    template::{VarFile, VarFileError},
    text::Decoded,
};

/// A variable this long is masked whatever its name. Shorter ones are mostly regions and switches,
/// and masking those would hide much of a diff.
const LONG_VALUE: usize = 16;

#[derive(Debug, clap::Args)]
pub struct SettingFlags {
    /// Give the engine and providers a variable; without a value, this shell's. Repeatable
    #[arg(long, env = "PROVISIONERD_ENV", value_name = "NAME[=VALUE]")]
    #[arg(hide_env_values = true)]
    env: Vec<String>,

    /// Give them the variables in a file of NAME=VALUE lines. Repeatable; --env outranks it
    #[arg(long, env = "PROVISIONERD_ENV_FILE", value_name = "FILE")]
    env_file: Vec<PathBuf>,

    /// Give them a private copy of a text file, and its path in a variable. Repeatable
    #[arg(long, env = "PROVISIONERD_ENV_AS_FILE", value_name = "NAME=FILE")]
    env_as_file: Vec<String>,

    /// Set up the backend, as Terraform's -backend-config does. Repeatable; the last one wins
    #[arg(
        long,
        env = "PROVISIONERD_BACKEND_CONFIG",
        value_name = "NAME=VALUE|FILE"
    )]
    #[arg(hide_env_values = true)]
    backend_config: Vec<String>,

    /// The engine's workspace, which is made if it is missing
    #[arg(long, env = "PROVISIONERD_TERRAFORM_WORKSPACE", value_name = "NAME")]
    #[arg(value_parser = workspace_name)]
    pub terraform_workspace: Option<String>,
}

impl SettingFlags {
    /// A Config with the template and these settings.
    pub fn config(&self, archive: &Archive) -> Result<Config, Failure> {
        Ok(Config {
            env: self.env()?,
            backend_config: self.backend_config()?,
            terraform_workspace: self.terraform_workspace.clone().unwrap_or_default(),
            ..archive.config()
        })
    }

    /// The files that the flags name. They hold credentials, and are no part of the template.
    pub fn files(&self) -> impl Iterator<Item = PathBuf> {
        let copied = self
            .env_as_file
            .iter()
            .filter_map(|it| Some(it.split_once('=')?.1));
        let backend = self.backend_config.iter().filter(|it| !it.contains('='));
        let named = copied.chain(backend.map(String::as_str));
        named.map(PathBuf::from).chain(self.env_file.clone())
    }

    fn env(&self) -> Result<Vec<Setting>, Failure> {
        let mut all = Vec::new();
        for path in &self.env_file {
            all.extend(variables_in(path)?);
        }
        for (name, path) in pairs("--env-as-file", &self.env_as_file)? {
            all.push(Setting {
                name,
                value: read_text(path.as_ref())?,
                sensitive: true,
                as_file: true,
            });
        }
        for given in &self.env {
            all.push(match given.split_once('=') {
                Some((name, value)) => variable(name, Some(value))?,
                None => variable(given, None)?,
            });
        }
        Ok(last_of_each(all))
    }

    fn backend_config(&self) -> Result<Vec<Setting>, Failure> {
        let mut all = Vec::new();
        for given in &self.backend_config {
            all.extend(match given.contains('=') {
                true => pairs("--backend-config", std::slice::from_ref(given))?,
                false => backend_settings_in(given)?,
            });
        }
        let setting = |(name, value): (String, String)| Setting {
            sensitive: is_credential(&name, &value),
            as_file: false,
            name,
            value,
        };
        Ok(last_of_each(all.into_iter().map(setting)))
    }
}

/// The name becomes a folder of the default state file. The daemon checks the rest.
fn workspace_name(name: &str) -> Result<String, &'static str> {
    if name.contains('/') || ["", ".", ".."].contains(&name) {
        return Err("use letters, digits, `-`, `_` and `.`");
    }
    Ok(name.into())
}

fn last_of_each(settings: impl IntoIterator<Item = Setting>) -> Vec<Setting> {
    let by_name = settings.into_iter().map(|it| (it.name.clone(), it));
    BTreeMap::from_iter(by_name).into_values().collect()
}

fn variable(name: &str, value: Option<&str>) -> Result<Setting, Failure> {
    if !env_file::is_name(name) {
        return Err(Failure::usage("each --env is written NAME or NAME=VALUE"));
    }
    let inherited = || match env::var(name) {
        Ok(value) => Ok(value),
        Err(env::VarError::NotPresent) => Err(format!("cannot pass on {name}: it is not set")),
        Err(_) => Err(format!("cannot pass on {name}: it is not UTF-8")),
    };
    let value = value.map_or_else(inherited, |value| Ok(value.into()));
    let value = value.map_err(Failure::usage)?;
    Ok(Setting {
        name: name.into(),
        sensitive: value.len() >= LONG_VALUE || is_credential(name, &value),
        as_file: false,
        value,
    })
}

fn variables_in(path: &Path) -> Result<Vec<Setting>, Failure> {
    let text = read_text(path)?;
    let entries = env_file::parse(&text).map_err(|(line, mistake)| {
        Failure::usage(format!("{}:{line}: {mistake}", path.display()))
    })?;
    entries
        .into_iter()
        .map(|(name, value)| variable(name, value))
        .collect()
}

fn backend_settings_in(path: &str) -> Result<Vec<(String, String)>, Failure> {
    let content = read_limited(path.as_ref())
        .map_err(|failure| failure.hint("--backend-config takes NAME=VALUE, or a file"))?;
    match VarFile::new(path, &content) {
        Ok(file) => Ok(as_pairs(&file).collect()),
        Err(VarFileError::Invalid(problem)) => Err(Failure::usage(format!(
            "the file of --backend-config is not valid:\n{problem}"
        ))),
        Err(error) => Err(Failure::usage(error)),
    }
}

fn read_text(path: &Path) -> Result<String, Failure> {
    let content = read_limited(path)?;
    let decoded = Decoded::new(&content);
    let problem = if content.len() as u64 > limits::VARIABLE_FILES {
        format!("is larger than {} MiB", limits::VARIABLE_FILES >> 20)
    } else if decoded.lossy {
        "is not UTF-8; save it in that encoding".into()
    } else {
        return Ok(decoded.text.replace("\r\n", "\n"));
    };
    Err(Failure::usage(format!("`{}` {problem}", path.display())))
}

fn is_credential(name: &str, value: &str) -> bool {
    const SIGNS: &str = "AUTH CONN_STR CREDENTIAL KEY PASS PWD SECRET TOKEN";
    // These say where in a bucket the state is.
    let is_place = ["key", "workspace_key_prefix"].contains(&name);
    let is_named = SIGNS
        .split(' ')
        .any(|sign| name.to_uppercase().contains(sign));
    let is_url_with_user = value.contains("://") && value.contains('@');
    (is_named && !is_place && !["true", "false"].contains(&value)) || is_url_with_user
}
