//! A daemon inside a client's own process, reached through a private socket.

use std::{fs::Permissions, os::unix::fs::PermissionsExt, time::Duration};

use tempfile::TempDir;

use super::host::{Host, Listen, StartError};
use crate::{
    address::Address,
    server::{Endpoint, Offer},
    session,
};

/// How long a session that its client has closed gets to end by itself.
const GRACE: Duration = Duration::from_secs(10);

/// It installs no signal handlers.
pub struct Embedded {
    pub address: Address,
    host: Host,
    _directory: TempDir,
}

impl Embedded {
    pub async fn start(mut settings: session::Settings) -> Result<Self, StartError> {
        let directory = tempfile::Builder::new()
            .prefix("provisionerd-")
            .permissions(Permissions::from_mode(0o700))
            .tempdir()?;
        let endpoint = Endpoint::Unix(directory.path().join("socket"));
        let address = endpoint.address();
        // The client is this process, so its messages need no limit.
        let listen = Listen::private(vec![(endpoint, Offer::Everything)], usize::MAX);
        // A daemon that shares the directory may have been told to keep results for longer.
        (settings.retention.unconfirmed, settings.retention.closed) =
            (Duration::MAX, Duration::MAX);
        // It ends with its client, and would cancel an apply that it had adopted.
        settings.runs = None;
        Ok(Self {
            address,
            host: Host::start(settings, listen).await?,
            _directory: directory,
        })
    }

    /// Waits for the sessions to end, and cancels any that its client has left open.
    pub async fn stop(self) {
        self.host.stop(tokio::time::sleep(GRACE)).await;
    }
}
