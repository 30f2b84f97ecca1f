//! The flags of every subcommand that runs sessions in its own process.

use std::{env, path::PathBuf};

use crate::session;

#[derive(Debug, clap::Args)]
pub struct DataDirFlag {
    /// Where work directories, caches and recovery records live [default: systemd's state
    /// directory, else ~/.local/state/provisionerd]
    #[arg(long, env = "PROVISIONERD_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

impl DataDirFlag {
    /// The directory, as an absolute path.
    pub fn path(&self) -> Result<PathBuf, String> {
        let variable = |name| env::var(name).ok().filter(|value| value.starts_with('/'));
        let chosen = (self.data_dir.clone())
            .or_else(|| Some(variable("STATE_DIRECTORY")?.split(':').next()?.into()))
            .or_else(|| Some(PathBuf::from(variable("XDG_STATE_HOME")?).join("provisionerd")))
            .or_else(|| Some(env::home_dir()?.join(".local/state/provisionerd")))
            .ok_or("--data-dir is needed, as this user has no home directory")?;
        let path = std::path::absolute(&chosen).map_err(|error| format!("--data-dir: {error}"))?;
        match path.to_str() {
            Some(_) => Ok(path),
            None => Err(format!("--data-dir: {} is not UTF-8", path.display())),
        }
    }
}

#[derive(Debug, clap::Args)]
pub struct SessionFlags {
    #[command(flatten)]
    pub data: DataDirFlag,
}

impl SessionFlags {
    /// The settings, or everything that is wrong with them.
    pub fn settings(&self) -> Result<session::Settings, Vec<String>> {
        Ok(session::Settings {
            data_dir: self.data.path().map_err(|problem| vec![problem])?,
            max_sessions: 1,
        })
    }
}
