//! The gRPC services, and the listeners and connections that carry them.

mod access;
mod admin;
mod connection;
mod inbound;
mod listener;
mod reloading;
mod routes;
mod runs;
mod scoped;
mod session;
mod tenants;
mod tokens;
mod unauthenticated;
mod unix_authority;

use std::sync::Arc;

use tokio_util::{
    sync::{CancellationToken, DropGuard},
    task::TaskTracker,
};

pub use self::{
    access::{Access, AccessFiles},
    connection::{KeepAlive, Transport},
    listener::{Endpoint, ListenError, Listener, PRIVATE, Stream},
    routes::Offer,
};
use self::{connection::Shared, routes::Routes, unauthenticated::Unauthenticated};
use crate::{session::Sessions, telemetry::Metrics};

/// Owns the tasks of its listeners and connections. Dropping it asks them to close.
pub struct Server {
    shared: Arc<Shared>,
    tasks: TaskTracker,
    close: DropGuard,
}

impl Server {
    pub async fn new(
        sessions: Sessions,
        access: Arc<Access>,
        transport: Transport,
        refuses_builds: bool,
        metrics: Metrics,
    ) -> Self {
        let closing = CancellationToken::new();
        Self {
            close: closing.clone().drop_guard(),
            tasks: TaskTracker::new(),
            shared: Arc::new(Shared {
                routes: Routes::new(sessions, transport.max_message_size).await,
                access,
                transport,
                refuses_builds,
                metrics,
                closing,
            }),
        }
    }

    pub fn serve(&self, listener: Listener, offer: Offer) {
        let (shared, tasks) = (Arc::clone(&self.shared), self.tasks.clone());
        let accept = async move {
            let mut unauthenticated = Unauthenticated::default();
            loop {
                let stream = listener.accept().await;
                let auth = unauthenticated.add().await;
                tasks.spawn(connection::serve(stream, offer, auth, Arc::clone(&shared)));
            }
        };
        let closing = self.shared.closing.clone();
        self.tasks.spawn(closing.run_until_cancelled_owned(accept));
    }

    /// Turns health checks to `NOT_SERVING`. Calls are still answered.
    pub async fn report_draining(&self) {
        self.shared.routes.report_draining().await;
    }

    /// Stops listening, and closes each connection once its last message is out or overdue.
    pub async fn shut_down(self) {
        drop(self.close);
        self.tasks.close();
        self.tasks.wait().await;
    }
}
