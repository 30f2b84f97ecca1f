//! A daemon's life: bind, serve, drain.

mod embedded;
pub mod metrics_endpoint;
mod settings;
pub mod systemd;

use std::{io, sync::Arc, time::Duration};

use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio_util::task::AbortOnDropHandle;

use self::metrics_endpoint::MetricsEndpoint;
pub use self::{
    embedded::Embedded,
    settings::{Exposure, Settings, default_address},
};
use crate::{
    server::{Access, Endpoint, ListenError, Listener, Offer, Server},
    session::Sessions,
    telemetry::Metrics,
    workdir::DataDir,
};

/// How often the files of tokens and certificates are checked for a change.
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Serves until a signal says to stop, and returns once every session has ended.
pub async fn run(settings: Settings) -> Result<(), StartError> {
    hide_from_children()?;
    let mut stop = StopSignals::new()?;
    let (metrics, access) = (Metrics::default(), Arc::new(settings.access));
    let _reloading = keep_fresh(Arc::clone(&access), metrics.clone())?;

    // No client should connect to a daemon that is about to fail for want of its directory.
    DataDir::open(&settings.sessions.data_dir)?;
    // A second daemon should find out before it settles what is in there.
    let listeners = bind(settings.endpoints, settings.socket_mode).await?;
    let metrics_listener = match settings.metrics {
        Some(endpoint) => Some(endpoint.listen(settings.socket_mode).await?),
        None => None,
    };
    let sessions = Sessions::start(settings.sessions, metrics.clone()).await?;
    let server = Server::new(
        sessions.clone(),
        access,
        settings.transport,
        metrics.clone(),
    )
    .await;
    let _metrics = metrics_listener.map(|listener| MetricsEndpoint::serve(listener, metrics));
    for (listener, offer) in listeners {
        let (address, admin) = (listener.address(), (offer == Offer::Admin).then_some(true));
        tracing::info!(%address, admin, "listening");
        server.serve(listener, offer);
    }
    let _supervised = systemd::ready(status_of(sessions.clone()));

    let first = stop.next().await;
    systemd::stopping();
    sessions.close();
    server.report_draining().await;
    drain(&sessions, first, &mut stop, settings.drain_timeout).await;
    server.shut_down().await;
    tracing::info!("stopped");
    Ok(())
}

/// Closes this process's environment, memory and descriptors to others of the same user.
pub fn hide_from_children() -> io::Result<()> {
    Ok(set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

async fn bind(
    endpoints: Vec<(Endpoint, Offer)>,
    mode: u32,
) -> Result<Vec<(Listener, Offer)>, ListenError> {
    let mut listeners = Vec::new();
    for (endpoint, offer) in endpoints {
        listeners.push((endpoint.listen(mode).await?, offer));
    }
    Ok(listeners)
}

/// Reloads credentials when their files change, and on SIGHUP.
fn keep_fresh(access: Arc<Access>, metrics: Metrics) -> io::Result<AbortOnDropHandle<()>> {
    let mut hangup = signal(SignalKind::hangup())?;
    Ok(AbortOnDropHandle::new(tokio::spawn(async move {
        loop {
            let forced = tokio::time::timeout(RELOAD_INTERVAL, hangup.recv())
                .await
                .is_ok();
            let _reloading = forced.then(systemd::reloading);
            let access = Arc::clone(&access);
            if let Ok(stale) = tokio::task::spawn_blocking(move || access.refresh(forced)).await {
                metrics.set_stale_credentials(stale);
            }
        }
    })))
}

fn status_of(sessions: Sessions) -> impl Fn() -> String {
    move || {
        let load = sessions.load();
        format!("{} running, {} queued", load.running, load.queued)
    }
}

async fn drain(sessions: &Sessions, first: Stop, later: &mut StopSignals, timeout: Duration) {
    if first == Stop::Drain {
        let (running, limit) = (sessions.load().running, humantime::format_duration(timeout));
        tracing::info!(running, timeout = %limit, "draining");
        tokio::select! {
            biased;
            () = sessions.drained() => return,
            _ = later.interrupt.recv() => {}
            () = tokio::time::sleep(timeout) => tracing::warn!("the drain timed out"),
        }
    }
    tracing::info!(running = sessions.load().running, "cancelling all sessions");
    sessions.cancel_all();
    sessions.drained().await;
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stop {
    Drain,
    Cancel,
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
        })
    }

    async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.terminate.recv() => Stop::Drain,
            _ = self.interrupt.recv() => Stop::Cancel,
        }
    }
}
