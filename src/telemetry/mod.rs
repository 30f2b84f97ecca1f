//! Logs, metrics and traces.

mod filter;
mod fleet_metrics;
mod format;
mod journald;
mod layer;
mod metrics;
mod otlp;
mod process_metrics;
mod record;
mod sink;
pub mod trace;

use std::{
    io,
    time::{Duration, Instant},
};

use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use regex_lite::Regex;
use tracing_subscriber::{Layer, filter::filter_fn, layer::SubscriberExt};

pub use self::{
    filter::Filter,
    fleet_metrics::FleetMetrics,
    format::Format,
    journald::stderr_is_journal,
    metrics::Metrics,
    otlp::{Collector, Protocol},
    record::CRITICAL,
    sink::Sink,
};

/// How long a stuck log reader, and then a silent collector, may delay the exit.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug, Default)]
pub struct Settings {
    pub sinks: Vec<Sink>,
    pub filter: Filter,
    /// If there are any, a record below info must match one by its message or its target.
    pub debug_patterns: Vec<Regex>,
    /// Where spans go. Without one, none are made.
    pub collector: Option<Collector>,
}

#[derive(Debug, thiserror::Error)]
pub enum TelemetryError {
    #[error("cannot open the log: {0}")]
    Sink(#[from] io::Error),
    #[error("cannot export traces: {0}")]
    Export(#[from] otlp::ExportError),
    #[error("logging is already set up")]
    Twice,
}

/// Writes out pending records and spans when it is dropped.
#[must_use]
pub struct Guard {
    queues: Vec<sink::Queue>,
    export: Option<SdkTracerProvider>,
}

/// Sets up this process's logs and traces. It needs no async runtime.
pub fn init(settings: Settings) -> Result<Guard, TelemetryError> {
    let queues = settings.sinks.iter().map(sink::Queue::open);
    let queues = queues.collect::<io::Result<Vec<_>>>()?;
    let export = settings.collector.as_ref().map(otlp::start).transpose()?;
    let tracer = export.as_ref().map(|export| export.tracer(otlp::SERVICE));

    let recorder = layer::Recorder {
        queues: queues.clone(),
        debug_patterns: settings.debug_patterns,
    };
    let most_verbose = settings.filter.most_verbose();
    let filter = filter_fn(move |metadata| settings.filter.allows(metadata));
    let subscriber = tracing_subscriber::registry()
        .with(recorder.with_filter(filter.with_max_level_hint(most_verbose)))
        .with(tracer.map(trace::layer));
    tracing::subscriber::set_global_default(subscriber).map_err(|_| TelemetryError::Twice)?;
    if !queues.is_empty() {
        log_panics();
    }
    Ok(Guard { queues, export })
}

/// The standard hook would block on a stuck stderr, and break a log of JSON lines.
fn log_panics() {
    std::panic::set_hook(Box::new(|panic| {
        tracing::error!(
            target: CRITICAL,
            error = panic.payload_as_str(),
            location = panic.location().map(tracing::field::display),
            backtrace = %std::backtrace::Backtrace::force_capture(),
            "panic"
        );
    }));
}

impl Guard {
    /// No span is exported after this.
    pub fn flush(&self, timeout: Duration) {
        if let Some(export) = &self.export
            && let Err(error) = export.shutdown_with_timeout(timeout)
        {
            tracing::warn!(%error, "the last spans were not exported");
        }
        let deadline = Instant::now() + timeout;
        for queue in &self.queues {
            queue.flush(deadline);
        }
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        self.flush(FLUSH_TIMEOUT);
    }
}
