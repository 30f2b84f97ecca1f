//! `connect`: works for a Coder deployment, in place of `coder provisioner start`.

mod admin;
mod compat;
mod credential_flags;
mod headers;
mod output_flags;
mod server_flags;

use std::{
    io,
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use tokio::signal::unix::{SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

pub use self::compat::translate;
use self::{compat::variable, output_flags::OutputFlags, server_flags::ServerFlags};
use super::{
    block_on,
    failure::{Exit, Failure},
    lenient::Lenient,
    problems::Problems,
    session_flags::SessionFlags,
};
use crate::{
    address::Address,
    coder::{Deployment, DialError, Shutdown, Worker},
    daemon::{self, metrics_endpoint::MetricsEndpoint, systemd},
    session::{self, Sessions},
    telemetry::{self, Metrics},
};

pub type Args = Lenient<Box<Flags>>;

#[derive(Debug, clap::Args)]
#[group(skip)]
pub struct Flags {
    /// Without --data-dir, keep everything in DIR/provisionerd [Coder: CODER_CACHE_DIRECTORY]
    #[arg(long, short, env = variable("CACHE_DIR", "CACHE_DIRECTORY"), value_name = "DIR")]
    cache_dir: Option<PathBuf>,

    /// Answer `sessions`, `recover` and `health` at this socket
    #[arg(long, env = "PROVISIONERD_ADMIN_LISTEN", value_name = "unix:PATH", value_parser = admin::socket)]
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
    server: ServerFlags,
    #[command(flatten)]
    output: OutputFlags,
}

pub fn run(args: Args) -> Result<(), Failure> {
    daemon::hide_from_children()?;
    let mut problems = Problems(args.problems);
    let checked = args.flags.and_then(|mut flags| {
        if let (None, Some(cache_dir)) = (&flags.sessions.data.data_dir, &flags.cache_dir) {
            // Coder's own files stay as they are, for a roll-back.
            flags.sessions.data.data_dir = Some(cache_dir.join("provisionerd"));
        }
        let deployment = problems.take(flags.server.deployment());
        let sessions = problems.take(flags.sessions.settings());
        let output = problems.take(flags.output.settings());
        Some((flags, deployment?, sessions?, output?))
    });
    let (flags, mut deployment, sessions, (logs, metrics_address)) =
        problems.verdict("connect", checked)?;
    let _telemetry = telemetry::init(logs).map_err(Failure::usage)?;
    tracing::info!(version = env!("CARGO_PKG_VERSION"), "starting");
    block_on(async {
        // This comes first, since `Sessions::start` makes the process reap all its children.
        if let Some(command) = flags.server.header_command() {
            let printed = headers::from_command(command, &deployment.url).await;
            deployment.headers.extend(printed.map_err(Failure::usage)?);
        }
        work(deployment, sessions, metrics_address, flags.admin_listen).await
    })
}

async fn work(
    deployment: Deployment,
    settings: session::Settings,
    metrics_address: Option<Address>,
    admin_socket: Option<PathBuf>,
) -> Result<(), Failure> {
    let (shutdown, metrics) = (Shutdown::default(), Metrics::default());
    let _signals = obey_signals(shutdown.clone())?;
    let _endpoint = match &metrics_address {
        Some(address) => Some(serve_metrics(address, &metrics).await?),
        None => None,
    };
    let sessions = Sessions::start(settings.clone(), metrics.clone()).await?;
    let worker = Worker::start(deployment, &settings, sessions.clone(), &metrics, &shutdown)
        .map_err(Failure::failed)?;
    let run = run_supervised(worker);
    let outcome = admin::serve_during(admin_socket, &sessions, &metrics, &shutdown, run).await;
    sessions.close();
    sessions.drained().await;
    tracing::info!("stopped");
    outcome.map_err(Failure::failed)?
}

async fn run_supervised(worker: Worker) -> Result<(), Failure> {
    let jobs = Arc::new(AtomicUsize::new(0));
    let shown = jobs.clone();
    let _supervised = systemd::ready(move || format!("{} running", shown.load(Relaxed)));
    let outcome = worker.run(|count| jobs.store(count, Relaxed)).await;
    outcome.map_err(|refusal| turned_away(&refusal))
}

async fn serve_metrics(address: &Address, metrics: &Metrics) -> Result<MetricsEndpoint, Failure> {
    let started = MetricsEndpoint::start(address, metrics.clone()).await;
    started.map_err(Failure::failed)
}

fn turned_away(refusal: &DialError) -> Failure {
    let failure = Failure::new(Exit::Unavailable, format!("cannot join Coder: {refusal}"));
    refusal.hint().into_iter().fold(failure, Failure::hint)
}

/// The signals mean what they mean to Coder's own provisioner.
fn obey_signals(shutdown: Shutdown) -> io::Result<AbortOnDropHandle<()>> {
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut quit = signal(SignalKind::quit())?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let cancel = tokio::select! {
                _ = terminate.recv() => false,
                _ = hangup.recv() => false,
                _ = interrupt.recv() => true,
                // Nothing is unwound, so a running apply goes on as it does after a crash.
                _ = quit.recv() => std::process::exit(Exit::Interrupted as i32),
            };
            if shutdown.has_begun() {
                tracing::info!("still stopping; SIGQUIT leaves the jobs to the next start");
                continue;
            }
            systemd::stopping();
            if cancel {
                tracing::info!("cancelling all jobs");
                shutdown.interrupt();
            } else {
                tracing::info!("draining");
                shutdown.drain();
            }
        }
    })))
}
