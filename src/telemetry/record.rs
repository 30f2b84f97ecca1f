//! One line of the log, before it has a format.

use std::time::SystemTime;

use serde_json::Value;
use tracing::{Level, Metadata};

/// The target of records that no filter hides: `tracing::error!(target: CRITICAL, ...)`.
pub const CRITICAL: &str = "provisionerd::critical";

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Severity {
    Trace,
    Debug,
    Info,
    Warning,
    Error,
    Critical,
}

impl Severity {
    pub fn of(metadata: &Metadata<'_>) -> Self {
        match *metadata.level() {
            _ if metadata.target() == CRITICAL => Self::Critical,
            Level::ERROR => Self::Error,
            Level::WARN => Self::Warning,
            Level::INFO => Self::Info,
            Level::DEBUG => Self::Debug,
            Level::TRACE => Self::Trace,
        }
    }

    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

#[derive(Debug)]
pub struct LogRecord {
    pub time: SystemTime,
    pub severity: Severity,
    pub target: &'static str,
    pub message: String,
    /// No name occurs twice.
    pub fields: Vec<(&'static str, Value)>,
}

impl LogRecord {
    /// About how much memory it takes.
    pub fn size(&self) -> usize {
        let field = |(_, value): &(_, Value)| 64 + value.as_str().map_or(0, str::len);
        128 + self.message.len() + self.fields.iter().map(field).sum::<usize>()
    }
}
