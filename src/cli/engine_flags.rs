//! The flags that say which engines to use and where to get more.

use std::path::{Path, PathBuf};

use clap::builder::BoolishValueParser;

use super::problems::{Problems, web_url};
use crate::install::{self, Choice, Keyring, Product};

const HEADING: &str = "Engines";

#[derive(Clone, Debug, clap::Args)]
pub struct EngineFlags {
    /// An engine to use; of several, a build takes the first that its required_version allows
    /// [default: terraform, then tofu]
    #[arg(
        long = "engine",
        env = "PROVISIONERD_ENGINE",
        help_heading = HEADING,
        value_name = "PATH|terraform|tofu",
        value_delimiter = ':'
    )]
    engines: Vec<PathBuf>,

    /// Download engines from here instead of from their publishers
    #[arg(
        long,
        env = "PROVISIONERD_ENGINE_MIRROR",
        help_heading = HEADING,
        value_name = "URL",
        hide_env_values = true
    )]
    engine_mirror: Option<String>,

    /// Trust this OpenPGP key for engine downloads instead of the publishers' keys
    #[arg(long, env = "PROVISIONERD_ENGINE_KEY", help_heading = HEADING, value_name = "FILE")]
    engine_key: Option<PathBuf>,

    /// Never download an engine
    #[arg(long, env = "PROVISIONERD_OFFLINE", help_heading = HEADING, value_parser = BoolishValueParser::new())]
    offline: bool,
}

impl EngineFlags {
    /// The settings, or everything that is wrong with them.
    pub fn settings(&self) -> Result<install::Settings, Vec<String>> {
        let mut problems = Problems::default();
        let mut engines = Vec::new();
        for engine in self.engines.iter().filter(|it| !it.as_os_str().is_empty()) {
            engines.extend(problems.take_one(choice(engine)));
        }
        let url = self.engine_mirror.as_deref().filter(|url| !url.is_empty());
        let mirror = url.map(|url| web_url("--engine-mirror", url));
        let keyring = self.engine_key.as_deref().map(keyring);
        let source = install::Source {
            mirror: problems.take_one(mirror.transpose()).flatten(),
            keyring: problems.take_one(keyring.transpose()).flatten(),
            offline: self.offline,
        };
        if !problems.0.is_empty() {
            return Err(problems.0);
        }
        Ok(install::Settings { engines, source })
    }
}

fn choice(engine: &Path) -> Result<Choice, String> {
    let name = engine.to_str().filter(|name| !name.contains('/'));
    if let Some(product) = name.and_then(Product::named) {
        return Ok(Choice::Product(product));
    }
    name.and_then(install::find_on_path)
        .or_else(|| std::path::absolute(engine).ok())
        .filter(|path| install::is_executable(path))
        .map(Choice::File)
        .ok_or_else(|| {
            format!(
                "--engine: `{}` is not an executable file, `terraform` or `tofu`",
                engine.display()
            )
        })
}

fn keyring(file: &Path) -> Result<Keyring, String> {
    let content = fs_err::read(file).map_err(|error| format!("--engine-key: {error}"))?;
    Keyring::parse(&content)
        .map_err(|error| format!("--engine-key: cannot use `{}`: {error}", file.display()))
}
