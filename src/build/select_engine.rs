//! Chooses the engine for a template, and learns each binary's version once.

use std::{
    collections::HashMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::Stdio,
};

use serde::Deserialize;
use tokio::{process::Command, sync::Mutex, time::timeout};
use tokio_util::sync::CancellationToken;

use super::{
    failure::Failure,
    site::{Invocation, Site},
};
use crate::{
    install::{Product, Release},
    limits,
    template::Dialect,
    terraform::{cli::Cli, environment, version::Constraints},
};

#[derive(Clone, Debug)]
pub struct Engine {
    pub program: PathBuf,
    pub cli: Cli,
    /// Changes when the file is replaced.
    pub fingerprint: String,
}

impl Engine {
    pub fn dialect(&self) -> Dialect {
        if self.cli.is_tofu {
            Dialect::OpenTofu
        } else {
            Dialect::Terraform
        }
    }
}

/// The lock is held during a probe, so that sessions which arrive together share one.
#[derive(Default)]
pub struct Versions(Mutex<HashMap<PathBuf, Engine>>);

/// The first engine at hand that the template allows, or else one that is fetched for it.
pub async fn choose(
    site: &Site,
    required: &[String],
    cancel: &CancellationToken,
) -> Result<Engine, Failure> {
    let required: Vec<Constraints> = required
        .iter()
        .filter_map(|text| text.parse().ok())
        .collect();
    let (mut first, mut broken) = (None, None);
    for program in site.runner.engines.candidates() {
        match engine_at(site, program, cancel).await.and_then(supported) {
            Ok(engine)
                if required
                    .iter()
                    .all(|wanted| wanted.allows(&engine.cli.version)) =>
            {
                return Ok(engine);
            }
            Ok(engine) => _ = first.get_or_insert(engine),
            Err(failure) => _ = broken.get_or_insert(failure),
        }
    }
    // A download would hide that the operator's own engine does not work.
    if let Some(failure) = broken {
        return Err(failure);
    }
    let progress = |text: String| site.reporter.info(text);
    let fetch = site.runner.engines.fetch_for(&required, &progress);
    match (
        cancel
            .run_until_cancelled(fetch)
            .await
            .ok_or(Failure::Cancelled)?,
        first,
    ) {
        (Ok(program), _) => supported(engine_at(site, program, cancel).await?),
        // Our reading of the template never vetoes a plan. The engine has the last word.
        (Err(error), Some(first)) => {
            site.reporter.warn(format!(
                "No engine at hand meets the template's required_version: {error}"
            ));
            Ok(first)
        }
        (Err(error), None) => Err(error.into()),
    }
}

fn supported(engine: Engine) -> Result<Engine, Failure> {
    if engine.cli.version < Cli::OLDEST {
        return Err(Failure::TooOld(engine.cli.version));
    }
    Ok(engine)
}

async fn engine_at(
    site: &Site,
    program: PathBuf,
    cancel: &CancellationToken,
) -> Result<Engine, Failure> {
    let file = fs_err::metadata(&program)?;
    let fingerprint = format!(
        "{} {} {}.{}",
        file.ino(),
        file.len(),
        file.ctime(),
        file.ctime_nsec()
    );
    let known = cancel
        .run_until_cancelled(site.runner.versions.0.lock())
        .await;
    let mut known = known.ok_or(Failure::Cancelled)?;
    if let Some(engine) = known
        .get(&program)
        .filter(|engine| engine.fingerprint == fingerprint)
    {
        return Ok(engine.clone());
    }
    let engine = Engine {
        cli: probe(Asker::Session(site, cancel), &program).await?,
        program: program.clone(),
        fingerprint,
    };
    tracing::info!(program = %program.display(), version = %engine.cli.version, opentofu = engine.cli.is_tofu, "found an engine");
    known.insert(program, engine.clone());
    Ok(engine)
}

/// Asks a program which engine it is, outside any session.
pub async fn identify(program: &Path) -> Result<Release, Failure> {
    let Cli { version, is_tofu } = probe(Asker::Operator, program).await?;
    let product = if is_tofu {
        Product::Tofu
    } else {
        Product::Terraform
    };
    Ok(Release { product, version })
}

async fn probe(asker: Asker<'_>, program: &Path) -> Result<Cli, Failure> {
    #[derive(Deserialize)]
    struct Report {
        terraform_version: String,
        /// Only Terraform says this.
        terraform_outdated: Option<bool>,
    }

    let printed = asker.ask(program, &["version", "-json"]).await?;
    let report: Report =
        serde_json::from_slice(&printed).map_err(|error| Failure::unreadable("version", error))?;
    Ok(Cli {
        version: report
            .terraform_version
            .parse()
            .map_err(|error| Failure::unreadable("version", error))?,
        is_tofu: report.terraform_outdated.is_none()
            && (Product::of_file(program) == Product::Tofu
                || (asker.ask(program, &["version"]).await)
                    .is_ok_and(|text| text.starts_with(b"OpenTofu"))),
    })
}

#[derive(Clone, Copy)]
enum Asker<'a> {
    Session(&'a Site, &'a CancellationToken),
    /// A command such as `doctor`, which has no data directory to run a monitor in.
    Operator,
}

impl Asker<'_> {
    /// What the program prints on stdout.
    async fn ask(self, program: &Path, args: &[&str]) -> Result<Vec<u8>, Failure> {
        let Self::Session(site, cancel) = self else {
            return ask_directly(program, args).await;
        };
        let args = args.iter().map(|arg| (*arg).to_owned()).collect();
        let invocation = Invocation::new("version", program, args, limits::VERSION_PROBE);
        let ran = site.run(invocation, cancel).await?;
        site.verdict(&ran, "").map(|()| ran.output.captured)
    }
}

async fn ask_directly(program: &Path, args: &[&str]) -> Result<Vec<u8>, Failure> {
    let running = Command::new(program)
        .args(args)
        // Elsewhere it would read that directory's lock file.
        .current_dir("/")
        .env_clear()
        .envs(environment::inherited())
        .stdin(Stdio::null())
        .kill_on_drop(true)
        .output();
    let problem = match timeout(limits::VERSION_PROBE, running).await {
        Ok(Ok(output)) if output.status.success() => return Ok(output.stdout),
        Ok(Ok(output)) => output.status.to_string(),
        Ok(Err(error)) => error.to_string(),
        Err(_) => format!("no answer in {:?}", limits::VERSION_PROBE),
    };
    Err(Failure::unreadable("version", problem))
}
