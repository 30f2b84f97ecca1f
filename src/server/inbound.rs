//! What tonic does not say about the requests of a call.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use http_body_util::BodyExt;
use tokio::sync::Notify;
use tonic::body::Body;

/// It travels in the request's extensions.
#[derive(Clone, Default)]
pub struct Inbound {
    begun: Arc<Notify>,
    broken: Arc<AtomicBool>,
}

impl Inbound {
    pub fn watch(mut request: http::Request<Body>) -> http::Request<Body> {
        let inbound = Self::default();
        request.extensions_mut().insert(inbound.clone());
        let Self { begun, broken } = inbound;
        request.map(|body| {
            let body = body.inspect_frame(move |_| begun.notify_one());
            Body::new(body.inspect_err(move |_| broken.store(true, Ordering::Relaxed)))
        })
    }

    /// Waits until tonic has read some of the first request, which may be far from whole.
    pub async fn begun(&self) {
        self.begun.notified().await;
    }

    /// Whether the body has ended in an error. tonic reports a reset as a clean end, and the
    /// difference decides whether a result counts as delivered.
    pub fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Relaxed)
    }
}
