//! A daemon inside a client's own process, reached through a private socket.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, sync::Arc, time::Duration};

use tempfile::TempDir;

use super::{StartError, hide_from_children};
use crate::{
    address::Address,
    server::{Endpoint, Offer, PRIVATE, Server, Transport},
    session::{self, Sessions},
    telemetry::Metrics,
};

/// How long a session that its client has closed gets to end by itself.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(10);

/// The client is this process: its messages need no limit, and pings would take Ctrl-Z for death.
const TRANSPORT: Transport = Transport {
    max_message_size: usize::MAX,
    keep_alive: None,
};

/// It installs no signal handlers.
pub struct Embedded {
    address: Address,
    sessions: Sessions,
    server: Server,
    _directory: TempDir,
}

impl Embedded {
    pub async fn start(settings: session::Settings) -> Result<Self, StartError> {
        hide_from_children()?;
        let directory = tempfile::Builder::new()
            .prefix("provisionerd-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let listener = Endpoint::Unix(directory.path().join("socket"))
            .listen(PRIVATE)
            .await?;
        let address = listener.address().clone();
        let metrics = Metrics::default();
        // A daemon that shares the directory may have been told to keep results for longer.
        let settings = session::Settings {
            unconfirmed_ttl: Duration::MAX,
            ..settings
        };
        let sessions = Sessions::start(settings, metrics.clone()).await?;
        let server = Server::new(sessions.clone(), Arc::default(), TRANSPORT, metrics).await;
        server.serve(listener, Offer::Everything);
        Ok(Self {
            address,
            sessions,
            server,
            _directory: directory,
        })
    }

    pub fn address(&self) -> &Address {
        &self.address
    }

    /// Waits for the sessions to end, and cancels any that its client has left open.
    pub async fn stop(self) {
        self.sessions.close();
        if tokio::time::timeout(SETTLE_TIMEOUT, self.sessions.drained())
            .await
            .is_err()
        {
            self.sessions.cancel_all();
            self.sessions.drained().await;
        }
        self.server.shut_down().await;
    }
}
