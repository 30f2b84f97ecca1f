//! Joins this crate's spans to the caller's trace, and the engine's work to those spans.

use std::{
    collections::{BTreeMap, HashMap},
    sync::OnceLock,
    time::SystemTime,
};

use opentelemetry::{
    Context, KeyValue,
    propagation::TextMapPropagator,
    trace::{Span as _, Status, TraceContextExt, Tracer},
};
use opentelemetry_sdk::{propagation::TraceContextPropagator, trace::SdkTracer};
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::filter_fn, registry::LookupSpan};

use super::filter::is_our_span;
use crate::proto::{Timing, TimingState};

/// Set only while spans are exported.
static TRACER: OnceLock<SdkTracer> = OnceLock::new();

/// Exports spans and their fields. Events stay out: they quote the engine's output.
pub(super) fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(tracer: SdkTracer) -> impl Layer<S> {
    tracing_opentelemetry::layer()
        .with_tracer(TRACER.get_or_init(|| tracer).clone())
        .with_context_activation(false)
        .with_tracked_inactivity(false)
        .with_location(false)
        .with_threads(false)
        .with_filter(filter_fn(is_our_span).with_max_level_hint(Level::INFO))
}

/// Makes `span`, which must have no children yet, a child of the carrier's `traceparent`.
pub fn continue_from(span: &Span, carrier: &BTreeMap<String, String>) {
    if TRACER.get().is_none() {
        return;
    }
    let headers: HashMap<_, _> = carrier
        .iter()
        .map(|(name, value)| (name.to_ascii_lowercase(), value.clone()))
        .collect();
    let caller = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
    if caller.has_active_span()
        && let Err(error) = span.set_parent(caller)
    {
        tracing::debug!(%error, "cannot continue the caller's trace");
    }
}

/// The variables that let a child process continue the trace under `span`.
pub fn environment(span: &Span) -> Vec<(String, String)> {
    if TRACER.get().is_none() {
        return Vec::new();
    }
    let mut headers = HashMap::new();
    TraceContextPropagator::new().inject_context(&span.context(), &mut headers);
    let headers = headers.into_iter().filter(|(_, value)| !value.is_empty());
    headers
        .map(|(name, value)| (name.to_ascii_uppercase(), value))
        .collect()
}

/// Adds a span under `parent` for each resource, with the times that the engine reported.
pub fn record_timings(parent: &Span, timings: &[Timing]) {
    let Some(tracer) = TRACER.get() else { return };
    let parent = parent.context();
    let time = |stamp: Option<prost_types::Timestamp>| SystemTime::try_from(stamp?).ok();
    for timing in timings {
        let (Some(start), Some(end)) = (time(timing.start), time(timing.end)) else {
            continue;
        };
        let mut span = tracer
            .span_builder(format!("{} {}", timing.action, timing.resource))
            .with_start_time(start)
            .with_attributes([
                KeyValue::new("resource", timing.resource.clone()),
                KeyValue::new("action", timing.action.clone()),
                KeyValue::new("source", timing.source.clone()),
                KeyValue::new("stage", timing.stage.clone()),
            ])
            .start_with_context(tracer, &parent);
        if timing.state() == TimingState::Failed {
            span.set_status(Status::error(""));
        }
        span.end_with_timestamp(end);
    }
}
