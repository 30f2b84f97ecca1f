//! The flags that say where the daemon listens and what a connection may do.

use std::{path::Path, time::Duration};

use bytesize::ByteSize;

use crate::{
    address::Address,
    cli::{problems::Problems, session_flags},
    daemon::{self, systemd},
    server::{Endpoint, KeepAlive, Offer, Transport},
};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Listening")]
pub struct ListenFlags {
    /// unix:PATH or HOST:PORT; repeatable, or separated by commas [default: systemd's sockets, else
    /// provisionerd.sock in $RUNTIME_DIRECTORY or the data directory]
    #[arg(
        long,
        env = "PROVISIONERD_LISTEN",
        value_name = "ADDR",
        value_delimiter = ','
    )]
    listen: Vec<Address>,

    /// Serve admin calls here and nowhere else; repeatable
    #[arg(
        long,
        env = "PROVISIONERD_ADMIN_LISTEN",
        value_name = "ADDR",
        value_delimiter = ','
    )]
    admin_listen: Vec<Address>,

    /// Serve Prometheus metrics here, without authentication
    #[arg(long, env = "PROVISIONERD_METRICS_LISTEN", value_name = "ADDR")]
    #[arg(help_heading = "Metrics")]
    metrics_listen: Option<Address>,

    /// The mode of unix sockets, in octal; 0660 lets the daemon's group in
    #[arg(long, env = "PROVISIONERD_SOCKET_MODE", value_name = "MODE")]
    #[arg(default_value = "0600", value_parser = mode)]
    pub socket_mode: u32,

    /// The largest request to accept; results have no limit
    #[arg(long, env = "PROVISIONERD_MAX_MESSAGE_SIZE", value_name = "SIZE")]
    #[arg(default_value = "256MiB", value_parser = message_size)]
    max_message_size: usize,

    /// Ping a client that has been silent for this long
    #[arg(long, env = "PROVISIONERD_KEEPALIVE_INTERVAL", value_name = "TIME")]
    #[arg(default_value = "30s", value_parser = ping_time)]
    keepalive_interval: Duration,

    /// Cancel the sessions of a client that leaves a ping unanswered for this long
    #[arg(long, env = "PROVISIONERD_KEEPALIVE_TIMEOUT", value_name = "TIME")]
    #[arg(default_value = "30s", value_parser = ping_time)]
    keepalive_timeout: Duration,
}

impl ListenFlags {
    /// Where gRPC is served and where metrics are, by these flags and by socket activation.
    pub(super) fn endpoints(
        &self,
        data_dir: Option<&Path>,
        problems: &mut Problems,
    ) -> (Vec<(Endpoint, Offer)>, Option<Endpoint>) {
        let mut main = resolve("--listen", &self.listen, problems);
        let mut admin = resolve("--admin-listen", &self.admin_listen, problems);
        let mut metrics = resolve("--metrics-listen", self.metrics_listen.as_slice(), problems);
        for (name, socket) in systemd::activated_sockets() {
            match (name.as_str(), socket) {
                (_, Err(error)) => problems.add(format!("systemd's socket `{name}`: {error}")),
                ("admin", Ok(socket)) => admin.push(socket),
                ("metrics", Ok(socket)) => metrics.push(socket),
                (_, Ok(socket)) => main.push(socket),
            }
        }
        if main.is_empty() && self.listen.is_empty() {
            let default = data_dir.map(daemon::default_address);
            main = resolve("--listen", default.as_slice(), problems);
        }
        if metrics.len() > 1 {
            problems.add("--metrics-listen: systemd passes a `metrics` socket as well".into());
        }
        let offer = if admin.is_empty() {
            Offer::Everything
        } else {
            Offer::Sessions
        };
        let main = main.into_iter().map(|endpoint| (endpoint, offer));
        let admin = admin.into_iter().map(|endpoint| (endpoint, Offer::Admin));
        (main.chain(admin).collect(), metrics.pop())
    }

    pub fn transport(&self) -> Transport {
        Transport {
            max_message_size: self.max_message_size,
            keep_alive: Some(KeepAlive {
                interval: self.keepalive_interval,
                timeout: self.keepalive_timeout,
            }),
        }
    }
}

fn resolve(flag: &str, addresses: &[Address], problems: &mut Problems) -> Vec<Endpoint> {
    let mut endpoints = Vec::new();
    for found in addresses.iter().map(Endpoint::resolve) {
        endpoints.extend(problems.take_one(found.map_err(|error| format!("{flag}: {error}"))));
    }
    endpoints
}

fn mode(text: &str) -> Result<u32, &'static str> {
    let mode = u32::from_str_radix(text, 8).ok();
    mode.filter(|mode| *mode <= 0o777)
        .ok_or("write an octal mode, such as 0660")
}

fn message_size(text: &str) -> Result<usize, String> {
    // A gRPC message's length has 32 bits.
    let possible = ByteSize::kib(1)..=ByteSize::gib(4);
    match text.parse::<ByteSize>()? {
        size if possible.contains(&size) => Ok(size.as_u64().try_into().unwrap_or(usize::MAX)),
        _ => Err("write a size from 1KiB to 4GiB".into()),
    }
}

fn ping_time(text: &str) -> Result<Duration, String> {
    let sensible = Duration::from_millis(100)..=Duration::from_hours(24);
    match session_flags::time(text)? {
        time if sensible.contains(&time) => Ok(time),
        _ => Err("write a time from 100ms to 24h".into()),
    }
}
