//! The socket through which `sessions`, `recover` and `health` reach a daemon that has no clients.

use std::{path::PathBuf, sync::Arc};

use crate::{
    address::Address,
    coder::Shutdown,
    server::{Endpoint, ListenError, Offer, PRIVATE, Server, Transport},
    session::Sessions,
    telemetry::Metrics,
};

/// A local client's death closes its socket, so no keep-alive is needed.
const TRANSPORT: Transport = Transport {
    // `unlock` sends a template.
    max_message_size: 256 << 20,
    keep_alive: None,
};

/// The socket's mode is its only guard, so it cannot be a TCP port.
pub fn socket(text: &str) -> Result<PathBuf, &'static str> {
    match text.parse() {
        Ok(Address::Unix(path)) => Ok(path),
        _ => Err("write unix:PATH"),
    }
}

/// Serves, if there is a socket, for as long as `work` takes.
pub async fn serve_during<T>(
    socket: Option<PathBuf>,
    sessions: &Sessions,
    metrics: &Metrics,
    shutdown: &Shutdown,
    work: impl Future<Output = T>,
) -> Result<T, ListenError> {
    let Some(socket) = socket else {
        return Ok(work.await);
    };
    let listener = Endpoint::Unix(socket).listen(PRIVATE).await?;
    tracing::info!(address = %listener.address(), admin = true, "listening");
    let server = Server::new(sessions.clone(), Arc::default(), TRANSPORT, metrics.clone()).await;
    server.serve(listener, Offer::Admin);
    let mut work = std::pin::pin!(work);
    let done = tokio::select! {
        done = &mut work => done,
        () = shutdown.begun() => {
            server.report_draining().await;
            work.await
        }
    };
    server.shut_down().await;
    Ok(done)
}
