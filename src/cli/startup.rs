//! What a subcommand sets up before its work.

use std::{env, time::Duration};

use super::failure::Failure;
use crate::telemetry;

/// Idle threads take turns at new work, so with a longer wait a burst's threads would stay for good.
const IDLE_THREAD_LIFE: Duration = Duration::from_secs(1);

/// Starts the log of a daemon whose flags are `F`, and warns of variables that look misspelt.
pub fn open_log<F: clap::Args>(
    subcommand: &str,
    logs: telemetry::Settings,
) -> Result<telemetry::Guard, Failure> {
    let guard = telemetry::init(logs).map_err(Failure::usage)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    let command = F::augment_args(clap::Command::new("flags"));
    let read = Vec::from_iter(command.get_arguments().filter_map(clap::Arg::get_env));
    for (name, value) in env::vars_os() {
        let variable = &*name.to_string_lossy();
        // The address is for the clients that share this environment, such as a health check.
        let ours = variable.starts_with("PROVISIONERD_") && variable != "PROVISIONERD_SERVER";
        if ours && !value.is_empty() && !read.contains(&name.as_os_str()) {
            tracing::warn!(variable, "{subcommand} does not read this variable");
        }
    }
    Ok(guard)
}

/// Runs a subcommand's asynchronous part.
///
/// The runtime is left behind rather than awaited, so that no stuck blocking call delays the exit.
pub fn block_on<T>(work: impl Future<Output = Result<T, Failure>>) -> Result<T, Failure> {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_keep_alive(IDLE_THREAD_LIFE)
        .build()?;
    let outcome = runtime.block_on(work);
    runtime.shutdown_background();
    outcome
}
