//! Diagnoses and cures an init that fails with "text file busy".
//!
//! The engine unpacks a provider over a cached copy that some process is still running. Unlinking
//! the file cures that and harms nobody: the process keeps its copy.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use super::command::locked;
use crate::{
    build::{error::BuildError, step::Step},
    coder_provider::pprof,
    command::{CommandError, Finished, Invocation},
    process::tree,
    task::blocking,
    telemetry::CRITICAL,
    terraform::{busy, lock_file::LockedProvider},
};

/// Runs init, and once more if it fails for a busy file in `cache` or the session's directory.
pub async fn run_and_cure<'a>(
    step: Step<'a>,
    cache: &Path,
    init: impl Fn() -> Invocation<'a>,
) -> Result<Finished, BuildError> {
    let mut finished = step.run(init()).await?;
    let Some(files) = busy_files(step, &finished) else {
        return Ok(finished);
    };
    diagnose(step, &finished, &files).await;
    let roots = [cache, &step.spec.root];
    let mut is_cured = false;
    for file in &files {
        if unlink_within(file, &roots) {
            is_cured = true;
            step.reporter().warn(format!(
                "Init failed with \"text file busy\": another process runs {}. Unlinked the file; retrying init",
                file.display()
            ));
        }
    }
    if is_cured {
        step.commands.forget_errors();
        finished = step.run(init()).await?;
    }
    step.context
        .metrics
        .text_file_busy(finished.outcome.succeeded());
    match busy_files(step, &finished) {
        Some(_) => Err(CommandError::Failed(error_of(step, &finished)).into()),
        None => Ok(finished),
    }
}

/// The `coder/coder` provider serves its stacks at `../.coder/pprof`. From a root module that lies
/// deeper than the template's top, that has to be a link to the place where they are looked for.
pub fn lead_to_pprof(step: Step) -> io::Result<()> {
    let is_coder = |it: &LockedProvider| it.address.ends_with("/coder/coder");
    match step.spec.root.strip_prefix(&step.spec.source.dir) {
        Ok(root) if root.parent().is_some() && locked(step)?.iter().any(is_coder) => {
            step.commands.link_to_pprof(&root.with_file_name(".coder"))
        }
        _ => Ok(()),
    }
}

fn busy_files(step: Step, finished: &Finished) -> Option<BTreeSet<PathBuf>> {
    let files = busy::find(&finished.output.errors).filter(|_| !finished.outcome.succeeded())?;
    Some(files.iter().map(|file| step.path(file)).collect())
}

/// The phrase is added because the engine's own words may be cut or wrapped.
fn error_of(step: Step, finished: &Finished) -> String {
    let failure = step.commands.check(finished, "").err();
    let failure = failure.map_or_else(String::new, |failure| failure.to_string());
    format!("{failure} ({})", busy::PHRASE)
}

async fn diagnose(step: Step<'_>, finished: &Finished, files: &BTreeSet<PathBuf>) {
    let socket = step.context.data.pprof_socket();
    let stacks = step
        .cancel
        .run_until_cancelled(pprof::goroutines(&socket, |_| true))
        .await
        .unwrap_or(Ok(String::new()));
    let stacks = stacks.unwrap_or_else(|error| {
        tracing::info!(socket = %socket.display(), %error, "the coder provider's pprof socket gave no stacks");
        String::new()
    });
    let holders: Vec<_> = blocking(|| {
        files
            .iter()
            .flat_map(|file| tree::running(file))
            .map(|holder| describe(&holder))
            .collect()
    });
    tracing::error!(
        target: CRITICAL,
        error = error_of(step, finished),
        stderr = finished.output.errors,
        provider_coder_stacktrace = %step.reporter().mask(&stacks),
        holders = holders.join("; "),
        "init: text file busy"
    );
}

fn describe(holder: &tree::Process) -> String {
    let directory = holder.working_directory().unwrap_or_default();
    format!(
        "{holder}, age {}, working directory {}",
        humantime::format_duration(holder.age()),
        directory.display()
    )
}

/// Unlinks a regular file if, with every link resolved, it lies under one of the roots.
fn unlink_within(file: &Path, roots: &[&Path]) -> bool {
    let Ok(file) = file.canonicalize() else {
        return false;
    };
    let inside = roots
        .iter()
        .filter_map(|root| root.canonicalize().ok())
        .any(|root| file.starts_with(root));
    inside && file.is_file() && fs_err::remove_file(file).is_ok()
}
