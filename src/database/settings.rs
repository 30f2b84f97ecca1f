//! Where a fleet's database is, and how long its leases last.

use std::{fmt, path::PathBuf, time::Duration};

use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use tokio_postgres::{
    Config,
    config::{Host, SslMode},
};

use crate::{limits, tls};

#[derive(Clone, Serialize, Deserialize)]
pub struct Settings {
    /// It holds a secret.
    pub url: String,
    /// What operators know this replica by.
    pub name: String,
    pub lease_timeout: Duration,
    /// The longest that an engine can take to stop.
    pub stop_time: Duration,
}

/// What a URL says.
pub(super) struct Target {
    pub config: Config,
    ca: Option<PathBuf>,
    identity: Option<(PathBuf, PathBuf)>,
}

impl Settings {
    /// Says what is wrong with the URL or the files that it names, without quoting it.
    pub fn check(&self) -> Result<(), String> {
        Target::parse(&self.url)?.tls().map(drop)
    }

    pub fn key_file(&self) -> Option<PathBuf> {
        Some(Target::parse(&self.url).ok()?.identity?.1)
    }

    /// So often that a few renewals can fail.
    pub fn renewal_interval(&self) -> Duration {
        self.lease_timeout / 12
    }

    /// How long after its last renewal an apply is certain to have ended.
    pub fn takeover_time(&self) -> Duration {
        self.lease_timeout + self.renewal_interval() + self.stop_time
    }

    pub(super) fn patience(&self) -> Duration {
        self.lease_timeout.min(limits::DATABASE_CALL)
    }
}

impl fmt::Debug for Settings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut fields = f.debug_struct("Settings");
        fields.field("name", &self.name).finish_non_exhaustive()
    }
}

impl Target {
    /// The driver knows only some of libpq's parameters for TLS, so those are taken out first.
    pub fn parse(url: &str) -> Result<Self, String> {
        if !url.starts_with("postgres://") && !url.starts_with("postgresql://") {
            return Err("it must look like postgres://USER:PASSWORD@HOST/DATABASE".into());
        }
        let (base, query) = url.split_once('?').unwrap_or((url, ""));
        let mut pairs = Vec::from_iter(query.split('&').filter(|pair| !pair.is_empty()));
        let [mode, ca, certificate, key] =
            ["sslmode=", "sslrootcert=", "sslcert=", "sslkey="].map(|name| {
                let found = pairs.extract_if(.., |pair| pair.starts_with(name)).last();
                found.map(|pair| percent_decode_str(&pair[name.len()..]).decode_utf8_lossy())
            });
        let mut config: Config = format!("{base}?{}", pairs.join("&"))
            .parse()
            .map_err(|error| tls::root_cause(&error).to_string())?;
        if config.get_hosts().is_empty() {
            return Err("it names no host".into());
        }
        let is_local = config.get_hosts().iter().all(is_local);
        config.ssl_mode(match mode.as_deref() {
            None if is_local && ca.is_none() => SslMode::Disable,
            Some("disable") => SslMode::Disable,
            None | Some("require" | "verify-ca" | "verify-full") => SslMode::Require,
            Some(_) => return Err("sslmode must be verify-full or disable".into()),
        });
        if config.get_application_name().is_none() {
            config.application_name(env!("CARGO_PKG_NAME"));
        }
        if certificate.is_some() != key.is_some() {
            return Err("sslcert and sslkey go together".into());
        }
        let ca = ca.filter(|ca| ca != "system");
        let [ca, certificate, key] =
            [ca, certificate, key].map(|path| path.map(|path| PathBuf::from(&*path)));
        Ok(Self {
            config,
            ca,
            identity: certificate.zip(key),
        })
    }

    /// `None` without TLS. The files are read anew each time, as they may have been replaced.
    pub fn tls(&self) -> Result<Option<rustls::ClientConfig>, String> {
        let identity = (self.identity.as_ref()).map(|(chain, key)| (&**chain, &**key));
        (self.config.get_ssl_mode() != SslMode::Disable)
            .then(|| tls::client_config(self.ca.as_deref(), identity))
            .transpose()
            .map_err(|error| error.to_string())
    }
}

fn is_local(host: &Host) -> bool {
    match host {
        Host::Unix(_) => true,
        Host::Tcp(name) => {
            name == "localhost" || (name.parse()).is_ok_and(|ip: std::net::IpAddr| ip.is_loopback())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tls_is_the_default_beyond_this_machine() {
        for (url, mode) in [
            ("postgres://u:p@db.example.com/d", SslMode::Require),
            ("postgres://u@127.0.0.1,db.example.com/d", SslMode::Require),
            ("postgres://u@db/d?sslmode=disable", SslMode::Disable),
            ("postgresql://u@localhost:6432/d", SslMode::Disable),
            ("postgres://u@%2Frun%2Fpostgresql/d", SslMode::Disable),
            ("postgres://u@[::1]/d?sslmode=verify-full", SslMode::Require),
        ] {
            let target = Target::parse(url).unwrap();
            assert_eq!(target.config.get_ssl_mode(), mode, "{url}");
        }
    }

    #[test]
    fn a_mistake_is_named_and_the_password_is_not() {
        for (url, problem) in [
            ("host=db password=s3cret", "must look like"),
            ("postgres://u:s3cret@/d", "no host"),
            ("postgres://u:s3cret@db:x/d", "port"),
            ("postgres://u:s3cret@db/d?sslmode=prefer", "sslmode must"),
            ("postgres://u:s3cret@db/d?sslcert=c", "go together"),
            ("postgres://u:s3cret@db/d?colour=red", "colour"),
        ] {
            let error = Target::parse(url).err().unwrap();
            assert!(
                error.contains(problem) && !error.contains("s3cret"),
                "{error}"
            );
        }
    }
}
