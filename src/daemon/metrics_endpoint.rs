//! Serves the metrics over HTTP, on every path.

use std::future;

use http::{Method, Response, StatusCode, header};
use hyper::{server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use crate::{
    limits,
    server::{Listener, Stream},
    telemetry::Metrics,
};

const TEXT_FORMAT: &str = "text/plain; version=0.0.4; charset=utf-8";
const LARGEST_REQUEST: usize = 32 << 10;

/// Serves until the handle is dropped.
pub fn serve(listener: Listener, metrics: Metrics) -> AbortOnDropHandle<()> {
    tracing::info!(address = %listener.address(), "metrics listening");
    AbortOnDropHandle::new(tokio::spawn(async move {
        let mut scrapes = JoinSet::new();
        loop {
            tokio::select! {
                stream = listener.accept(), if scrapes.len() < limits::METRICS_CONNECTIONS => {
                    scrapes.spawn(scrape(stream, metrics.clone()));
                }
                Some(_) = scrapes.join_next() => {}
            }
        }
    }))
}

async fn scrape(stream: Stream, metrics: Metrics) {
    let service = service_fn(|request| future::ready(answer(request.method(), &metrics)));
    let connection = http1::Builder::new()
        .keep_alive(false)
        .half_close(true)
        .max_buf_size(LARGEST_REQUEST)
        .serve_connection(TokioIo::new(stream), service);
    if let Ok(Err(error)) = tokio::time::timeout(limits::METRICS_SCRAPE, connection).await {
        tracing::debug!(%error, "a scrape failed");
    }
}

fn answer(method: &Method, metrics: &Metrics) -> http::Result<Response<String>> {
    if !matches!(*method, Method::GET | Method::HEAD) {
        return Response::builder()
            .status(StatusCode::METHOD_NOT_ALLOWED)
            .header(header::ALLOW, "GET, HEAD")
            .body(String::new());
    }
    Response::builder()
        .header(header::CONTENT_TYPE, TEXT_FORMAT)
        .body(metrics.render())
}
