//! The flags that say where a daemon's logs and traces go.

use std::{env, path::PathBuf};

use clap::ValueEnum;
use url::Url;

use crate::telemetry::{self, Collector, Filter, Format, Protocol, Sink};

/// Where collectors take OTLP over gRPC by convention, and where over HTTP they take spans.
const GRPC_PORT: u16 = 4317;
const TRACES: &str = "/v1/traces";

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Logs and traces")]
pub struct LogFlags {
    /// How to log [default: journald under systemd, else text]
    #[arg(long, env = "PROVISIONERD_LOG_FORMAT", value_name = "FORMAT")]
    pub log_format: Option<LogFormat>,

    /// The lowest level to log, then any TARGET=LEVEL, such as `warn,provisionerd::session=debug`
    #[arg(
        long,
        env = "PROVISIONERD_LOG_LEVEL",
        value_name = "LEVEL",
        default_value = "info"
    )]
    log_level: Filter,

    /// Send traces to this OTLP collector [default: OTEL_EXPORTER_OTLP_ENDPOINT, else none]
    #[arg(
        long,
        env = "PROVISIONERD_OTLP_ENDPOINT",
        value_name = "URL",
        hide_env_values = true
    )]
    otlp_endpoint: Option<String>,

    /// How to send them [default: OTEL_EXPORTER_OTLP_PROTOCOL, else grpc for port 4317 only]
    #[arg(long, env = "PROVISIONERD_OTLP_PROTOCOL", value_name = "PROTOCOL")]
    otlp_protocol: Option<Protocol>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum LogFormat {
    Text,
    Json,
    Journald,
}

impl LogFlags {
    /// The settings, with one sink, or everything that is wrong with them.
    pub fn settings(&self) -> Result<telemetry::Settings, Vec<String>> {
        let sink = match self.log_format {
            Some(LogFormat::Json) => Sink::Stderr(Format::Json),
            Some(LogFormat::Journald) => Sink::Journal,
            None if telemetry::stderr_is_journal() => Sink::Journal,
            Some(LogFormat::Text) | None => Sink::Stderr(Format::Text),
        };
        Ok(telemetry::Settings {
            sinks: vec![sink],
            filter: self.log_level.clone(),
            debug_patterns: Vec::new(),
            collector: self.collector().map_err(|problem| vec![problem])?,
        })
    }

    fn collector(&self) -> Result<Option<Collector>, String> {
        let flag = self.otlp_endpoint.clone().filter(|url| !url.is_empty());
        let flag = flag.map(|url| ("--otlp-endpoint".to_owned(), url));
        let Some((source, url)) = flag.or_else(standard_endpoint) else {
            return Ok(None);
        };
        let mut url = Url::parse(&with_scheme(url))
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https"))
            .ok_or_else(|| {
                format!("{source}: write a URL that starts with http:// or https://, or HOST:PORT")
            })?;
        let protocol = self.protocol(&url)?;
        // The variable for traces alone names the whole path; the others name the collector.
        let base = url.path().trim_end_matches('/');
        if protocol == Protocol::Http && !source.contains("TRACES") && !base.ends_with(TRACES) {
            url.set_path(&format!("{base}{TRACES}"));
        }
        let ca = standard("CERTIFICATE").map(|(_, path)| PathBuf::from(path));
        Ok(Some(Collector { url, protocol, ca }))
    }

    fn protocol(&self, url: &Url) -> Result<Protocol, String> {
        match (self.otlp_protocol, standard("PROTOCOL")) {
            (Some(protocol), _) => Ok(protocol),
            (None, Some((source, name))) => Protocol::from_str(&name, true).map_err(|_| {
                format!("{source}: `{name}` is not supported; write grpc or http/protobuf")
            }),
            (None, None) if url.port() == Some(GRPC_PORT) => Ok(Protocol::Grpc),
            (None, None) => Ok(Protocol::Http),
        }
    }
}

/// As OpenTelemetry specifies, an endpoint without a scheme has TLS unless a variable says not.
fn with_scheme(endpoint: String) -> String {
    if endpoint.contains("://") {
        return endpoint;
    }
    let plain = standard("INSECURE").is_some_and(|(_, value)| value.eq_ignore_ascii_case("true"));
    format!("{}://{endpoint}", if plain { "http" } else { "https" })
}

fn standard_endpoint() -> Option<(String, String)> {
    let is = |name, value| env::var(name).is_ok_and(|set| set.eq_ignore_ascii_case(value));
    let off = is("OTEL_SDK_DISABLED", "true") || is("OTEL_TRACES_EXPORTER", "none");
    standard("ENDPOINT").filter(|_| !off)
}

/// The name and value of one of OpenTelemetry's variables, the one for traces if both are set.
fn standard(setting: &str) -> Option<(String, String)> {
    ["TRACES_", ""].into_iter().find_map(|signal| {
        let name = format!("OTEL_EXPORTER_OTLP_{signal}{setting}");
        let value = env::var(&name).ok().filter(|value| !value.is_empty())?;
        Some((name, value))
    })
}
