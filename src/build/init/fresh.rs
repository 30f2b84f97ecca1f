//! Runs the engine's init, with the provider store where that is safe.

use std::path::PathBuf;

use super::{
    command::{invocation, locked, private_cache, state_home, take_turn},
    store, text_file_busy,
};
use crate::{
    build::{error::BuildError, initialized::Initialized, step::Step},
    command::Output,
    fs,
    terraform::layout,
};

pub fn uses_store(step: Step) -> bool {
    // A bundled provider may differ from the public one of the same name and version.
    step.settings().shortcuts
        && operator_cache(step).is_none()
        && !step.path(layout::BUNDLED_PROVIDERS).exists()
}

/// Runs the engine's init.
pub async fn run(step: Step<'_>) -> Result<Initialized, BuildError> {
    let lock_file = fs::read_optional(&step.path(layout::LOCK_FILE))?;
    let (output, providers) = if uses_store(step) {
        store::init(step).await?
    } else {
        (without_store(step).await?, Vec::new())
    };
    if lock_file.is_some() && lock_file != fs::read_optional(&step.path(layout::LOCK_FILE))? {
        tracing::warn!(
            "init changed the template's .terraform.lock.hcl, which may lack hashes for this platform"
        );
    }
    let all_stored =
        uses_store(step) && !output.has_overrides && providers.len() == locked(step).len();
    Ok(Initialized::new(state_home(step)?, providers, all_stored))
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
