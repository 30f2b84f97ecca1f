//! The daemon's Prometheus metrics. Every label value is a constant, which bounds their number.

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use prometheus_client::{
    encoding::text,
    metrics::{counter::Counter, family::Family, gauge::Gauge, histogram::Histogram},
    registry::{Metric, Registry},
};

use super::process_metrics::ProcessMetrics;

type Labelled<const N: usize, M> = Family<[(&'static str, &'static str); N], M>;

/// From a step that the cache answers to an apply of an hour.
const SECONDS: [f64; 13] = [
    0.01, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 300.0, 900.0, 3600.0,
];

/// Clones count into the same series.
#[derive(Clone, Debug)]
pub struct Metrics {
    running: Gauge,
    queued: Gauge,
    refused: Counter,
    queue_wait: Histogram,
    requests: Labelled<2, Counter>,
    stages: Labelled<2, Histogram>,
    cache_lookups: Labelled<2, Counter>,
    cache_bytes: Gauge,
    reaped: Counter,
    frozen: Counter,
    text_file_busy: Labelled<1, Counter>,
    undelivered: Gauge,
    logs_dropped: Counter,
    calls_denied: Counter,
    stale_credentials: Gauge,
    registry: Arc<Mutex<Registry>>,
}

impl Default for Metrics {
    fn default() -> Self {
        let mut registry = Registry::default();
        registry.register_collector(Box::new(ProcessMetrics));
        let r = registry.sub_registry_with_prefix("provisionerd");
        let build: Labelled<1, Gauge> = add(r, "build_info", "The running version");
        let version = [("version", env!("CARGO_PKG_VERSION"))];
        build.get_or_create(&version).set(1);

        let queue_wait = Histogram::new(SECONDS);
        r.register(
            "queue_wait_seconds",
            "Time that sessions spent queued",
            queue_wait.clone(),
        );
        let stages = Labelled::<2, Histogram>::new_with_constructor(|| Histogram::new(SECONDS));
        r.register("stage_duration_seconds", "Time per stage", stages.clone());
        let metrics = Self {
            queue_wait,
            stages,
            running: add(r, "sessions_running", "Sessions that hold a slot"),
            queued: add(r, "sessions_queued", "Sessions that wait for a slot"),
            refused: add(r, "sessions_refused", "Sessions turned away"),
            requests: add(r, "requests", "Requests answered"),
            cache_lookups: add(r, "cache_lookups", "Look-ups in the cache"),
            cache_bytes: add(r, "cache_bytes", "Size of the cache"),
            reaped: add(
                r,
                "processes_reaped",
                "Processes that outlived their command",
            ),
            frozen: add(r, "providers_frozen", "Providers found frozen"),
            text_file_busy: add(r, "text_file_busy", "Inits that met a busy file"),
            undelivered: add(
                r,
                "undelivered_states",
                "States that no client has confirmed",
            ),
            logs_dropped: add(r, "build_logs_dropped", "Log lines that a slow client lost"),
            calls_denied: add(r, "calls_denied", "Calls without valid credentials"),
            stale_credentials: add(r, "credentials_stale", "Credentials that failed to reload"),
            registry: Arc::new(Mutex::new(registry)),
        };
        // An alert on `increase` misses the first event of a series that did not exist before it.
        for cured in ["true", "false"] {
            drop(metrics.text_file_busy.get_or_create(&[("cured", cured)]));
        }
        metrics
    }
}

fn add<M: Metric + Clone + Default>(registry: &mut Registry, name: &str, help: &str) -> M {
    let metric = M::default();
    registry.register(name, help, metric.clone());
    metric
}

impl Metrics {
    pub fn set_sessions(&self, running: usize, queued: usize) {
        self.running.set(running as i64);
        self.queued.set(queued as i64);
    }

    pub fn session_refused(&self) {
        self.refused.inc();
    }

    pub fn queue_wait(&self, waited: Duration) {
        self.queue_wait.observe(waited.as_secs_f64());
    }

    pub fn request_finished(&self, kind: &'static str, outcome: &'static str) {
        let labels = [("kind", kind), ("outcome", outcome)];
        self.requests.get_or_create(&labels).inc();
    }

    pub fn stage_finished(&self, stage: &'static str, ok: bool, took: Duration) {
        let outcome = if ok { "succeeded" } else { "failed" };
        let labels = [("stage", stage), ("outcome", outcome)];
        let stage = self.stages.get_or_create(&labels);
        stage.observe(took.as_secs_f64());
    }

    pub fn cache_lookup(&self, kind: &'static str, hit: bool) {
        let labels = [("kind", kind), ("result", if hit { "hit" } else { "miss" })];
        self.cache_lookups.get_or_create(&labels).inc();
    }

    pub fn set_cache_bytes(&self, bytes: u64) {
        self.cache_bytes.set(bytes as i64);
    }

    pub fn processes_reaped(&self, count: usize) {
        self.reaped.inc_by(count as u64);
    }

    pub fn provider_frozen(&self) {
        self.frozen.inc();
    }

    pub fn text_file_busy(&self, cured: bool) {
        let labels = [("cured", if cured { "true" } else { "false" })];
        self.text_file_busy.get_or_create(&labels).inc();
    }

    pub fn set_undelivered(&self, records: usize) {
        self.undelivered.set(records as i64);
    }

    pub fn logs_dropped(&self, lines: u64) {
        self.logs_dropped.inc_by(lines);
    }

    pub fn call_denied(&self) {
        self.calls_denied.inc();
    }

    pub fn set_stale_credentials(&self, count: usize) {
        self.stale_credentials.set(count as i64);
    }

    /// Adds a family under exactly this name, except that a counter gains `_total`.
    ///
    /// The caller bounds its labels.
    pub fn register(&self, name: &str, help: &str, metric: impl Metric) {
        self.registry.lock().register(name, help, metric);
    }

    /// All series in Prometheus's text format, version 0.0.4.
    pub fn render(&self) -> String {
        let mut open_metrics = String::new();
        text::encode_registry(&mut open_metrics, &self.registry.lock())
            .expect("a string takes any text");
        name_counters_in_full(&open_metrics)
    }
}

/// OpenMetrics describes a counter without its `_total`; the format that every tool reads has it.
fn name_counters_in_full(open_metrics: &str) -> String {
    let mut text = open_metrics.to_owned();
    let counters = open_metrics
        .lines()
        .filter_map(|line| line.strip_prefix("# TYPE ")?.strip_suffix(" counter"));
    for name in counters {
        for comment in ["# HELP", "# TYPE"] {
            let full = format!("{comment} {name}_total ");
            text = text.replace(&format!("{comment} {name} "), &full);
        }
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn renders_own_and_registered_families_under_their_full_names() {
        let (metrics, builds) = (Metrics::default(), Counter::<u64>::default());
        metrics.register("coderd_workspace_builds", "Builds", builds.clone());
        builds.inc();
        metrics.clone().request_finished("plan", "failed");
        let text = metrics.render();
        for line in [
            "# TYPE coderd_workspace_builds_total counter",
            "coderd_workspace_builds_total 1",
            "provisionerd_requests_total{kind=\"plan\",outcome=\"failed\"} 1",
            "provisionerd_text_file_busy_total{cured=\"false\"} 0",
            "# TYPE process_resident_memory_bytes gauge",
        ] {
            assert!(text.lines().any(|other| other == line), "{line} in {text}");
        }
    }
}
