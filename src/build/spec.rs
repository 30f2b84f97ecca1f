//! What a build is made from, and the keys under which its by-products are cached.

use std::path::{Path, PathBuf};

use sha2::{Digest, Sha256};

use super::engine::Engine;
use crate::terraform::environment::Environment;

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
}

/// An unpacked template.
#[derive(Clone)]
pub struct Source {
    pub dir: PathBuf,
    /// Of its files.
    pub digest: String,
}

impl BuildSpec {
    /// A digest of everything that can change what init makes, except for the registries' answers.
    pub fn init_key(&self) -> String {
        let settings = self.environment.engine_settings();
        let mut key = Sha256::new_with_prefix(format!(
            "{} {} {settings:?}",
            self.source.digest, self.engine.fingerprint
        ));
        let home = Path::new(self.environment.get("HOME").unwrap_or_default());
        let named = self
            .environment
            .get("TF_CLI_CONFIG_FILE")
            .map(PathBuf::from);
        let usual =
            [".terraformrc", ".tofurc", ".config/opentofu/tofurc"].map(|name| home.join(name));
        for configuration in named.into_iter().chain(usual) {
            key.update(Sha256::digest(
                fs_err::read(configuration).unwrap_or_default(),
            ));
        }
        hex::encode(&key.finalize()[..16])
    }

    /// A digest of a provider's package and the environment, where a variable can turn features on.
    pub fn schema_key(&self, package_hash: &str) -> String {
        let variables = self.environment.variables().iter();
        let relevant: Vec<_> = variables
            .filter(|(name, _)| !INCIDENTAL.iter().any(|it| name == it))
            .collect();
        hex::encode(Sha256::digest(format!("{package_hash} {relevant:?}")))
    }
}
