//! Spans, as a collector on loopback receives them.

use std::{
    convert::Infallible,
    sync::{Arc, Mutex},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{body::Incoming, service::service_fn};
use hyper_util::{
    rt::{TokioExecutor, TokioIo},
    server::conn::auto,
};
use prost::Message;
use tokio_util::task::AbortOnDropHandle;

use super::*;

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";
const SECRET: &str = "tweet-tweet-canary";

/// As much of OTLP's messages as is checked.
#[derive(Message)]
struct Export {
    #[prost(message, repeated, tag = 1)]
    resources: Vec<ResourceSpans>,
}

#[derive(Message)]
struct ResourceSpans {
    #[prost(message, repeated, tag = 2)]
    scopes: Vec<ScopeSpans>,
}

#[derive(Message)]
struct ScopeSpans {
    #[prost(message, repeated, tag = 2)]
    spans: Vec<Span>,
}

#[derive(Message)]
struct Span {
    #[prost(bytes, tag = 1)]
    trace: Vec<u8>,
    #[prost(bytes, tag = 2)]
    id: Vec<u8>,
    #[prost(bytes, tag = 4)]
    parent: Vec<u8>,
    #[prost(string, tag = 5)]
    name: String,
    #[prost(fixed64, tag = 7)]
    start: u64,
    #[prost(fixed64, tag = 8)]
    end: u64,
}

/// Encoded exports, which protobuf lets one join into a single message.
type Received = Arc<Mutex<Vec<u8>>>;

async fn take(
    request: http::Request<Incoming>,
    path: &str,
    received: Received,
) -> http::Response<tonic::body::Body> {
    assert_eq!(request.uri().path(), path);
    let is_grpc = request.headers()["content-type"] == "application/grpc";
    let body = request.into_body().collect().await.unwrap().to_bytes();
    let prefix = if is_grpc { 5 } else { 0 };
    received.lock().unwrap().extend(&body[prefix..]);
    let ok = http::HeaderMap::from_iter([("grpc-status".parse().unwrap(), 0.into())]);
    let empty = Full::new(Bytes::from(vec![0; prefix]));
    let body = empty.with_trailers(std::future::ready(is_grpc.then_some(Ok(ok))));
    http::Response::new(tonic::body::Body::new(body))
}

/// Its URL, what it has received at `path`, and its task.
fn collector(path: &'static str) -> (String, Received, AbortOnDropHandle<()>) {
    let listener = RUNTIME
        .block_on(tokio::net::TcpListener::bind("127.0.0.1:0"))
        .unwrap();
    let (url, received) = (
        format!("http://{}", listener.local_addr().unwrap()),
        Received::default(),
    );
    let shared = Arc::clone(&received);
    let task = RUNTIME.spawn(async move {
        while let Ok((stream, _)) = listener.accept().await {
            let service = service_fn(|request| {
                let shared = Arc::clone(&shared);
                async move { Ok::<_, Infallible>(take(request, path, shared).await) }
            });
            let server = auto::Builder::new(TokioExecutor::new());
            let _closed = server.serve_connection(TokioIo::new(stream), service).await;
        }
    });
    (url, received, AbortOnDropHandle::new(task))
}

/// Runs an apply that prints a secret and its own trace context and fails, then stops the daemon.
fn traced_build(mut daemon: Daemon) -> String {
    let main = r#"
        variable "key" {}
        resource "terraform_data" "slow" {
          provisioner "local-exec" { command = "echo ${var.key} context=$TRACEPARENT; sleep 0.3; false" }
        }"#;
    let context = format!("00-{TRACE}-{CALLER}-01");
    let mut session =
        Session::open_with(&daemon.address, usize::MAX, &[("traceparent", &context)]).unwrap();
    session.send(Request::Config(config(&template(main), b"")));
    let mut request = start("w");
    request.variable_values = vec![VariableValue {
        sensitive: true,
        ..variable("key", SECRET)
    }];
    session.begin_apply(request);
    assert_ne!(session.applied().error, "");
    session.close().unwrap();
    daemon.signal(Signal::TERM);
    assert!(daemon.wait().success());
    session.text()
}

fn assert_continues_the_trace(setup: Setup, received: &Received) {
    let output = traced_build(setup.args(["--log-level=trace"]).start());
    let received = received.lock().unwrap();
    assert!(!String::from_utf8_lossy(&received).contains(SECRET));
    let resources = Export::decode(&received[..]).unwrap().resources;
    let spans: Vec<_> = resources
        .iter()
        .flat_map(|it| &it.scopes)
        .flat_map(|it| &it.spans)
        .collect();
    let named = |name: &str| {
        *spans
            .iter()
            .find(|span| span.name == name)
            .unwrap_or_else(|| panic!("no {name} in {spans:?}"))
    };

    assert!(spans.iter().all(|span| hex::encode(&span.trace) == TRACE));
    assert_eq!(hex::encode(&named("session").parent), CALLER);
    for stage in ["init", "plan", "apply"] {
        assert!(spans.iter().any(|span| span.id == named(stage).parent));
    }
    let resource = named("create terraform_data.slow");
    let stage = spans
        .iter()
        .find(|span| span.id == resource.parent)
        .unwrap();
    assert_eq!(stage.name, "apply");
    assert!(stage.start < resource.start && resource.start + 300_000_000 <= resource.end);
    assert_contains(
        &output,
        &format!("context=00-{TRACE}-{}-01", hex::encode(&stage.id)),
    );
}

#[test]
fn spans_continue_the_callers_trace_over_grpc() {
    let (url, received, _task) =
        collector("/opentelemetry.proto.collector.trace.v1.TraceService/Export");
    let setup = Setup::new().args(["--otlp-protocol=grpc", "--otlp-endpoint", &url]);
    assert_continues_the_trace(setup, &received);
}

#[test]
fn an_endpoint_without_a_scheme_has_tls_unless_the_standard_variable_says_otherwise() {
    let (url, received, _task) =
        collector("/opentelemetry.proto.collector.trace.v1.TraceService/Export");
    let endpoint = url.strip_prefix("http://").unwrap();
    let setup = || {
        Setup::new()
            .args(["--otlp-protocol=grpc"])
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", endpoint)
    };
    traced_build(setup().start());
    assert!(received.lock().unwrap().is_empty());
    assert_continues_the_trace(
        setup().env("OTEL_EXPORTER_OTLP_INSECURE", "true"),
        &received,
    );
}

#[test]
fn the_standard_variable_turns_on_export_over_http() {
    let (url, received, _task) = collector("/base/v1/traces");
    let setup = Setup::new().env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("{url}/base/"));
    assert_continues_the_trace(setup, &received);
}

#[test]
fn a_silent_collector_holds_up_neither_a_build_nor_the_exit() {
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", silent.local_addr().unwrap());
    let output = traced_build(Setup::new().args(["--otlp-endpoint", &url]).start());
    assert_contains(&output, TRACE);
}
