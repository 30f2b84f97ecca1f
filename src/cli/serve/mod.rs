//! `serve`: checks every setting, then runs the daemon.

mod access_flags;
mod listen_flags;

use std::time::Duration;

use self::{access_flags::AccessFlags, listen_flags::ListenFlags};
use super::{
    failure::Failure,
    fleet_flags::FleetFlags,
    lenient::Lenient,
    log_flags::LogFlags,
    problems::Problems,
    sandbox_flags::SandboxFlags,
    session_flags::{self, SessionFlags},
    startup::{block_on, open_log},
};
use crate::{
    daemon::{Exposure, Listen, serve},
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
    sandbox: SandboxFlags,
    #[command(flatten)]
    fleet: FleetFlags,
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
    let telemetry = open_log::<Flags>("serve", logs)?;
    for ((endpoint, _), exposure) in settings.listen.endpoints.iter().zip(exposures) {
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
    if settings.listen.access.has_tenants() && settings.sessions.engine.sandbox.is_none() {
        tracing::warn!(
            "without --sandbox, a tenant's template can read every tenant's tokens and state"
        );
    }
    block_on(async {
        serve::run(settings, &telemetry)
            .await
            .map_err(Failure::failed)
    })
}

impl Flags {
    /// Goes on past each problem, to find the others.
    fn check(
        self,
        problems: &mut Problems,
    ) -> Option<(serve::Settings, telemetry::Settings, Vec<Exposure>)> {
        let sessions = problems.take(self.fleet.with(&self.sessions));
        let logs = problems.take(self.logs.settings());
        let files = self.access.files();
        let access = problems.take(Access::load(&files));
        let data_dir = sessions
            .as_ref()
            .map(|sessions| sessions.data_dir.as_path());
        let (endpoints, metrics) = self.listen.endpoints(data_dir, problems);
        let exposures = self
            .access
            .judge(&endpoints, &files, self.sandbox.sandbox, problems);
        let secrets = self.fleet.secrets().into_iter().chain(files.secrets());
        let sessions = problems.take(self.sandbox.apply(sessions?, secrets));
        let settings = serve::Settings {
            sessions: sessions?,
            listen: Listen {
                endpoints,
                metrics,
                socket_mode: self.listen.socket_mode,
                access: access?.into(),
                transport: self.listen.transport(),
            },
            drain_timeout: self.drain_timeout,
        };
        Some((settings, logs?, exposures))
    }
}
