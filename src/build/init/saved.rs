//! Makes a directory that has the files of a saved plan ready for its apply.

use std::{io, path::Path};

use super::{
    command::{locked, state_home},
    fresh,
};
use crate::{
    build::{error::BuildError, initialized::Initialized, step::Step},
    fs,
    saved_plan::SavedPlan,
    terraform::{layout, plan},
};

/// Does without init, if the store has the plan's providers and the backend's settings are the same.
pub fn link_providers(step: Step, plan: &SavedPlan) -> Result<Option<Initialized>, BuildError> {
    if has_other_backend_config(step, plan) {
        // With the old settings in place, init would offer to move the state.
        fs::remove_all(&step.path(layout::BACKEND))?;
        return Ok(None);
    }
    let stored = |wanted| {
        step.context
            .cache
            .provider(wanted)
            .filter(|it| step.spec.may_use(it))
    };
    let providers: Option<Vec<_>> = locked(step)?.iter().map(stored).collect();
    let Some(providers) =
        providers.filter(|_| plan.all_providers_locked && fresh::uses_store(step))
    else {
        return Ok(None);
    };
    for provider in &providers {
        let _ = provider.lock.touch();
        provider.link_into(&step.path(layout::PROVIDERS))?;
    }
    Ok(Some(Initialized {
        follows_variables: fresh::follows_variables(step),
        ..Initialized::new(state_home(step)?, providers, true)
    }))
}

/// Writes the engine's plan file, and what the engine compares it with.
pub fn place_plan(
    step: Step,
    plan: &SavedPlan,
    ready: &Initialized,
    lock_file: Option<&[u8]>,
) -> Result<(), BuildError> {
    // Init may have added hashes, and the engine wants exactly the plan's.
    if let Some(content) = lock_file {
        fs::write_private(&step.path(layout::LOCK_FILE), content)?;
    }
    if let Some(file) = ready.home.file().filter(|_| !plan.blank_state.is_empty()) {
        fs::write_private(&step.path(file), &plan.blank_state)?;
    }
    let mut content = plan.plan_file.clone();
    if has_other_backend_config(step, plan)
        && let Some(settings) = fs::read_optional(&step.path(layout::BACKEND))?
    {
        let settings: serde_json::Value =
            serde_json::from_slice(&settings).map_err(io::Error::from)?;
        let changed = plan::file::with_backend_config(&content, &settings["backend"]["config"]);
        let refusal = |error| {
            format!(
                "backend_config is not the plan's, and the plan cannot take another, as it is encrypted or damaged: {error}"
            )
        };
        content = changed
            .map_err(|error| BuildError::Request(refusal(error)))?
            .into();
    }
    Ok(fs::write_private(Path::new(&step.plan_file()), &content)?)
}

fn has_other_backend_config(step: Step, plan: &SavedPlan) -> bool {
    plan.backend_config_digest != step.spec.backend_config_digest()
}
