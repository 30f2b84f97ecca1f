//! Makes the template's directory ready for plan, from the cache where that is possible.

mod command;
mod fresh;
mod prepared;
mod state_file;
mod store;
mod text_file_busy;

pub use self::prepared::Modules;
use super::{error::BuildError, initialized::Initialized, step::Step, supervised_providers};
use crate::task::blocking;

/// Initialises the directory, unless an earlier request has, and puts the state in place.
///
/// Init runs first: there is then no state to migrate to a backend by accident, and none to end up
/// in the cache.
pub async fn initialize(
    step: Step<'_>,
    earlier: Option<Initialized>,
    state: &[u8],
    modules: Modules,
    debug: bool,
) -> Result<Initialized, BuildError> {
    let outline = step.outline;
    let is_cacheable = fresh::uses_store(step)
        && outline.complete
        && outline.backend.is_none()
        && !outline.needs_variables_early;
    step.stage("init", async {
        let mut ready = match earlier {
            Some(ready) if !ready.follows_variables => ready,
            None if is_cacheable => prepared::restore_or_run(step, modules).await?,
            _ => fresh::run(step).await?,
        };
        state_file::load(step, &mut ready, state).await?;
        blocking(|| {
            ready.supervised = supervised_providers::choose(step, &ready, debug);
            ready.check_providers(step.spec);
        });
        Ok(ready)
    })
    .await
}
