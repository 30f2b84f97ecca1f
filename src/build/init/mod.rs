//! Makes the template's directory ready for plan, from the cache where that is possible.

mod command;
mod fresh;
mod prepared;
mod provenance;
mod saved;
mod state_file;
mod store;
mod text_file_busy;

pub use self::prepared::Modules;
use super::{error::BuildError, hosting, initialized::Initialized, step::Step};
use crate::{fs, saved_plan::SavedPlan, task::blocking, terraform::layout};

/// Initialises the directory, unless an earlier request has, and puts the state in place.
///
/// Init runs first: there is then no state to migrate to a backend by accident, and none to end up
/// in the cache.
pub async fn initialize(
    step: Step<'_>,
    earlier: Option<Initialized>,
    state: &[u8],
    modules: Modules,
) -> Result<Initialized, BuildError> {
    let outline = step.outline;
    let is_cacheable = fresh::uses_store(step)
        && step.commands.is_trusted()
        && outline.complete
        && outline.backend.is_none()
        && !outline.needs_variables_early;
    step.stage("init", async {
        let ready = match earlier {
            Some(ready) if !ready.follows_variables => ready,
            None if is_cacheable => prepared::restore_or_run(step, modules).await?,
            _ => fresh::run(step).await?,
        };
        complete(step, ready, state).await
    })
    .await
}

/// The same for a directory that has been given the files of a saved plan.
pub async fn resume(
    step: Step<'_>,
    plan: &SavedPlan,
    state: &[u8],
) -> Result<Initialized, BuildError> {
    let lock_file = fs::read_optional(&step.path(layout::LOCK_FILE))?;
    let mut ready = match blocking(|| saved::link_providers(step, plan))? {
        Some(ready) => complete(step, ready, state).await?,
        None => {
            step.stage("init", async {
                complete(step, fresh::run(step).await?, state).await
            })
            .await?
        }
    };
    blocking(|| saved::place_plan(step, plan, &ready, lock_file.as_deref()))?;
    blocking(|| hosting::check(step, &mut ready))?;
    hosting::survey(step, &mut ready).await?;
    Ok(ready)
}

async fn complete(
    step: Step<'_>,
    mut ready: Initialized,
    state: &[u8],
) -> Result<Initialized, BuildError> {
    state_file::load(step, &mut ready, state).await?;
    blocking(|| {
        hosting::arrange(step, &mut ready)?;
        text_file_busy::lead_to_pprof(step)
    })?;
    Ok(ready)
}
