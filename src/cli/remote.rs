//! How a client subcommand reaches a daemon: a running one, or one inside this process.

use std::{env, error::Error, path::PathBuf};

use clap::builder::BoolishValueParser;
use tonic::{Code, Status};
use tracing::level_filters::LevelFilter;

use super::{
    data_dir::DataDirFlag,
    failure::{Exit, Failure},
    render::Output,
    session_flags::SessionFlags,
};
use crate::{
    address::Address,
    client::{self, Client, ConnectError, Tls},
    daemon::Embedded,
    telemetry::{self, Filter, Format, Sink},
    tls,
};

const HEADING: &str = "Connection";

#[derive(Debug, clap::Args)]
pub struct ServerFlags {
    /// The daemon to call: unix:PATH or HOST:PORT
    #[arg(long, env = "PROVISIONERD_SERVER", value_name = "ADDR")]
    #[arg(global = true, help_heading = HEADING)]
    server: Option<Address>,

    /// A file with the token that the daemon asks for
    #[arg(long, env = "PROVISIONERD_TOKEN_FILE", value_name = "FILE")]
    #[arg(global = true, help_heading = HEADING)]
    token_file: Option<PathBuf>,

    /// Use TLS, trusting the system's authorities. The other --tls flags imply it
    #[arg(long, env = "PROVISIONERD_TLS", value_parser = BoolishValueParser::new())]
    #[arg(global = true, help_heading = HEADING, hide_short_help = true)]
    tls: bool,

    /// Use TLS, trusting the authorities in this PEM file
    #[arg(long, env = "PROVISIONERD_TLS_CA", value_name = "FILE")]
    #[arg(global = true, help_heading = HEADING)]
    tls_ca: Option<PathBuf>,

    /// The PEM certificate to show to a daemon that asks for one
    #[arg(long, env = "PROVISIONERD_TLS_CLIENT_CERT", value_name = "FILE")]
    #[arg(global = true, help_heading = HEADING, hide_short_help = true)]
    tls_client_cert: Option<PathBuf>,

    /// The PEM key of --tls-client-cert
    #[arg(long, env = "PROVISIONERD_TLS_CLIENT_KEY", value_name = "FILE")]
    #[arg(global = true, help_heading = HEADING, hide_short_help = true)]
    tls_client_key: Option<PathBuf>,

    /// The name in the daemon's certificate [default: the host of --server]
    #[arg(long, env = "PROVISIONERD_TLS_SERVER_NAME", value_name = "NAME")]
    #[arg(global = true, help_heading = HEADING, hide_short_help = true)]
    tls_server_name: Option<String>,
}

/// The flags of a subcommand that asks a running daemon, and prints the answer.
#[derive(Debug, clap::Args)]
pub struct CallFlags {
    #[command(flatten)]
    pub output: Output,

    #[command(flatten)]
    pub data: DataDirFlag,

    #[command(flatten)]
    pub server: ServerFlags,
}

/// Has the `--token-file` of an admin command read the admin token's variable, if that is set.
pub fn prefer_admin_token(flag: clap::Arg) -> clap::Arg {
    const VARIABLE: &str = "PROVISIONERD_ADMIN_TOKEN_FILE";
    match env::var_os(VARIABLE) {
        Some(file) if !file.is_empty() => flag.env(VARIABLE),
        _ => flag,
    }
}

impl ServerFlags {
    pub fn is_given(&self) -> bool {
        self.server.is_some()
    }

    /// Connects to `--server`, or else to this machine's daemon.
    pub async fn connect(&self, data: &DataDirFlag) -> Result<Client, Failure> {
        let settings = self.settings(data)?;
        Client::connect(&settings).await.map_err(|error| {
            Failure::from(error).hint(match self.server {
                Some(_) => "check --server, and that the --tls flags match the daemon's",
                None => "start one with `provisionerd serve`, or name yours with --server",
            })
        })
    }

    /// Does `work` with `--server`, or else with an embedded daemon.
    pub async fn with_daemon<T>(
        &self,
        flags: &SessionFlags,
        work: impl AsyncFnOnce(&Client) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        if self.is_given() {
            return work(&self.connect(&flags.data).await?).await;
        }
        let settings = (flags.settings()).map_err(|all| Failure::usage(all.join("\n")))?;
        // The client hears what matters to it. Critical records pass any filter.
        let _telemetry = telemetry::init(telemetry::Settings {
            sinks: vec![Sink::Stderr(Format::Text)],
            filter: Filter::at(LevelFilter::OFF),
            debug_patterns: Vec::new(),
            collector: None,
        });
        let daemon = Embedded::start(settings).await.map_err(Failure::failed)?;
        // After Ctrl-Z, both ends of this connection would seem to have been dead.
        let settings = client::Settings {
            keep_alive: false,
            ..client::Settings::new(daemon.address.clone())
        };
        let outcome = async { work(&Client::connect(&settings).await?).await }.await;
        daemon.stop().await;
        outcome
    }

    pub fn settings(&self, data: &DataDirFlag) -> Result<client::Settings, Failure> {
        let address = match &self.server {
            Some(address) => address.clone(),
            None => data.daemon_address()?,
        };
        let token = self.token_file.as_deref().map(tls::read_token).transpose();
        let tls = match address {
            // A daemon's unix sockets are plain, whatever its TCP listeners are.
            Address::Unix(_) => None,
            Address::Tcp { .. } => self.tls()?,
        };
        Ok(client::Settings {
            token: token.map_err(Failure::usage)?,
            tls,
            ..client::Settings::new(address)
        })
    }

    fn tls(&self) -> Result<Option<Tls>, Failure> {
        let identity = match (&self.tls_client_cert, &self.tls_client_key) {
            (Some(certificate), Some(key)) => Some((certificate.as_path(), key.as_path())),
            (None, None) => None,
            _ => {
                return Err(Failure::usage(
                    "--tls-client-cert and --tls-client-key go together",
                ));
            }
        };
        let (ca, server_name) = (self.tls_ca.as_deref(), self.tls_server_name.clone());
        if !self.tls && ca.is_none() && identity.is_none() && server_name.is_none() {
            return Ok(None);
        }
        let config = tls::client_config(ca, identity).map_err(Failure::usage)?;
        Ok(Some(Tls {
            config,
            server_name,
        }))
    }
}

impl From<ConnectError> for Failure {
    fn from(error: ConnectError) -> Self {
        Self::new(Exit::Unavailable, error)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        let message = describe(&status);
        match status.code() {
            // Only an error of the transport has a source.
            _ if status.source().is_some() => Self::new(Exit::Unavailable, message)
                .hint("check that the daemon runs, and that the --tls flags match its own"),
            Code::Unauthenticated | Code::PermissionDenied => {
                Self::new(Exit::Unavailable, message).hint("check --token-file")
            }
            Code::Unavailable | Code::ResourceExhausted | Code::Unimplemented => {
                Self::new(Exit::Unavailable, message)
            }
            Code::InvalidArgument | Code::OutOfRange => Self::usage(message),
            _ => Self::failed(message),
        }
    }
}

/// Why a call ended.
pub fn describe(status: &Status) -> String {
    match (status.source().map(tls::root_cause), status.message()) {
        (Some(cause), _) => format!("the connection to the daemon failed: {cause}"),
        (None, "") => format!("the daemon ended the call: {}", status.code()),
        (None, message) => message.to_owned(),
    }
}
