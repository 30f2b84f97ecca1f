//! An engine's program, and how its version is learnt.

use std::{
    collections::HashMap,
    path::{Path, PathBuf},
    process::Stdio,
};

use serde::Deserialize;
use tokio::{process::Command, sync::Mutex, time::timeout};
use tokio_util::sync::CancellationToken;

use super::error::BuildError;
use crate::{
    cache,
    command::{CommandRunner, Invocation},
    install::{Product, Release},
    limits,
    template::Dialect,
    terraform::{cli::Cli, environment::Environment, features::Feature},
};

#[derive(Clone, Debug)]
pub struct Engine {
    pub program: PathBuf,
    pub cli: Cli,
    /// Changes when the file is replaced.
    pub fingerprint: String,
}

impl Engine {
    pub fn release(&self) -> Release {
        release_of(&self.cli)
    }

    pub fn dialect(&self) -> Dialect {
        if self.cli.has(Feature::TofuFiles) {
            Dialect::OpenTofu
        } else {
            Dialect::Terraform
        }
    }
}

/// The lock is held during a probe, so that sessions which arrive together share one.
#[derive(Default)]
pub struct Versions(Mutex<HashMap<PathBuf, Engine>>);

impl Versions {
    /// Asks the program which engine it is, unless it has not changed since it was last asked.
    pub async fn engine_at(
        &self,
        program: PathBuf,
        asker: Asker<'_>,
    ) -> Result<Engine, BuildError> {
        let fingerprint = cache::stamp(&program)?;
        // Those who wait behind a silent program share its time, rather than each add their own.
        let turn = timeout(limits::VERSION_PROBE, self.0.lock());
        let turn = match asker {
            Asker::Session(.., cancel) => cancel.run_until_cancelled(turn).await,
            Asker::Operator => Some(turn.await),
        };
        let mut known = turn
            .ok_or(BuildError::CANCELLED)?
            .map_err(|_| unknown(silence()))?;
        if let Some(engine) = known
            .get(&program)
            .filter(|engine| engine.fingerprint == fingerprint)
        {
            return Ok(engine.clone());
        }
        let engine = Engine {
            cli: probe(asker, &program).await?,
            program: program.clone(),
            fingerprint,
        };
        tracing::info!(program = %program.display(), version = %engine.cli.version, opentofu = engine.cli.is_tofu, "found an engine");
        known.insert(program, engine.clone());
        Ok(engine)
    }
}

/// Asks a program which engine it is, outside any session.
pub async fn identify(program: &Path) -> Result<Release, BuildError> {
    Ok(release_of(&probe(Asker::Operator, program).await?))
}

fn release_of(cli: &Cli) -> Release {
    let product = if cli.is_tofu {
        Product::Tofu
    } else {
        Product::Terraform
    };
    Release {
        product,
        version: cli.version.clone(),
    }
}

async fn probe(asker: Asker<'_>, program: &Path) -> Result<Cli, BuildError> {
    #[derive(Deserialize)]
    struct Report {
        terraform_version: String,
        /// Only Terraform says this.
        terraform_outdated: Option<bool>,
    }

    let printed = asker.ask(program, &["version", "-json"]).await?;
    let report: Report = serde_json::from_slice(&printed).map_err(unknown)?;
    Ok(Cli {
        version: report.terraform_version.parse().map_err(unknown)?,
        is_tofu: report.terraform_outdated.is_none()
            && (Product::of_file(program) == Product::Tofu
                || (asker.ask(program, &["version"]).await?).starts_with(b"OpenTofu")),
    })
}

#[derive(Clone, Copy)]
pub enum Asker<'a> {
    Session(&'a CommandRunner, &'a Environment, &'a CancellationToken),
    /// A command such as `doctor`, which has no data directory to run a monitor in.
    Operator,
}

impl Asker<'_> {
    /// What the program prints on stdout.
    async fn ask(self, program: &Path, args: &[&str]) -> Result<Vec<u8>, BuildError> {
        let Self::Session(commands, environment, cancel) = self else {
            return ask_directly(program, args).await;
        };
        let args = args.iter().map(|arg| (*arg).to_owned()).collect();
        let invocation = Invocation::new(
            "version",
            program,
            args,
            &commands.dir.private,
            environment,
            limits::VERSION_PROBE,
        );
        let finished = commands.run(invocation, cancel).await?;
        commands.check(&finished, "")?;
        Ok(finished.output.captured.into())
    }
}

async fn ask_directly(program: &Path, args: &[&str]) -> Result<Vec<u8>, BuildError> {
    let running = Command::new(program)
        .args(args)
        // Elsewhere it would read that directory's lock file.
        .current_dir("/")
        .env_clear()
        .envs(Environment::inherited().variables())
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let problem = match timeout(limits::VERSION_PROBE, running).await {
        Ok(Ok(output)) if output.status.success() => return Ok(output.stdout),
        Ok(Ok(output)) => output.status.to_string(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => silence(),
    };
    Err(unknown(problem))
}

fn silence() -> String {
    format!("no answer in {:?}", limits::VERSION_PROBE)
}

fn unknown(cause: impl ToString) -> BuildError {
    BuildError::UnknownVersion(cause.to_string())
}
