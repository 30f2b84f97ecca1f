//! `serve`: checks every setting, then runs the daemon.

mod access_flags;
mod listen_flags;

use std::{env, time::Duration};

use self::{access_flags::AccessFlags, listen_flags::ListenFlags};
use super::{
    block_on,
    failure::Failure,
    lenient::Lenient,
    log_flags::LogFlags,
    problems::Problems,
    session_flags::{self, SessionFlags},
};
use crate::{
    daemon::{self, Exposure},
    server::Access,
    telemetry,
};

pub type Args = Lenient<Box<Flags>>;

#[derive(Debug, clap::Args)]
pub struct Flags {
    /// How long running sessions may go on after SIGTERM before they are cancelled
    #[arg(long, env = "PROVISIONERD_DRAIN_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "10m", value_parser = session_flags::time)]
    drain_timeout: Duration,

    #[command(flatten)]
    sessions: SessionFlags,
    #[command(flatten)]
    listen: ListenFlags,
    #[command(flatten)]
    access: AccessFlags,
    #[command(flatten)]
    logs: LogFlags,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let mut problems = Problems(args.problems);
    let checked = args.flags.and_then(|flags| flags.check(&mut problems));
    let (settings, logs, exposures) = problems.verdict("serve", checked)?;
    let _telemetry = telemetry::init(logs).map_err(Failure::usage)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    for variable in unread_variables() {
        tracing::warn!(variable, "serve does not read this variable");
    }
    for ((endpoint, _), exposure) in settings.endpoints.iter().zip(exposures) {
        let address = endpoint.address();
        match exposure {
            Exposure::Guarded => {}
            Exposure::Unencrypted => {
                tracing::warn!(%address, "tokens and state travel unencrypted")
            }
            Exposure::Open => {
                tracing::warn!(%address, "whoever can connect can run code as this user")
            }
        }
    }
    block_on(async { daemon::run(settings).await.map_err(Failure::failed) })
}

/// The names of the `PROVISIONERD_*` variables that are set in vain, as a misspelt one is.
fn unread_variables() -> Vec<String> {
    let command = <Flags as clap::Args>::augment_args(clap::Command::new("serve"));
    let read = Vec::from_iter(command.get_arguments().filter_map(clap::Arg::get_env));
    env::vars_os()
        .filter(|(name, value)| !value.is_empty() && !read.contains(&name.as_os_str()))
        .map(|(name, _)| name.to_string_lossy().into_owned())
        // The address is for the clients that share this environment, such as a health check.
        .filter(|name| name.starts_with("PROVISIONERD_") && name != "PROVISIONERD_SERVER")
        .collect()
}

impl Flags {
    /// Goes on past each problem, to find the others.
    fn check(
        self,
        problems: &mut Problems,
    ) -> Option<(daemon::Settings, telemetry::Settings, Vec<Exposure>)> {
        let sessions = problems.take(self.sessions.settings());
        let logs = problems.take(self.logs.settings());
        let files = self.access.files();
        let access = problems.take(Access::load(&files));
        let data_dir = sessions
            .as_ref()
            .map(|sessions| sessions.data_dir.as_path());
        let (endpoints, metrics) = self.listen.endpoints(data_dir, problems);
        let exposures = self.access.judge(&endpoints, &files, problems);
        let settings = daemon::Settings {
            sessions: sessions?,
            endpoints,
            metrics,
            socket_mode: self.listen.socket_mode,
            access: access?,
            transport: self.listen.transport(),
            drain_timeout: self.drain_timeout,
        };
        Some((settings, logs?, exposures))
    }
}
