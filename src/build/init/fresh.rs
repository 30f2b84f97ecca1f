//! Runs the engine's init, with the provider store where that is safe.

use std::{
    io::{self, Write},
    path::PathBuf,
};

use super::{
    command::{invocation, locked, private_cache, state_home, take_turn},
    store, text_file_busy,
};
use crate::{
    build::{
        error::BuildError, initialized::Initialized, installed, spec::BuildSpec, stand_ins,
        step::Step,
    },
    cache::Provider,
    command::Output,
    fs,
    task::blocking,
    template::Outline,
    terraform::{features::Feature, layout},
};

pub fn uses_store(step: Step) -> bool {
    // A bundled provider may differ from the public one of the same name and version.
    step.settings().shortcuts
        && operator_cache(step).is_none()
        && !step.path(layout::BUNDLED_PROVIDERS).exists()
}

/// Runs the engine's init.
pub async fn run(step: Step<'_>) -> Result<Initialized, BuildError> {
    blocking(|| stand_ins::withdraw(step).and_then(|()| restore_pins(step)))?;
    let lock_file = fs::read_optional(&step.path(layout::LOCK_FILE))?;
    let (output, providers) = match run_command(step).await {
        // A backend's workspace is made by the first command that uses it, but init wants it there.
        Err(error) if lacks_workspace(step, &error) => {
            step.commands.forget_errors();
            step.reporter()
                .info("That workspace is new, so init runs in the default one");
            let environment = step
                .spec
                .environment
                .with([("TF_WORKSPACE".into(), String::new())]);
            let spec = BuildSpec {
                environment,
                ..step.spec.clone()
            };
            run_command(Step {
                spec: &spec,
                ..step
            })
            .await?
        }
        ran => ran?,
    };
    if lock_file.is_some() && lock_file != fs::read_optional(&step.path(layout::LOCK_FILE))? {
        tracing::warn!(
            "init changed the template's .terraform.lock.hcl, which may lack hashes for this platform"
        );
    }
    let all_stored =
        uses_store(step) && !output.has_overrides && providers.len() == locked(step)?.len();
    Ok(Initialized {
        follows_variables: blocking(|| follows_variables(step)),
        ..Initialized::new(state_home(step)?, providers, all_stored)
    })
}

async fn run_command(step: Step<'_>) -> Result<(Output, Vec<Provider>), BuildError> {
    if uses_store(step) {
        store::init(step).await
    } else {
        Ok((without_store(step).await?, Vec::new()))
    }
}

fn lacks_workspace(step: Step, error: &BuildError) -> bool {
    let name = &step.spec.options.terraform_workspace;
    !name.is_empty()
        && error
            .to_string()
            .contains(&format!("workspace \"{name}\" does not exist"))
}

/// Whether other values of the variables might have made init install something else.
pub fn follows_variables(step: Step) -> bool {
    let may_use_them = |module: Outline| module.needs_variables_early || !module.complete;
    step.outline.needs_variables_early
        || step.spec.engine.cli.has(Feature::EarlyVariables)
            && installed::outlines(step.commands, &step.spec.root, step.spec.engine.dialect())
                .any(may_use_them)
}

/// An earlier init has dropped the pins that it had no use for, and the state may need them now.
fn restore_pins(step: Step) -> io::Result<()> {
    let kept = locked(step)?;
    let pins = step.spec.source.pins.iter();
    for dropped in pins.filter(|pin| kept.iter().all(|it| it.address != pin.address)) {
        // The file is replaced, as it may be a link.
        let path = step.path(layout::LOCK_FILE);
        let mut text = fs::read_optional(&path)?.unwrap_or_default();
        write!(text, "\n{dropped}")?;
        fs::write_private(&path, &text)?;
    }
    Ok(())
}

async fn without_store(step: Step<'_>) -> Result<Output, BuildError> {
    let (cache, _turn) = match operator_cache(step) {
        Some(cache) => (
            cache,
            Some(take_turn(step, "plugin-cache", "its turn at the shared plugin cache").await?),
        ),
        None => (private_cache(step)?, None),
    };
    let finished = text_file_busy::run_and_cure(step, &cache, || invocation(step, &cache)).await?;
    step.commands.check(&finished, "")?;
    Ok(finished.output)
}

/// The plugin cache that the operator insists on.
fn operator_cache(step: Step) -> Option<PathBuf> {
    step.spec
        .environment
        .get("TF_PLUGIN_CACHE_DIR")
        .map(PathBuf::from)
}
