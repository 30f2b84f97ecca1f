//! Where logs and metrics go: our own flags, and Coder's for the same things.

use clap::builder::BoolishValueParser;
use regex_lite::Regex;
use tracing::level_filters::LevelFilter;

use super::compat::{items, variable};
use crate::{
    address::{Address, InvalidAddress},
    cli::log_flags::LogFlags,
    telemetry::{self, Format, Sink},
};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Logs and traces")]
pub struct OutputFlags {
    #[command(flatten)]
    logs: LogFlags,

    /// Log at the level debug [Coder: CODER_PROVISIONER_DAEMON_VERBOSE]
    #[arg(long, short, env = variable("VERBOSE", "PROVISIONER_DAEMON_VERBOSE"), value_name = "BOOL")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    verbose: Option<bool>,

    /// Log the debug records that match [Coder: CODER_PROVISIONER_DAEMON_LOG_FILTER]
    #[arg(long, env = variable("LOG_FILTER", "PROVISIONER_DAEMON_LOG_FILTER"), value_name = "REGEX")]
    log_filter: Vec<String>,

    /// Log text here instead of to stderr [Coder: CODER_PROVISIONER_DAEMON_LOGGING_HUMAN]
    #[arg(long, env = variable("LOG_HUMAN", "PROVISIONER_DAEMON_LOGGING_HUMAN"), value_name = "FILE")]
    log_human: Option<String>,

    /// Also log JSON here [Coder: CODER_PROVISIONER_DAEMON_LOGGING_JSON]
    #[arg(long, env = variable("LOG_JSON", "PROVISIONER_DAEMON_LOGGING_JSON"), value_name = "FILE")]
    log_json: Option<String>,

    /// Also log JSON for Google Cloud here [Coder: CODER_PROVISIONER_DAEMON_LOGGING_STACKDRIVER]
    #[arg(long, env = variable("LOG_STACKDRIVER", "PROVISIONER_DAEMON_LOGGING_STACKDRIVER"), value_name = "FILE")]
    log_stackdriver: Option<String>,

    /// Serve Prometheus metrics here, without authentication
    #[arg(
        long,
        env = "PROVISIONERD_METRICS_LISTEN",
        value_name = "ADDR",
        help_heading = "Metrics"
    )]
    metrics_listen: Option<Address>,

    /// Serve them at --prometheus-address [Coder: CODER_PROMETHEUS_ENABLE]
    #[arg(long, env = variable("PROMETHEUS_ENABLE", "PROMETHEUS_ENABLE"), value_name = "BOOL", help_heading = "Metrics")]
    #[arg(num_args = 0..=1, require_equals = true, default_missing_value = "true", value_parser = BoolishValueParser::new())]
    prometheus_enable: Option<bool>,

    /// The address for --prometheus-enable [Coder: CODER_PROMETHEUS_ADDRESS]
    #[arg(long, env = variable("PROMETHEUS_ADDRESS", "PROMETHEUS_ADDRESS"), value_name = "ADDR", help_heading = "Metrics")]
    #[arg(default_value = "127.0.0.1:2112", value_parser = go_address)]
    prometheus_address: Address,
}

impl OutputFlags {
    /// The log settings and where to serve metrics, or everything that is wrong.
    pub fn settings(&self) -> Result<(telemetry::Settings, Option<Address>), Vec<String>> {
        let mut logs = self.logs.settings()?;
        if self.log_human.is_some() {
            logs.sinks.clear();
        }
        let files = [
            (&self.log_human, Format::Text),
            (&self.log_json, Format::Json),
            (&self.log_stackdriver, Format::Stackdriver),
        ];
        let sinks = files.map(|(file, format)| sink(file.as_deref()?, format));
        logs.sinks.extend(sinks.into_iter().flatten());

        for pattern in items(&self.log_filter) {
            let wrong = |error| vec![format!("--log-filter: `{pattern}`: {error}")];
            logs.debug_patterns
                .push(Regex::new(&pattern).map_err(wrong)?);
        }
        if self.verbose == Some(true) || !logs.debug_patterns.is_empty() {
            logs.filter = logs.filter.with_level(LevelFilter::DEBUG);
        }
        let enabled = self.prometheus_enable == Some(true);
        let coders = enabled.then(|| self.prometheus_address.clone());
        Ok((logs, self.metrics_listen.clone().or(coders)))
    }
}

/// The standard streams are not opened by name, which fails where they are sockets.
fn sink(file: &str, format: Format) -> Option<Sink> {
    match file {
        "" | "/dev/null" => None,
        "/dev/stdout" => Some(Sink::Stdout(format)),
        "/dev/stderr" => Some(Sink::Stderr(format)),
        path => Some(Sink::File(path.into(), format)),
    }
}

/// To Go, `:2112` means every interface.
fn go_address(text: &str) -> Result<Address, InvalidAddress> {
    match text.strip_prefix(':') {
        Some(port) => format!("0.0.0.0:{port}").parse(),
        None => text.parse(),
    }
}
