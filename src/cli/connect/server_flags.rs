//! The flags that say which Coder deployment to join, as whom, and how to reach it.

use std::{collections::BTreeMap, path::PathBuf};

use url::Url;

use super::{
    compat::{given, items, variable},
    credential_flags::CredentialFlags,
    headers,
};
use crate::{
    cli::problems::{Problems, web_url},
    coder::{Credential, Deployment},
    tls,
};

#[derive(clap::Args)]
#[command(next_help_heading = "Coder")]
pub struct ServerFlags {
    /// The deployment's access URL [Coder: CODER_URL]
    #[arg(long, env = variable("URL", "URL"), hide_env_values = true)]
    url: Option<String>,

    /// This daemon's name; keep it across restarts [default: the host name] [Coder:
    /// CODER_PROVISIONER_DAEMON_NAME]
    #[arg(long, env = variable("NAME", "PROVISIONER_DAEMON_NAME"))]
    name: Option<String>,

    /// Take jobs with these tags; not with a provisioner key [Coder: CODER_PROVISIONERD_TAGS]
    #[arg(long, short, env = variable("TAG", "PROVISIONERD_TAGS"), value_name = "KEY=VALUE")]
    tag: Vec<String>,

    /// Add this header to every request [Coder: CODER_HEADER]
    #[arg(long, env = variable("HEADER", "HEADER"), value_name = "NAME=VALUE", hide_env_values = true)]
    header: Vec<String>,

    /// Run this once for more headers, one NAME=VALUE a line [Coder: CODER_HEADER_COMMAND]
    #[arg(long, env = variable("HEADER_COMMAND", "HEADER_COMMAND"), value_name = "COMMAND", hide_env_values = true)]
    header_command: Option<String>,

    /// Trust these authorities instead of the system's [Coder: CODER_CLIENT_TLS_CA_FILE]
    #[arg(long, env = variable("CLIENT_TLS_CA_FILE", "CLIENT_TLS_CA_FILE"), value_name = "FILE")]
    client_tls_ca_file: Option<PathBuf>,

    /// Present this certificate [Coder: CODER_CLIENT_TLS_CERT_FILE]
    #[arg(long, env = variable("CLIENT_TLS_CERT_FILE", "CLIENT_TLS_CERT_FILE"), value_name = "FILE")]
    client_tls_cert_file: Option<PathBuf>,

    /// The certificate's key [Coder: CODER_CLIENT_TLS_KEY_FILE]
    #[arg(long, env = variable("CLIENT_TLS_KEY_FILE", "CLIENT_TLS_KEY_FILE"), value_name = "FILE")]
    client_tls_key_file: Option<PathBuf>,

    #[command(flatten)]
    credentials: CredentialFlags,
}

impl ServerFlags {
    /// The files that no build may read.
    pub fn secrets(&self) -> impl Iterator<Item = PathBuf> {
        (self.credentials.secrets()).chain(self.client_tls_key_file.clone())
    }

    /// The deployment without the headers of `header_command`, or everything that is wrong.
    pub fn deployment(&self) -> Result<Deployment, Vec<String>> {
        let mut problems = Problems::default();
        let url = problems.take_one(self.url());
        let credential = problems.take_one(self.credentials.credential(url.as_ref()));
        let name = problems.take_one(self.name());
        let tags = problems.take_one(self.tags(credential.as_ref()));
        let headers = headers::parse(items(&self.header)).map_err(|it| format!("--header: {it}"));
        let headers = problems.take_one(headers);
        let tls = problems.take_one(self.tls());
        let all = || {
            Some(Deployment {
                url: url?,
                credential: credential?,
                name: name?,
                tags: tags?,
                headers: headers?,
                tls: tls?,
            })
        };
        all().ok_or(problems.0)
    }

    pub fn header_command(&self) -> Option<&str> {
        given(&self.header_command)
    }

    fn url(&self) -> Result<Url, String> {
        let text = (given(&self.url).map(str::to_owned))
            .or_else(|| self.credentials.saved_url())
            .ok_or("--url is needed: the access URL of the Coder deployment")?;
        web_url("--url", &text)
    }

    fn name(&self) -> Result<String, String> {
        let name = given(&self.name).map_or_else(host_name, str::to_owned);
        let valid = (2..=63).contains(&name.len())
            && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'-')
            && name.trim_matches('-') == name;
        if !valid {
            return Err(format!(
                "--name: `{name}` is not 2 to 63 letters, digits and inner hyphens"
            ));
        }
        Ok(name)
    }

    fn tags(&self, credential: Option<&Credential>) -> Result<BTreeMap<String, String>, String> {
        let parse = |item: String| match item.split_once('=') {
            Some((key, value)) if !key.is_empty() => Ok((key.to_owned(), value.to_owned())),
            _ => Err(format!("--tag: `{item}` is not KEY=VALUE")),
        };
        let tags = items(&self.tag).into_iter().map(parse);
        let mut tags = tags.collect::<Result<BTreeMap<_, _>, _>>()?;
        match credential {
            Some(Credential::Key(_)) if !tags.is_empty() => {
                return Err("--tag does not go with --key, which has its own tags".into());
            }
            // A pre-shared key stands for no user.
            Some(Credential::PreSharedKey(_)) => {
                tags.insert("scope".into(), "organization".into());
            }
            _ => {}
        }
        Ok(tags)
    }

    fn tls(&self) -> Result<rustls::ClientConfig, String> {
        let identity = match (&self.client_tls_cert_file, &self.client_tls_key_file) {
            (Some(certificate), Some(key)) => Some((certificate.as_path(), key.as_path())),
            (None, None) => None,
            _ => return Err("--client-tls-cert-file and --client-tls-key-file go together".into()),
        };
        tls::client_config(self.client_tls_ca_file.as_deref(), identity)
            .map_err(|error| error.to_string())
    }
}

fn host_name() -> String {
    let system = rustix::system::uname();
    let full = system.nodename().to_string_lossy();
    full.split('.').next().unwrap_or_default().to_lowercase()
}
