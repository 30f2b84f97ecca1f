//! What tonic does not say about the requests of a call.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering},
};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::Frame;
use tokio_util::sync::CancellationToken;
use tonic::body::Body;

/// No `AttachRequest` has as many bytes.
const ATTACH: usize = 4 << 10;

/// It travels in the request's extensions.
#[derive(Clone, Default)]
pub struct Inbound {
    large: CancellationToken,
    broken: Arc<AtomicBool>,
}

impl Inbound {
    pub fn watch(mut request: http::Request<Body>) -> http::Request<Body> {
        let inbound = Self::default();
        request.extensions_mut().insert(inbound.clone());
        let Self { large, broken } = inbound;
        let mut bytes = 0;
        let count = move |frame: &Frame<Bytes>| {
            bytes += frame.data_ref().map_or(0, Bytes::len);
            if bytes > ATTACH {
                large.cancel();
            }
        };
        request.map(|body| {
            let body = body.inspect_frame(count);
            Body::new(body.inspect_err(move |_| broken.store(true, Ordering::Relaxed)))
        })
    }

    /// Waits until tonic has read that much, which may be far from a whole request.
    pub async fn exceeds_an_attach(&self) {
        self.large.cancelled().await;
    }

    /// Whether the body has ended in an error. tonic reports a reset as a clean end, and the
    /// difference decides whether a result counts as delivered.
    pub fn is_broken(&self) -> bool {
        self.broken.load(Ordering::Relaxed)
    }
}
