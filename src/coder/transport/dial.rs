//! The HTTP requests that lead to a WebSocket.

use std::{collections::BTreeMap, time::Duration};

use http::{HeaderMap, HeaderValue, StatusCode, header};
use reqwest::{RequestBuilder, Response, Upgraded};
use serde::{Deserialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tokio_tungstenite::tungstenite::handshake::{client::generate_key, derive_accept_key};
use url::{Host, Url};

use super::{refusal::DialError, version::ApiVersion};

/// For each request, the upgrade included.
const DEADLINE: Duration = Duration::from_secs(30);

/// Shorter, so that a route that swallows packets does not delay the next attempt for long.
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// What is read of a reply's body.
const LARGEST_BODY: usize = 1 << 20;

/// Coder's health page warns of a daemon from another release, unless its version has `v0.0.0`.
const BUILD_VERSION: &str = concat!("v0.0.0+provisionerd.", env!("CARGO_PKG_VERSION"));

/// A Coder deployment, and who this daemon is to it.
#[derive(Clone, Debug)]
pub struct Deployment {
    pub url: Url,
    pub credential: Credential,
    pub name: String,
    pub tags: BTreeMap<String, String>,
    /// Added to every request.
    pub headers: HeaderMap,
    pub tls: rustls::ClientConfig,
}

/// The values must be marked sensitive, which keeps them out of `Debug`.
#[derive(Clone, Debug)]
pub enum Credential {
    /// A provisioner key, which decides the organization and the tags.
    Key(HeaderValue),
    PreSharedKey(HeaderValue),
    UserToken {
        token: HeaderValue,
        organization: Option<String>,
    },
}

#[derive(Clone)]
pub struct Dialer {
    http: reqwest::Client,
    deployment: Deployment,
    /// The organization is part of the daemon's identity, so it is looked up only once.
    organization: Option<String>,
    key_described: bool,
}

impl Deployment {
    /// The same for daemons that differ in their names at most. It is too short to give away a secret.
    pub fn audience(&self) -> String {
        let (secret, organization) = match &self.credential {
            Credential::Key(secret) | Credential::PreSharedKey(secret) => (secret, &None),
            Credential::UserToken {
                token,
                organization,
            } => (token, organization),
        };
        let known = format!("{} {:?} {organization:?}", self.url, self.tags);
        hex::encode(
            &Sha256::new()
                .chain_update(known)
                .chain_update(secret)
                .finalize()[..3],
        )
    }
}

impl Dialer {
    pub fn named(mut self, name: &str) -> Self {
        self.deployment.name = name.into();
        self
    }

    pub fn new(mut deployment: Deployment) -> Result<Self, DialError> {
        // Only HTTP/1.1 can be upgraded.
        deployment.tls.alpn_protocols = vec![b"http/1.1".to_vec()];
        let mut http = reqwest::Client::builder()
            .tls_backend_preconfigured(deployment.tls.clone())
            .http1_only()
            // Following a redirect would hand the credential to another host.
            .redirect(reqwest::redirect::Policy::none())
            .timeout(DEADLINE)
            .connect_timeout(CONNECT_DEADLINE)
            .pool_max_idle_per_host(0)
            .user_agent(concat!("provisionerd/", env!("CARGO_PKG_VERSION")));
        if is_loopback(&deployment.url) {
            http = http.no_proxy();
        }
        let organization = match &deployment.credential {
            Credential::UserToken { organization, .. } => organization.clone(),
            Credential::Key(_) | Credential::PreSharedKey(_) => Some("default".into()),
        };
        Ok(Self {
            http: http.build()?,
            deployment,
            organization,
            key_described: false,
        })
    }

    pub(super) async fn dial(&mut self) -> Result<Upgraded, DialError> {
        let organization = match self.organization.clone() {
            Some(known) => known,
            None => self.only_organization().await?,
        };
        self.organization = Some(organization.clone());
        // Asked every time, as the server may have been upgraded or rolled back.
        let (mut version, described) = tokio::join!(self.version(), self.describe_key());
        self.key_described = described.is_ok();
        let upgraded = loop {
            match self.upgrade(&organization, version).await {
                Err(error) if error.is_about_version() && version != ApiVersion::FALLBACK => {
                    version = ApiVersion::FALLBACK;
                }
                other => break other?,
            }
        };
        // Coder's guide has operators look for this very text.
        tracing::info!(name = self.deployment.name, api_version = %version, "successfully connected to coderd");
        Ok(upgraded)
    }

    /// The bootstrap script that the server gives to anyone, so no credential is sent.
    pub async fn init_script(&self, os: &str, arch: &str) -> Result<Vec<u8>, DialError> {
        let request = self.get(self.url(&["init-script", os, arch]));
        body(expect(StatusCode::OK, request.send().await?).await?).await
    }

    async fn version(&self) -> ApiVersion {
        #[derive(Deserialize)]
        struct BuildInfo {
            provisioner_api_version: String,
        }
        match json::<BuildInfo>(self.get(self.url(&["buildinfo"]))).await {
            Ok(info) => ApiVersion::for_server(&info.provisioner_api_version),
            Err(_) => ApiVersion::FALLBACK,
        }
    }

    async fn only_organization(&self) -> Result<String, DialError> {
        #[derive(Deserialize)]
        struct Organization {
            id: String,
            name: String,
        }
        let request = self.get_as_daemon(self.url(&["users", "me", "organizations"]));
        match json::<Vec<Organization>>(request).await?.as_slice() {
            [only] => Ok(only.id.clone()),
            all => Err(DialError::WhichOrganization(
                all.iter().map(|each| each.name.clone()).collect(),
            )),
        }
    }

    /// Logs which jobs a provisioner key will bring, once.
    async fn describe_key(&self) -> Result<(), DialError> {
        #[derive(Deserialize)]
        struct Key {
            name: String,
            tags: Option<BTreeMap<String, String>>,
        }
        if matches!(self.deployment.credential, Credential::Key(_)) && !self.key_described {
            // The header selects the key. In the path it would end up in access logs.
            let url = self.url(&["provisionerkeys", "current"]);
            let key: Key = json(self.get_as_daemon(url)).await?;
            let tags = key.tags.iter().flatten();
            let tags: Vec<_> = tags.map(|(key, value)| format!("{key}={value}")).collect();
            tracing::info!(
                key = key.name,
                tags = tags.join(","),
                "using a provisioner key"
            );
        }
        Ok(())
    }

    async fn upgrade(
        &self,
        organization: &str,
        version: ApiVersion,
    ) -> Result<Upgraded, DialError> {
        let mut url = self.url(&["organizations", organization, "provisionerdaemons", "serve"]);
        let tags = self.deployment.tags.iter();
        url.query_pairs_mut()
            .append_pair("provisioner", "terraform")
            .append_pair("name", &self.deployment.name)
            .append_pair("version", &version.to_string())
            .extend_pairs(tags.map(|(key, value)| ("tag", format!("{key}={value}"))));
        let key = generate_key();
        let response = (self.get_as_daemon(url))
            .header(header::CONNECTION, "Upgrade")
            .header(header::UPGRADE, "websocket")
            .header(header::SEC_WEBSOCKET_VERSION, "13")
            .header(header::SEC_WEBSOCKET_KEY, &key)
            .send()
            .await?;
        let response = expect(StatusCode::SWITCHING_PROTOCOLS, response).await?;
        let accept = response.headers().get(header::SEC_WEBSOCKET_ACCEPT);
        if accept.is_none_or(|accept| *accept != derive_accept_key(key.as_bytes())) {
            return Err(DialError::NotCoder("a wrong WebSocket handshake".into()));
        }
        Ok(response.upgrade().await?)
    }

    fn get(&self, url: Url) -> RequestBuilder {
        (self.http.get(url))
            .headers(self.deployment.headers.clone())
            .header("x-coder-build-version", BUILD_VERSION)
    }

    fn get_as_daemon(&self, url: Url) -> RequestBuilder {
        let (name, value) = match &self.deployment.credential {
            Credential::Key(key) => ("coder-provisioner-daemon-key", key),
            Credential::PreSharedKey(key) => ("coder-provisioner-daemon-psk", key),
            Credential::UserToken { token, .. } => ("coder-session-token", token),
        };
        self.get(url).header(name, value)
    }

    fn url(&self, path: &[&str]) -> Url {
        let mut url = self.deployment.url.clone();
        url.set_query(None);
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.clear().extend(["api", "v2"]).extend(path);
        }
        url
    }
}

/// As in Go, the proxy variables never apply to this machine.
fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

async fn json<T: DeserializeOwned>(request: RequestBuilder) -> Result<T, DialError> {
    let response = expect(StatusCode::OK, request.send().await?).await?;
    serde_json::from_slice(&body(response).await?)
        .map_err(|error| DialError::NotCoder(error.to_string()))
}

async fn expect(wanted: StatusCode, response: Response) -> Result<Response, DialError> {
    let status = response.status();
    match response.headers().get(header::LOCATION) {
        _ if status == wanted => Ok(response),
        Some(target) if status.is_redirection() => {
            let target = String::from_utf8_lossy(target.as_bytes());
            let without_query = target.split('?').next().unwrap_or_default();
            Err(DialError::Redirected(without_query.to_owned()))
        }
        _ if status.is_success() => {
            Err(DialError::NotCoder(format!("{status} instead of {wanted}")))
        }
        _ => Err(DialError::refused(status, &body(response).await?)),
    }
}

async fn body(mut response: Response) -> Result<Vec<u8>, DialError> {
    let mut body = Vec::new();
    while body.len() < LARGEST_BODY
        && let Some(chunk) = response.chunk().await?
    {
        body.extend_from_slice(&chunk);
    }
    Ok(body)
}
