//! Logs, metrics and traces.

#[derive(Clone, Default)]
pub struct Metrics {}
