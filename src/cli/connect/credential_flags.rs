//! The flags that say how the daemon proves itself to Coder.

use std::{
    env,
    path::{Path, PathBuf},
};

use secrecy::ExposeSecret;
use url::Url;

use super::{
    compat::{given, variable},
    headers,
};
use crate::{coder::Credential, daemon::systemd, text, tls};

#[derive(clap::Args)]
#[command(next_help_heading = "Credentials")]
pub struct CredentialFlags {
    /// A provisioner key, which decides organization and tags [Coder: CODER_PROVISIONER_DAEMON_KEY]
    #[arg(long, env = variable("KEY", "PROVISIONER_DAEMON_KEY"), hide_env_values = true)]
    key: Option<String>,

    /// Read the provisioner key from this file [default: systemd's credential `coder-key`]
    #[arg(long, env = "PROVISIONERD_CODER_KEY_FILE", value_name = "FILE")]
    key_file: Option<PathBuf>,

    /// The deployment's pre-shared key [Coder: CODER_PROVISIONER_DAEMON_PSK]
    #[arg(long, env = variable("PSK", "PROVISIONER_DAEMON_PSK"), hide_env_values = true)]
    psk: Option<String>,

    /// A user's token, used only without either key [Coder: CODER_SESSION_TOKEN]
    #[arg(long, env = variable("TOKEN", "SESSION_TOKEN"), hide_env_values = true)]
    token: Option<String>,

    /// With a token, the organization's name or id [Coder: CODER_ORGANIZATION]
    #[arg(long, short = 'O', env = variable("ORG", "ORGANIZATION"))]
    org: Option<String>,

    /// Where `coder login` saved a URL and a token [default: ~/.config/coderv2] [Coder:
    /// CODER_CONFIG_DIR]
    #[arg(long, env = variable("GLOBAL_CONFIG", "CONFIG_DIR"), value_name = "DIR")]
    global_config: Option<PathBuf>,
}

impl CredentialFlags {
    pub fn credential(&self, url: Option<&Url>) -> Result<Credential, String> {
        let header = |flag: &str, text: &str| {
            headers::secret(text).ok_or(format!("{flag} has a control character in it"))
        };
        let organization = given(&self.org).map(str::to_owned);
        match (self.key()?, given(&self.psk)) {
            (Some(_), Some(_)) => Err("give either --key or --psk, not both".into()),
            (Some(_), _) | (_, Some(_)) if organization.is_some() => {
                Err("--org goes only with --token; a key decides the organization".into())
            }
            (Some(key), None) => Ok(Credential::Key(header("--key", &key)?)),
            (None, Some(key)) => Ok(Credential::PreSharedKey(header("--psk", key)?)),
            (None, None) => {
                let token = given(&self.token).map(str::to_owned);
                let token = token
                    .or_else(|| self.saved_token(url?))
                    .ok_or("--key is needed; `coder provisioner keys create NAME` makes one")?;
                Ok(Credential::UserToken {
                    token: header("--token", &token)?,
                    organization,
                })
            }
        }
    }

    pub fn saved_url(&self) -> Option<String> {
        self.saved("url")
    }

    /// The saved token goes to no other deployment than the one that issued it.
    fn saved_token(&self, url: &Url) -> Option<String> {
        let issuer = Url::parse(&self.saved_url()?).ok()?;
        (issuer.origin() == url.origin()).then(|| self.saved("session"))?
    }

    fn saved(&self, name: &str) -> Option<String> {
        let content = fs_err::read(self.saved_in()?.join(name)).ok()?;
        Some(text::decode(&content).trim().to_owned()).filter(|text| !text.is_empty())
    }

    fn saved_in(&self) -> Option<PathBuf> {
        let xdg = || env::var_os("XDG_CONFIG_HOME").filter(|dir| !dir.is_empty());
        (self.global_config.clone())
            .or_else(|| Some(Path::new(&xdg()?).join("coderv2")))
            .or_else(|| Some(env::home_dir()?.join(".config/coderv2")))
    }

    /// The files and folders that may hold one.
    pub fn secrets(&self) -> impl Iterator<Item = PathBuf> {
        let key = (self.key_file.clone()).or_else(|| systemd::credential("coder-key"));
        key.into_iter().chain(self.saved_in())
    }

    fn key(&self) -> Result<Option<String>, String> {
        let file = match (given(&self.key), self.key_file.clone()) {
            (Some(_), Some(_)) => return Err("give either --key or --key-file, not both".into()),
            (Some(key), None) => return Ok(Some(key.to_owned())),
            (None, file) => file.or_else(|| systemd::credential("coder-key")),
        };
        let read = |file: PathBuf| match tls::read_token(&file) {
            Ok(key) => Ok(key.expose_secret().to_owned()),
            Err(error) => Err(format!("--key-file: {error}")),
        };
        file.map(read).transpose()
    }
}
