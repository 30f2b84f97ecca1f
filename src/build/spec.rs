//! What a build is made from, and the keys under which its by-products are cached.

use std::{collections::BTreeMap, env, path::PathBuf, sync::Arc};

use sha2::{Digest, Sha256};

use super::{engine::Engine, options::Options};
use crate::{
    cache::Provider,
    fs,
    proto::Setting,
    terraform::{
        environment::{self, Environment},
        lock_file::LockedProvider,
    },
};

/// These differ between shells and say nothing to a provider.
const INCIDENTAL: [&str; 4] = ["OLDPWD", "PWD", "SHLVL", "_"];

/// All that steers a build's commands. No step reads this process's environment.
#[derive(Clone)]
pub struct BuildSpec {
    pub source: Source,
    /// The root module's folder, where the engine runs.
    pub root: PathBuf,
    pub environment: Environment,
    pub engine: Engine,
    pub options: Arc<Options>,
    /// Each setting's name and value, or the path of its file.
    pub backend_config: Vec<(String, String)>,
    /// Whether a module that the template calls lies elsewhere.
    pub downloads_modules: bool,
}

/// An unpacked template.
#[derive(Clone)]
pub struct Source {
    pub dir: PathBuf,
    /// Of its files.
    pub digest: String,
    /// What its lock file said before any init.
    pub pins: Vec<LockedProvider>,
}

impl BuildSpec {
    /// A digest of everything that can change what init makes, except for the registries' answers.
    pub fn init_key(&self) -> String {
        let settings = self.environment.inherited_settings();
        // Any variable may be the credential for a module's source.
        let own = self
            .options
            .env_digest(|name| self.downloads_modules || environment::steers_downloads(name, None));
        let mut key = Sha256::new_with_prefix(format!(
            "{} {} {settings:?}",
            self.source.digest, self.engine.fingerprint
        ));
        if own.is_some() || self.options.root.is_some() {
            key.update(format!("{own:?} {:?}", self.options.root));
        }
        key.update(&self.options.tenant);
        for configuration in self.cli_configuration() {
            key.update(Sha256::digest(
                fs_err::read(configuration).unwrap_or_default(),
            ));
        }
        hex::encode(&key.finalize()[..16])
    }

    /// Every file that either engine may read its own settings from.
    fn cli_configuration(&self) -> Vec<PathBuf> {
        let named = |name| self.environment.get(name).map(PathBuf::from);
        let home = named("HOME").or_else(env::home_dir).unwrap_or_default();
        let xdg = named("XDG_CONFIG_HOME").unwrap_or_else(|| home.join(".config"));
        let mut files = vec![
            home.join(".terraformrc"),
            home.join(".tofurc"),
            xdg.join("opentofu/tofurc"),
        ];
        files.extend(
            ["TF_CLI_CONFIG_FILE", "TERRAFORM_CONFIG"]
                .into_iter()
                .filter_map(named),
        );
        for dir in [home.join(".terraform.d"), xdg.join("opentofu")] {
            let found = fs::children(&dir).unwrap_or_default().into_iter();
            files.extend(found.filter(|path| {
                fs::file_name(path)
                    .trim_end_matches(".json")
                    .ends_with(".tfrc")
            }));
        }
        files
    }

    /// A digest of what can shape a provider's schema: its package and those that run beside it, the
    /// environment, and the template's files. So no template can give another a schema.
    pub fn schema_key(&self, address: &str, packages: &[&String]) -> String {
        let variables = self.environment.variables().iter();
        let relevant: Vec<_> = variables
            .filter(|(name, _)| !INCIDENTAL.iter().any(|it| name == it))
            .collect();
        let own = self
            .options
            .env
            .iter()
            .map(|it| (&it.name, (!is_credential(it)).then_some(&it.value)));
        let own: Vec<_> = own
            .filter(|(name, _)| !name.starts_with("TF_VAR_"))
            .collect();
        hex::encode(Sha256::digest(format!(
            "{address} {packages:?} {} {:?} {relevant:?} {own:?}{}",
            self.source.digest, self.options.root, self.options.tenant
        )))
    }

    /// A digest of the session's variables that can change what a provider's host gives it.
    pub fn provider_access(&self, address: &str) -> Option<String> {
        let host = address.split('/').next();
        self.options
            .env_digest(|name| environment::steers_downloads(name, host))
    }

    /// Whether this session could have fetched a stored provider itself.
    pub fn may_use(&self, provider: &Provider) -> bool {
        let fetched_with = &provider.origin.fetched_with;
        fetched_with.is_none() || *fetched_with == self.provider_access(&provider.address)
    }

    /// The order of the settings does not count, as a client may keep them in a hash map.
    pub fn backend_config_digest(&self) -> String {
        let by_name = BTreeMap::from_iter(self.backend_config.iter().cloned());
        let listed = serde_json::json!(Vec::from_iter(by_name));
        hex::encode(Sha256::digest(listed.to_string()))
    }
}

/// A credential changes often, and turns no feature on.
fn is_credential(setting: &Setting) -> bool {
    let signs = ["CREDENTIAL", "KEY", "PASSWORD", "SECRET", "TOKEN"];
    setting.sensitive || setting.as_file || signs.iter().any(|sign| setting.name.contains(sign))
}
