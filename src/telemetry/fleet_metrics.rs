//! The metrics that only a replica of a fleet has.

use prometheus_client::{
    metrics::{counter::Counter, gauge::Gauge},
    registry::Metric,
};

use super::metrics::Metrics;

#[derive(Clone, Debug)]
pub struct FleetMetrics {
    pub database_up: Gauge,
    pub leases_held: Gauge,
    pub evictions: Counter,
    pub lost_applies: Counter,
    pub upload_lag: Gauge,
}

impl FleetMetrics {
    pub fn register(to: &Metrics) -> Self {
        Self {
            database_up: add(
                to,
                "database_up",
                "Whether the last heartbeat reached the database",
            ),
            leases_held: add(to, "leases_held", "Leases that this replica holds"),
            evictions: add(to, "evictions", "Times that this replica lost its leases"),
            lost_applies: add(
                to,
                "lost_applies",
                "Applies that it settled for a lost replica",
            ),
            upload_lag: add(
                to,
                "upload_lag_seconds",
                "The longest that an apply has not reached the database",
            ),
        }
    }
}

fn add<M: Metric + Clone + Default>(metrics: &Metrics, name: &str, help: &str) -> M {
    let metric = M::default();
    metrics.register(&format!("provisionerd_{name}"), help, metric.clone());
    metric
}
