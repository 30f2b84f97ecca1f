//! The daemon that answers gRPC clients.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;

use super::{
    hand_over::hand_over,
    host::{Host, Listen, StartError},
    signals::{self, Order, Signals},
    systemd,
};
use crate::{
    address::Address,
    server::Access,
    session,
    telemetry::{self, Metrics},
};

/// How often the files of tokens and certificates are checked for a change.
const RELOAD_INTERVAL: Duration = Duration::from_secs(2);

pub struct Settings {
    pub sessions: session::Settings,
    pub listen: Listen,
    pub drain_timeout: Duration,
}

/// Serves until a signal says to stop, and returns once every session has ended.
pub async fn run(settings: Settings, telemetry: &telemetry::Guard) -> Result<(), StartError> {
    let mut signals = Signals::listen(signals::SERVE)?;
    let handing_over = async {
        signals.next_of(&[Order::HandOver]).await;
        hand_over(telemetry)
    };
    tokio::select! {
        outcome = serve(settings) => outcome,
        never = handing_over => never,
    }
}

async fn serve(settings: Settings) -> Result<(), StartError> {
    let mut stops = Signals::listen(signals::SERVE)?;
    let reloads = Signals::listen(signals::SERVE)?;
    let access = Arc::clone(&settings.listen.access);
    let host = Host::start(settings.sessions, settings.listen).await?;
    let reload = keep_fresh(access, host.metrics.clone(), reloads);
    let _reload = AbortOnDropHandle::new(tokio::spawn(reload));
    let sessions = host.sessions.clone();
    let _supervised = systemd::ready(move || {
        let load = sessions.load();
        format!("{} running, {} queued", load.running, load.queued)
    });

    let order = stops.next_of(&[Order::Drain, Order::Cancel]).await;
    systemd::stopping();
    let (sessions, limit) = (host.sessions.clone(), settings.drain_timeout);
    let grace = async {
        if order == Order::Drain {
            let running = sessions.load().running;
            tracing::info!(running, timeout = %humantime::format_duration(limit), "draining");
            if timeout(limit, stops.next_of(&[Order::Cancel]))
                .await
                .is_err()
            {
                tracing::warn!("the drain timed out");
            }
        }
    };
    host.stop(grace).await;
    Ok(())
}

/// Reloads credentials when their files change, and when a signal says so.
async fn keep_fresh(access: Arc<Access>, metrics: Metrics, mut signals: Signals) {
    loop {
        let ordered = timeout(RELOAD_INTERVAL, signals.next_of(&[Order::Reload]));
        let forced = ordered.await.is_ok();
        if forced {
            systemd::reloading();
        }
        let access = Arc::clone(&access);
        if let Ok(stale) = tokio::task::spawn_blocking(move || access.refresh(forced)).await {
            metrics.set_stale_credentials(stale);
        }
        if forced {
            systemd::reloaded();
        }
    }
}

/// Where a daemon listens unless it is told otherwise, and so where a client looks for one.
pub fn default_address(data_dir: &Path) -> Address {
    // systemd joins several directories with colons.
    let runtime = env::var_os("RUNTIME_DIRECTORY").and_then(|all| env::split_paths(&all).next());
    let runtime = runtime.filter(|directory| directory.is_absolute());
    let directory = runtime.unwrap_or_else(|| PathBuf::from(data_dir));
    Address::Unix(directory.join("provisionerd.sock"))
}
