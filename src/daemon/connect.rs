//! The daemon that works for a Coder deployment.

use std::{future::pending, path::PathBuf, sync::Arc};

use tokio_util::task::AbortOnDropHandle;

use super::{
    hand_over::hand_over,
    host::{Host, Listen, StartError},
    signals::{self, Order, Signals},
    systemd,
};
use crate::{
    address::Address,
    coder::{Deployment, Shutdown, Worker, WorkerError},
    server::{Endpoint, Offer},
    session, telemetry,
};

/// `unlock` sends a template.
const LARGEST_ADMIN_MESSAGE: usize = 256 << 20;

pub struct Settings {
    pub sessions: session::Settings,
    pub deployment: Deployment,
    pub metrics: Option<Address>,
    /// Where `sessions`, `recover` and `health` reach this daemon, which has no other clients.
    pub admin_socket: Option<PathBuf>,
    /// The process's exit code after [`Order::Quit`].
    pub quit_code: i32,
}

/// Works until a signal says to stop. The inner error is the worker's.
pub async fn run(
    settings: Settings,
    telemetry: Arc<telemetry::Guard>,
) -> Result<Result<(), WorkerError>, StartError> {
    let (signals, shutdown) = (Signals::listen(signals::CONNECT)?, Shutdown::default());
    let obey = obey(signals, shutdown.clone(), settings.quit_code, telemetry);
    let _obey = AbortOnDropHandle::new(tokio::spawn(obey));
    let admin = (settings.admin_socket).map(|path| (Endpoint::Unix(path), Offer::Admin));
    let mut listen = Listen::private(Vec::from_iter(admin), LARGEST_ADMIN_MESSAGE);
    if let Some(address) = &settings.metrics {
        listen.metrics = Some(Endpoint::resolve(address)?);
    }
    let host = Host::start(settings.sessions.clone(), listen).await?;
    let outcome = work(&host, settings.deployment, &settings.sessions, &shutdown).await;
    host.stop(pending()).await;
    Ok(outcome)
}

async fn work(
    host: &Host,
    deployment: Deployment,
    settings: &session::Settings,
    shutdown: &Shutdown,
) -> Result<(), WorkerError> {
    let sessions = host.sessions.clone();
    let worker = Worker::start(deployment, settings, sessions, &host.metrics, shutdown)?;
    let _supervised = systemd::ready(worker.status());
    // Sessions stay open during the drain, since a job may not have opened its own yet.
    let report_draining = async {
        shutdown.begun().await;
        host.server.report_draining().await;
        pending().await
    };
    tokio::select! {
        outcome = worker.run() => outcome,
        never = report_draining => never,
    }
}

async fn obey(
    mut signals: Signals,
    shutdown: Shutdown,
    quit_code: i32,
    telemetry: Arc<telemetry::Guard>,
) {
    loop {
        let order = signals.next().await;
        if order == Order::Quit {
            // Nothing is unwound, so a running apply goes on as it does after a crash.
            std::process::exit(quit_code);
        }
        if order == Order::HandOver {
            hand_over(&telemetry);
        }
        if shutdown.has_begun() {
            tracing::info!("still stopping; SIGQUIT leaves the jobs to the next start");
            continue;
        }
        systemd::stopping();
        if order == Order::Cancel {
            tracing::info!("cancelling all jobs");
            shutdown.interrupt();
        } else {
            tracing::info!("draining");
            shutdown.drain();
        }
    }
}
