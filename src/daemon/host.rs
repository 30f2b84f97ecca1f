//! The life cycle of every daemon: bind, settle leftovers, serve, drain.

use std::{io, sync::Arc};

use tokio_util::task::AbortOnDropHandle;

use super::metrics_endpoint;
use crate::{
    server::{Access, Endpoint, ListenError, Offer, PRIVATE, Server, Transport},
    session::{self, Sessions},
    telemetry::Metrics,
    workdir::DataDir,
};

/// Where a daemon listens, and on what terms.
pub struct Listen {
    pub endpoints: Vec<(Endpoint, Offer)>,
    pub metrics: Option<Endpoint>,
    pub socket_mode: u32,
    pub access: Arc<Access>,
    pub transport: Transport,
}

impl Listen {
    /// For unix sockets that only this user can reach.
    pub fn private(endpoints: Vec<(Endpoint, Offer)>, max_message_size: usize) -> Self {
        Self {
            endpoints,
            metrics: None,
            socket_mode: PRIVATE,
            access: Arc::default(),
            transport: Transport {
                max_message_size,
                // A local client's death closes its socket, and pings would take Ctrl-Z for death.
                keep_alive: None,
            },
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error(transparent)]
    Listen(#[from] ListenError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub struct Host {
    pub sessions: Sessions,
    pub metrics: Metrics,
    pub server: Server,
    _metrics_endpoint: Option<AbortOnDropHandle<()>>,
}

impl Host {
    pub async fn start(settings: session::Settings, listen: Listen) -> Result<Self, StartError> {
        // No client should connect to a daemon that is about to fail for want of its directory.
        let data = DataDir::open(&settings.data_dir)?;
        // A second daemon should find out before it settles what is in there.
        let mut listeners = Vec::new();
        for (endpoint, offer) in listen.endpoints {
            listeners.push((endpoint.listen(listen.socket_mode).await?, offer));
        }
        let scrapes = match listen.metrics {
            Some(endpoint) => Some(endpoint.listen(listen.socket_mode).await?),
            None => None,
        };

        let (metrics, is_sandboxed) = (Metrics::default(), settings.engine.sandbox.is_some());
        let sessions = Sessions::start(settings, data, metrics.clone()).await?;
        let (access, transport) = (listen.access, listen.transport);
        let host = Self {
            server: Server::new(
                sessions.clone(),
                access,
                transport,
                is_sandboxed,
                metrics.clone(),
            )
            .await,
            _metrics_endpoint: scrapes.map(|at| metrics_endpoint::serve(at, metrics.clone())),
            sessions,
            metrics,
        };
        for (listener, offer) in listeners {
            let (address, admin) = (listener.address(), (offer == Offer::Admin).then_some(true));
            tracing::info!(%address, admin, "listening");
            host.server.serve(listener, offer);
        }
        Ok(host)
    }

    /// Refuses new sessions and waits for the others, which are cancelled if `grace` ends first.
    pub async fn stop(self, grace: impl Future<Output = ()>) {
        self.sessions.close();
        self.server.report_draining().await;
        tokio::select! {
            biased;
            () = grace => {
                tracing::info!(running = self.sessions.load().running, "cancelling all sessions");
                self.sessions.cancel_all();
                self.sessions.drained().await;
            }
            () = self.sessions.drained() => {}
        }
        self.server.shut_down().await;
        self.sessions.leave_fleet();
        tracing::info!("stopped");
    }
}
