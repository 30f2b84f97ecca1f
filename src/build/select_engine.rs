//! Chooses the engine for a template.

use tokio_util::sync::CancellationToken;

use super::{
    context::BuildContext,
    engine::{Asker, Engine},
    error::BuildError,
};
use crate::{
    command::CommandRunner,
    terraform::{cli::Cli, version::Constraints},
};

/// The first engine at hand that the template allows, or else one that is fetched for it.
pub async fn choose(
    context: &BuildContext,
    commands: &CommandRunner,
    required: &[String],
    cancel: &CancellationToken,
) -> Result<Engine, BuildError> {
    let required: Vec<Constraints> = required
        .iter()
        .filter_map(|text| text.parse().ok())
        .collect();
    let asker = Asker::Session(commands, &context.environment, cancel);
    let engine_at = async |program| supported(context.versions.engine_at(program, asker).await?);
    let (mut first, mut broken) = (None, None);
    for program in context.engines.candidates() {
        match engine_at(program).await {
            Ok(engine) if required.iter().all(|it| it.allows(&engine.cli.version)) => {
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

fn supported(engine: Engine) -> Result<Engine, BuildError> {
    if engine.cli.version < Cli::OLDEST {
        return Err(BuildError::TooOld(engine.cli.version));
    }
    Ok(engine)
}
