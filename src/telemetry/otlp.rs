//! Sends spans to an OpenTelemetry collector, in batches, from threads of its own.

use std::{
    env, io,
    path::PathBuf,
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::Duration,
};

use opentelemetry::KeyValue;
use opentelemetry_otlp::{ExporterBuildError, WithExportConfig, WithHttpConfig, WithTonicConfig};
use opentelemetry_sdk::{
    Resource,
    error::OTelSdkResult,
    trace::{SdkTracerProvider, SpanData, SpanExporter},
};
use tokio::runtime::Runtime;
use tonic::transport::{ClientTlsConfig, Endpoint};
use url::Url;

use crate::tls::{self, TlsError};

pub const SERVICE: &str = env!("CARGO_PKG_NAME");
const TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Protocol {
    Grpc,
    #[value(name = "http/protobuf")]
    Http,
}

#[derive(Clone, Debug)]
pub struct Collector {
    /// For HTTP, with the whole path.
    pub url: Url,
    pub protocol: Protocol,
    /// The authorities to trust in place of the system's.
    pub ca: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
pub enum ExportError {
    #[error(transparent)]
    Runtime(#[from] io::Error),
    #[error(transparent)]
    Tls(#[from] TlsError),
    #[error("the collector's address is unusable: {0:?}")]
    Endpoint(#[from] tonic::transport::Error),
    #[error("cannot make an HTTP client: {0:?}")]
    Client(#[from] reqwest::Error),
    #[error(transparent)]
    Exporter(#[from] ExporterBuildError),
}

pub fn start(collector: &Collector) -> Result<SdkTracerProvider, ExportError> {
    // It lasts as long as the process, since the last spans leave after the main runtime ends.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(1)
        .thread_name("otlp")
        .enable_all()
        .build()?;
    let runtime: &Runtime = Box::leak(Box::new(runtime));
    let _entered = runtime.enter();
    let exporter = Exporter {
        inner: match collector.protocol {
            Protocol::Grpc => over_grpc(collector)?,
            Protocol::Http => over_http(collector)?,
        },
        runtime,
        failing: AtomicBool::new(false),
    };
    let provider = SdkTracerProvider::builder().with_batch_exporter(exporter);
    Ok(provider.with_resource(resource()).build())
}

fn over_grpc(collector: &Collector) -> Result<opentelemetry_otlp::SpanExporter, ExportError> {
    let mut endpoint = Endpoint::from_shared(collector.url.to_string())?.timeout(TIMEOUT);
    if collector.url.scheme() == "https" {
        let roots = tls::authorities(collector.ca.as_deref())?.roots;
        endpoint = endpoint.tls_config(ClientTlsConfig::new().trust_anchors(roots))?;
    }
    Ok(opentelemetry_otlp::SpanExporter::builder()
        .with_tonic()
        .with_protocol(opentelemetry_otlp::Protocol::Grpc)
        .with_channel(endpoint.connect_timeout(TIMEOUT).connect_lazy())
        .build()?)
}

fn over_http(collector: &Collector) -> Result<opentelemetry_otlp::SpanExporter, ExportError> {
    let client = reqwest::Client::builder()
        .tls_backend_preconfigured(tls::client_config(collector.ca.as_deref(), None)?)
        .timeout(TIMEOUT)
        .build()?;
    Ok(opentelemetry_otlp::SpanExporter::builder()
        .with_http()
        .with_protocol(opentelemetry_otlp::Protocol::HttpBinary)
        .with_endpoint(collector.url.as_str())
        .with_http_client(client)
        .build()?)
}

fn resource() -> Resource {
    let version = KeyValue::new("service.version", env!("CARGO_PKG_VERSION"));
    let resource = Resource::builder().with_attribute(version);
    let named = env::var_os("OTEL_SERVICE_NAME").is_some()
        || env::var("OTEL_RESOURCE_ATTRIBUTES").is_ok_and(|all| all.contains("service.name="));
    if named {
        resource.build()
    } else {
        resource.with_service_name(SERVICE).build()
    }
}

/// Gives the batching thread, which has no runtime, one for the network; and reports outages.
#[derive(Debug)]
struct Exporter {
    inner: opentelemetry_otlp::SpanExporter,
    runtime: &'static Runtime,
    failing: AtomicBool,
}

impl SpanExporter for Exporter {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        let outcome = self.runtime.block_on(self.inner.export(batch));
        match (&outcome, self.failing.swap(outcome.is_err(), Relaxed)) {
            (Err(error), false) => tracing::warn!(%error, "cannot export spans"),
            (Ok(()), true) => tracing::info!("spans are exported again"),
            _ => {}
        }
        outcome
    }

    fn set_resource(&mut self, resource: &Resource) {
        self.inner.set_resource(resource);
    }
}
