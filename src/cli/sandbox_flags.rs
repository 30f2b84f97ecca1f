//! The flags that put a daemon's builds in a sandbox.

use std::{path::PathBuf, sync::Arc};

use clap::builder::BoolishValueParser;

use crate::{
    install::Choice,
    sandbox::{self, Guard, Sandbox},
    session,
};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Sandbox")]
pub struct SandboxFlags {
    /// Keep each build from other builds, from the daemon, and from its files and variables
    #[arg(long, env = "PROVISIONERD_SANDBOX", value_parser = BoolishValueParser::new())]
    pub sandbox: bool,

    /// Let builds read and run this file or folder too
    #[arg(long, env = "PROVISIONERD_SANDBOX_READ", value_name = "PATH")]
    #[arg(value_delimiter = ',')]
    sandbox_read: Vec<PathBuf>,

    /// Let builds change this file or folder, or connect to this socket
    #[arg(long, env = "PROVISIONERD_SANDBOX_WRITE", value_name = "PATH")]
    #[arg(value_delimiter = ',')]
    sandbox_write: Vec<PathBuf>,

    /// Let builds have this variable of the daemon's, or those like `AWS_*`
    #[arg(long, env = "PROVISIONERD_INHERIT_ENV", value_name = "NAME")]
    #[arg(value_delimiter = ',')]
    inherit_env: Vec<String>,

    /// Do without this guard, which the kernel may lack; `doctor` lists them
    #[arg(long, env = "PROVISIONERD_SANDBOX_WITHOUT", value_name = "GUARD")]
    #[arg(value_delimiter = ',')]
    sandbox_without: Vec<Guard>,
}

impl SandboxFlags {
    /// Adds the sandbox to the settings, if one is asked for. `credentials` are the daemon's files.
    pub fn apply(
        &self,
        mut sessions: session::Settings,
        credentials: impl IntoIterator<Item = PathBuf>,
    ) -> Result<session::Settings, Vec<String>> {
        if !self.sandbox {
            return self.idle_flag().map_or(Ok(sessions), |flag| {
                Err(vec![format!("{flag} means nothing without --sandbox")])
            });
        }
        if sessions.engine.keep_orphans {
            return Err(vec![
                "--keep-orphans and --sandbox exclude each other: the daemon cannot trust files that a process may still change".into(),
            ]);
        }
        let mut secrets = vec![sessions.data_dir.clone()];
        secrets.extend(sessions.engine.build_logs.iter().map(|it| it.dir.clone()));
        secrets.extend(credentials);
        let engines = sessions.engine.engines.engines.iter();
        let engines = engines.filter_map(|choice| match choice {
            Choice::File(program) => Some(program.clone()),
            Choice::Product(_) => None,
        });
        let absolute = |paths: &[PathBuf]| paths.iter().flat_map(std::path::absolute).collect();
        sessions.engine.sandbox = Some(Arc::new(Sandbox::new(sandbox::Settings {
            read: absolute(&self.sandbox_read),
            write: absolute(&self.sandbox_write),
            inherit: self.inherit_env.clone(),
            without: self.sandbox_without.clone(),
            secrets,
            engines: engines.collect(),
        })?));
        Ok(sessions)
    }

    /// Whoever gives one of these believes that there is a sandbox.
    fn idle_flag(&self) -> Option<&'static str> {
        let counts = [
            ("--sandbox-read", self.sandbox_read.len()),
            ("--sandbox-write", self.sandbox_write.len()),
            ("--inherit-env", self.inherit_env.len()),
            ("--sandbox-without", self.sandbox_without.len()),
        ];
        Some(counts.iter().find(|(_, count)| *count > 0)?.0)
    }
}
