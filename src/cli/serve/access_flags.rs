//! The flags that say who may call the daemon.

use std::path::PathBuf;

use clap::builder::BoolishValueParser;

use crate::{
    cli::problems::Problems,
    daemon::{Exposure, systemd},
    server::{AccessFiles, Endpoint, Offer},
};

#[derive(Debug, clap::Args)]
#[command(next_help_heading = "Access (files are reloaded when they change)")]
pub struct AccessFlags {
    /// Demand one of this file's tokens, one a line [default: systemd's credential `token`]
    #[arg(long, env = "PROVISIONERD_TOKEN_FILE", value_name = "FILE")]
    token_file: Option<PathBuf>,

    /// Demand one of these tokens instead for admin calls [default: the credential `admin-token`]
    #[arg(long, env = "PROVISIONERD_ADMIN_TOKEN_FILE", value_name = "FILE")]
    admin_token_file: Option<PathBuf>,

    /// Take the teams in this TOML file, each with its own workspaces and share [default: the credential `tenants`]
    #[arg(long, env = "PROVISIONERD_TENANTS", value_name = "FILE")]
    tenants: Option<PathBuf>,

    /// Serve TCP over TLS with this PEM certificate chain [default: the credential `tls-cert`]
    #[arg(long, env = "PROVISIONERD_TLS_CERT", value_name = "FILE")]
    tls_cert: Option<PathBuf>,

    /// The certificate's PEM key [default: the credential `tls-key`]
    #[arg(long, env = "PROVISIONERD_TLS_KEY", value_name = "FILE")]
    tls_key: Option<PathBuf>,

    /// Demand a client certificate from these authorities [default: the credential `tls-client-ca`]
    #[arg(long, env = "PROVISIONERD_TLS_CLIENT_CA", value_name = "FILE")]
    tls_client_ca: Option<PathBuf>,

    /// Listen beyond loopback without authentication, so that whoever can connect can run code
    #[arg(long, env = "PROVISIONERD_INSECURE_NO_AUTH", value_parser = BoolishValueParser::new())]
    insecure_no_auth: bool,
}

impl AccessFlags {
    pub fn files(&self) -> AccessFiles {
        let file =
            |flag: &Option<PathBuf>, name| flag.clone().or_else(|| systemd::credential(name));
        AccessFiles {
            token: file(&self.token_file, "token"),
            admin_token: file(&self.admin_token_file, "admin-token"),
            tenants: file(&self.tenants, "tenants"),
            tls_cert: file(&self.tls_cert, "tls-cert"),
            tls_key: file(&self.tls_key, "tls-key"),
            tls_client_ca: file(&self.tls_client_ca, "tls-client-ca"),
        }
    }

    /// How exposed each endpoint is. One that is open without leave is a problem.
    pub(super) fn judge(
        &self,
        endpoints: &[(Endpoint, Offer)],
        files: &AccessFiles,
        is_sandboxed: bool,
        problems: &mut Problems,
    ) -> Vec<Exposure> {
        let only_unix = !endpoints.is_empty() && !endpoints.iter().any(|(e, _)| e.is_tcp());
        if files.tls_cert.is_some() && only_unix {
            problems.add("--tls-cert: TLS is for TCP, and no --listen HOST:PORT is given".into());
        }
        let judge = |(endpoint, offer): &(Endpoint, Offer)| {
            let exposure = Exposure::of(endpoint, *offer, files, is_sandboxed);
            if exposure == Exposure::Open && !self.insecure_no_auth {
                let place = match endpoint.is_beyond_loopback() {
                    true => "is beyond loopback",
                    false => "can be reached from the sandbox",
                };
                problems.add(format!(
                    "{} {place} and has no authentication; \
                     give --token-file or --tls-client-ca, or else --insecure-no-auth",
                    endpoint.address()
                ));
            }
            exposure
        };
        endpoints.iter().map(judge).collect()
    }
}
