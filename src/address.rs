//! Where a daemon listens: `unix:PATH` or `HOST:PORT`.

use std::{fmt, path::PathBuf, str::FromStr};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Address {
    Unix(PathBuf),
    /// An IPv6 host is kept without its brackets.
    Tcp {
        host: String,
        port: u16,
    },
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not an address; write unix:PATH or HOST:PORT")]
pub struct InvalidAddress(String);

impl FromStr for Address {
    type Err = InvalidAddress;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            if let Some(path) = text.strip_prefix("unix:") {
                // gRPC libraries also spell it as a URL.
                let path = path.strip_prefix("//").unwrap_or(path);
                return (!path.is_empty()).then(|| Self::Unix(path.into()));
            }
            let (host, port) = text.rsplit_once(':')?;
            let host = host.trim_start_matches('[').trim_end_matches(']');
            (!host.is_empty() && !host.contains('/')).then_some(Self::Tcp {
                host: host.to_owned(),
                port: port.parse().ok()?,
            })
        };
        parse().ok_or_else(|| InvalidAddress(text.to_owned()))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unix(path) => write!(f, "unix:{}", path.display()),
            Self::Tcp { host, port } if host.contains(':') => write!(f, "[{host}]:{port}"),
            Self::Tcp { host, port } => write!(f, "{host}:{port}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_what_it_read() {
        for text in ["unix:/run/a b.sock", "localhost:80", "[::1]:7000"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn refuses_what_is_neither_form() {
        for text in ["unix:", "/run/a.sock", ":80", "host:http", "http://host:80"] {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }
}
