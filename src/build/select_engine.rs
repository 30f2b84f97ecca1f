//! Chooses the engine for a template.

use std::path::Path;

use tokio_util::sync::CancellationToken;

use super::{
    context::BuildContext,
    engine::{Asker, Engine},
    error::BuildError,
    installed,
};
use crate::{
    command::CommandRunner,
    install::{Product, Release},
    task::blocking,
    template::{self, Dialect, Outline},
    terraform::{cli::Cli, features::Feature, version::Constraints},
};

/// The first engine at hand that every module allows, or else one that is fetched for them.
pub async fn choose(
    context: &BuildContext,
    commands: &CommandRunner,
    root: &Path,
    cancel: &CancellationToken,
) -> Result<Engine, BuildError> {
    let asker = Asker::Session(commands, &context.environment, cancel);
    let engine_at = async |program| supported(context.versions.engine_at(program, asker).await?);
    let (mut first, mut allowed, mut broken) = (None, None, None);
    for program in context.engines.candidates() {
        match engine_at(program).await {
            Ok(engine) => match blocking(|| fit(&engine, commands, root)) {
                Fit::Good => return Ok(engine),
                Fit::WrongLanguage => _ = allowed.get_or_insert(engine),
                Fit::WrongVersion => _ = first.get_or_insert(engine),
            },
            Err(failure) => _ = broken.get_or_insert(failure),
        }
    }
    // A download would hide that the operator's own engine does not work.
    if let Some(failure) = broken {
        return Err(failure);
    }
    // No download changes the product, and the engine can say what it does not understand. Here
    // `first` is an OpenTofu, which will name the version that is wanted.
    if let Some(allowed) = allowed {
        return Ok(first.unwrap_or(allowed));
    }
    let modules = blocking(|| modules(commands, root, preferred_dialect(context)));
    let required = required(&modules, modules.iter().any(|it| it.has_language_block));
    let progress = |text: String| commands.reporter.info(text);
    let fetch = context.engines.fetch_for(&required, &progress);
    let fetched = cancel.run_until_cancelled(fetch).await;
    match (fetched.ok_or(BuildError::CANCELLED)?, first) {
        (Ok(program), _) => engine_at(program).await,
        // Our reading of the template never vetoes a plan. The engine has the last word.
        (Err(error), Some(first)) => {
            commands.reporter.warn(format!(
                "No engine at hand meets the template's required_version: {error}"
            ));
            Ok(first)
        }
        (Err(error), None) => Err(error.into()),
    }
}

/// This release and no other, which is fetched if it is not at hand.
pub async fn exactly(
    context: &BuildContext,
    commands: &CommandRunner,
    release: &Release,
    cancel: &CancellationToken,
) -> Result<Engine, BuildError> {
    let asker = Asker::Session(commands, &context.environment, cancel);
    let mut broken = None;
    for program in context.engines.candidates() {
        match context.versions.engine_at(program, asker).await {
            Ok(engine) if engine.release() == *release => return Ok(engine),
            Ok(_) => {}
            Err(failure) => _ = broken.get_or_insert(failure),
        }
    }
    // It may be the very one that is wanted.
    if let Some(failure) = broken {
        return Err(failure);
    }
    let progress = |text: String| commands.reporter.info(text);
    let fetch = context.engines.fetch(release, &progress);
    let program = cancel
        .run_until_cancelled(fetch)
        .await
        .ok_or(BuildError::CANCELLED)?;
    let needed = |error| BuildError::PlannedWith(release.to_string(), Box::new(error));
    context
        .versions
        .engine_at(program.map_err(needed)?, asker)
        .await
}

/// That of the engine which most builds get, as far as that is known without running one.
pub fn preferred_dialect(context: &BuildContext) -> Dialect {
    match context.engines.preferred_product() {
        Product::Terraform => Dialect::Terraform,
        Product::Tofu => Dialect::OpenTofu,
    }
}

enum Fit {
    Good,
    WrongVersion,
    /// The template is written for OpenTofu.
    WrongLanguage,
}

fn fit(engine: &Engine, commands: &CommandRunner, root: &Path) -> Fit {
    let (cli, modules) = (&engine.cli, modules(commands, root, engine.dialect()));
    let has_language_block = modules.iter().any(|it| it.has_language_block);
    let required = required(
        &modules,
        has_language_block || cli.has(Feature::LanguageBlock),
    );
    if engine.dialect() == Dialect::Terraform
        && (has_language_block || template::is_for_tofu_alone(root))
    {
        Fit::WrongLanguage
    } else if required.iter().all(|it| it.allows(&cli.version)) {
        Fit::Good
    } else {
        Fit::WrongVersion
    }
}

/// The root module, the template's other modules, and those that have been downloaded so far.
fn modules(commands: &CommandRunner, root: &Path, dialect: Dialect) -> Vec<Outline> {
    let (top, outline) = (&commands.dir.template, template::outline_for(root, dialect));
    let local = template::local_modules(top, root, &outline, dialect).into_values();
    let installed = installed::outlines(commands, root, dialect);
    local.chain(installed).chain([outline]).collect()
}

fn required(modules: &[Outline], reads_language_block: bool) -> Vec<Constraints> {
    let texts = modules
        .iter()
        .flat_map(|module| match reads_language_block {
            true => &module.tofu_version,
            false => &module.required_version,
        });
    texts.filter_map(|text| text.parse().ok()).collect()
}

fn supported(engine: Engine) -> Result<Engine, BuildError> {
    if engine.cli.version < Cli::OLDEST {
        return Err(BuildError::TooOld(engine.cli.version));
    }
    Ok(engine)
}
