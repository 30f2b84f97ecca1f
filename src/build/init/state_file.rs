//! Puts the session's state where the engine looks for it.

use std::{collections::BTreeSet, path::Path};

use super::{command::locked, fresh};
use crate::{
    build::{error::BuildError, initialized::Initialized, step::Step},
    fs,
    task::blocking,
    terraform::{
        features::Feature,
        layout::{self, StateHome},
        state,
    },
};

/// Also installs the providers that only the state needs.
pub async fn load(
    step: Step<'_>,
    ready: &mut Initialized,
    content: &[u8],
) -> Result<(), BuildError> {
    let file = match &ready.home {
        StateHome::File(file) => step.path(file),
        StateHome::Backend(_) if content.is_empty() => return Ok(()),
        StateHome::Backend(kind) => {
            step.reporter().warn(format!(
                    "The template keeps its state in its own {kind} backend, so the state that came with this session \
                     is not used. It is returned unchanged, and nothing is migrated or overwritten"
                ));
            return Ok(());
        }
    };
    if !blocking(|| place_state(step, &file, content))? {
        let again = fresh::run(step).await?;
        (ready.providers, ready.all_stored) = (again.providers, again.all_stored);
    }
    Ok(())
}

/// Returns whether the providers that the state needs are installed.
fn place_state(step: Step, file: &Path, content: &[u8]) -> Result<bool, BuildError> {
    for stale in [
        file,
        &file.with_added_extension("backup"),
        &step.path(layout::ERRORED_STATE),
    ] {
        fs::remove_all(stale)?;
    }
    file.parent().map_or(Ok(()), fs::create_private_dir)?;
    if state::content(content).is_empty() {
        // Without a file to start from, OpenTofu's snapshots lack all but the latest resource.
        if !step.spec.engine.cli.has(Feature::SnapshotsFromNothing) && !step.encrypts() {
            let blank = state::blank(
                &step.spec.engine.cli.version.to_string(),
                &uuid::Uuid::new_v4().to_string(),
            );
            fs::write_private(file, blank.as_bytes())?;
        }
        return Ok(true);
    }
    fs::write_private(file, content)?;
    let installed: BTreeSet<_> = locked(step)?
        .into_iter()
        .map(|provider| provider.address)
        .collect();
    Ok(state::providers(content).is_some_and(|needed| needed.is_subset(&installed)))
}
