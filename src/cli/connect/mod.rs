//! `connect`: works for a Coder deployment, in place of `coder provisioner start`.

mod compat;
mod credential_flags;
mod headers;
mod output_flags;
mod server_flags;

use std::{path::PathBuf, sync::Arc};

pub use self::compat::translate;
use self::{compat::variable, output_flags::OutputFlags, server_flags::ServerFlags};
use super::{
    failure::{Exit, Failure},
    fleet_flags::FleetFlags,
    lenient::Lenient,
    problems::Problems,
    sandbox_flags::SandboxFlags,
    session_flags::SessionFlags,
    startup::{block_on, open_log},
};
use crate::{address::Address, coder::WorkerError, daemon::connect};

pub type Args = Lenient<Box<Flags>>;

#[derive(clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Without --data-dir, keep everything in DIR/provisionerd [Coder: CODER_CACHE_DIRECTORY]
    #[arg(long, short, env = variable("CACHE_DIR", "CACHE_DIRECTORY"), value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// Answer `sessions`, `recover` and `health` at this socket
    #[arg(long, env = "PROVISIONERD_ADMIN_LISTEN", value_name = "unix:PATH", value_parser = admin_socket)]
    admin_listen: Option<PathBuf>,

    /// Accepted and ignored
    #[arg(long, hide = true)]
    poll_interval: Option<String>,

    /// Accepted and ignored
    #[arg(long, hide = true)]
    poll_jitter: Option<String>,

    /// Accepted and ignored
    #[arg(long, hide = true)]
    experiments: Vec<String>,

    #[command(flatten)]
    sessions: SessionFlags,
    #[command(flatten)]
    sandbox: SandboxFlags,
    #[command(flatten)]
    server: ServerFlags,
    #[command(flatten)]
    output: OutputFlags,
    #[command(flatten)]
    fleet: FleetFlags,
}

pub fn run(args: Args) -> Result<(), Failure> {
    let mut problems = Problems(args.problems);
    let checked = args.flags.and_then(|mut flags| {
        if let (None, Some(cache_dir)) = (&flags.sessions.data.data_dir, &flags.cache_dir) {
            // Coder's own files stay as they are, for a roll-back.
            flags.sessions.data.data_dir = Some(cache_dir.join("provisionerd"));
        }
        let deployment = problems.take(flags.server.deployment());
        let sessions = problems.take(flags.fleet.with(&flags.sessions));
        let output = problems.take(flags.output.settings());
        let secrets = flags
            .fleet
            .secrets()
            .into_iter()
            .chain(flags.server.secrets());
        let sessions = problems.take(flags.sandbox.apply(sessions?, secrets));
        Some((flags, deployment?, sessions?, output?))
    });
    let (flags, mut deployment, sessions, (logs, metrics)) =
        problems.verdict("connect", checked)?;
    let telemetry = Arc::new(open_log::<Flags>("connect", logs)?);
    block_on(async {
        // This comes first, since `Sessions::start` makes the process reap all its children.
        if let Some(command) = flags.server.header_command() {
            let printed = headers::from_command(command, &deployment.url).await;
            deployment.headers.extend(printed.map_err(Failure::usage)?);
        }
        let settings = connect::Settings {
            sessions,
            deployment,
            metrics,
            admin_socket: flags.admin_listen,
            quit_code: Exit::Interrupted as i32,
        };
        let outcome = connect::run(settings, Arc::clone(&telemetry))
            .await
            .map_err(Failure::failed)?;
        outcome.map_err(explain)
    })
}

fn explain(error: WorkerError) -> Failure {
    let WorkerError::Rejected(refusal) = &error else {
        return Failure::failed(error);
    };
    let failure = Failure::new(Exit::Unavailable, &error);
    match refusal.hint() {
        Some(hint) => failure.hint(hint),
        None => failure,
    }
}

/// The socket's mode is its only guard, so it cannot be a TCP port.
fn admin_socket(text: &str) -> Result<PathBuf, &'static str> {
    match text.parse() {
        Ok(Address::Unix(path)) => Ok(path),
        _ => Err("write unix:PATH"),
    }
}
