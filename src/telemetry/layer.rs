//! Turns `tracing` events, with the fields of their spans, into records for the sinks.

use std::{fmt, sync::Arc, time::SystemTime};

use regex_lite::Regex;
use serde_json::Value;
use tracing::{
    Event, Subscriber,
    field::{Field, Visit},
    span,
};
use tracing_subscriber::{Layer, layer::Context, registry::LookupSpan};

use super::{
    record::{LogRecord, Severity},
    sink::Queue,
};

#[derive(Default)]
struct Fields(Vec<(&'static str, Value)>);

impl Fields {
    fn set(&mut self, name: &'static str, value: impl Into<Value>) {
        self.take(name);
        self.0.push((name, value.into()));
    }

    fn take(&mut self, name: &str) -> Option<Value> {
        let index = self.0.iter().position(|(other, _)| *other == name)?;
        Some(self.0.remove(index).1)
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn fmt::Debug) {
        self.set(field.name(), format!("{value:?}"));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field.name(), value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field.name(), value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field.name(), value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(field.name(), value);
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field.name(), value);
    }
}

pub struct Recorder {
    pub queues: Vec<Queue>,
    pub debug_patterns: Vec<Regex>,
}

impl Recorder {
    fn selects(&self, record: &LogRecord) -> bool {
        let matches =
            |pattern: &Regex| pattern.is_match(&record.message) || pattern.is_match(record.target);
        record.severity >= Severity::Info
            || self.debug_patterns.is_empty()
            || self.debug_patterns.iter().any(matches)
    }
}

impl<S: Subscriber + for<'a> LookupSpan<'a>> Layer<S> for Recorder {
    fn on_new_span(&self, attributes: &span::Attributes<'_>, id: &span::Id, cx: Context<'_, S>) {
        let mut fields = Fields::default();
        attributes.record(&mut fields);
        if let Some(span) = cx.span(id) {
            span.extensions_mut().insert(fields);
        }
    }

    fn on_record(&self, id: &span::Id, values: &span::Record<'_>, cx: Context<'_, S>) {
        if let Some(span) = cx.span(id)
            && let Some(fields) = span.extensions_mut().get_mut::<Fields>()
        {
            values.record(fields);
        }
    }

    fn on_event(&self, event: &Event<'_>, cx: Context<'_, S>) {
        let mut fields = Fields::default();
        let scope = cx.event_scope(event).into_iter();
        for span in scope.flat_map(|scope| scope.from_root()) {
            let extensions = span.extensions();
            let own = extensions.get::<Fields>().map_or(&[][..], |own| &own.0);
            // Fields named `otel.*` are instructions to the trace exporter.
            for (name, value) in own.iter().filter(|(name, _)| !name.starts_with("otel.")) {
                fields.set(name, value.clone());
            }
        }
        event.record(&mut fields);
        let record = Arc::new(LogRecord {
            time: SystemTime::now(),
            severity: Severity::of(event.metadata()),
            target: event.metadata().target(),
            message: match fields.take("message") {
                Some(Value::String(message)) => message,
                other => other.as_ref().map(Value::to_string).unwrap_or_default(),
            },
            fields: fields.0,
        });
        if self.selects(&record) {
            for queue in &self.queues {
                queue.push(Arc::clone(&record));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::time::{Duration, Instant};

    use serde_json::json;
    use tracing_subscriber::{filter::filter_fn, layer::SubscriberExt};

    use super::*;
    use crate::telemetry::{filter::Filter, format::Format, record::CRITICAL, sink::Sink};

    fn logged(filter: &str, patterns: &[&str], emit: impl FnOnce()) -> Vec<Value> {
        let file = tempfile::NamedTempFile::new().unwrap();
        let queue = Queue::open(&Sink::File(file.path().into(), Format::Json)).unwrap();
        let patterns = patterns.iter().map(|text| text.parse().unwrap()).collect();
        let filter: Filter = filter.parse().unwrap();
        let recorder = Recorder {
            queues: vec![queue.clone()],
            debug_patterns: patterns,
        };
        let layer = recorder.with_filter(filter_fn(move |metadata| filter.allows(metadata)));
        tracing::subscriber::with_default(tracing_subscriber::registry().with(layer), emit);
        queue.flush(Instant::now() + Duration::from_secs(60));
        let text = fs_err::read_to_string(file.path()).unwrap();
        text.lines().map(|line| line.parse().unwrap()).collect()
    }

    #[test]
    fn no_filter_hides_a_critical_record_or_the_fields_of_its_spans() {
        let mut records = logged("off,provisionerd::critical=off", &[], || {
            let _session = tracing::info_span!("session", session = "s1", attempt = 1).entered();
            tracing::error!("hidden");
            tracing::error!(target: CRITICAL, attempt = 2, stacks = "a\nb", "stuck");
        });
        records[0]["time"].take();
        let expected = json!({
            "time": null, "severity": "critical", "target": CRITICAL, "message": "stuck",
            "session": "s1", "attempt": 2, "stacks": "a\nb",
        });
        assert_eq!(records, [expected]);
    }

    #[test]
    fn patterns_select_among_debug_records_only() {
        let records = logged("debug", &["^job"], || {
            tracing::debug!("job acquired");
            tracing::debug!("ping");
            tracing::info!("connected");
        });
        let messages: Vec<_> = records.iter().map(|record| &record["message"]).collect();
        assert_eq!(messages, ["job acquired", "connected"]);
    }
}
