//! Who may call what: bearer tokens and certificates, which can change while the daemon runs.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use http::{HeaderMap, header::AUTHORIZATION};
use rustls::{
    ServerConfig,
    pki_types::{CertificateDer, UnixTime},
    server::danger::ClientCertVerifier,
};
use secrecy::ExposeSecret;
use tonic::Status;

use super::{reloading::Reloading, tenants::Tenants, tokens::Tokens};
use crate::{
    tenant::Tenant,
    tls::{self, TlsError},
};

#[derive(Clone, Debug, Default)]
pub struct AccessFiles {
    pub token: Option<PathBuf>,
    pub admin_token: Option<PathBuf>,
    pub tenants: Option<PathBuf>,
    pub tls_cert: Option<PathBuf>,
    pub tls_key: Option<PathBuf>,
    pub tls_client_ca: Option<PathBuf>,
}

impl AccessFiles {
    /// Those that no build may read.
    pub fn secrets(&self) -> Vec<PathBuf> {
        let secret = [&self.token, &self.admin_token, &self.tenants, &self.tls_key];
        secret.into_iter().flatten().cloned().collect()
    }
}

/// What a call asks for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Right {
    Build,
    Administer,
    /// Reading the services' descriptions, which either of the others includes.
    Describe,
}

fn load_tokens(name: &'static str, path: &Path) -> Result<Reloading<Tokens>, TlsError> {
    let path = path.to_owned();
    Reloading::new(name, vec![path.clone()], move || {
        let tokens = tls::read_tokens(&path)?;
        Ok(Tokens::new(tokens.iter().map(ExposeSecret::expose_secret)))
    })
}

fn load_tenants(path: &Path, has_client_ca: bool) -> Result<Reloading<Tenants>, TlsError> {
    let path = path.to_owned();
    Reloading::new("tenants", vec![path.clone()], move || {
        let parsed = Tenants::parse(&tls::read_text(&path)?, has_client_ca);
        parsed.map_err(|problem| tls::bad(&path, problem))
    })
}

struct Tls {
    config: Arc<ServerConfig>,
    clients: Option<Arc<dyn ClientCertVerifier>>,
}

impl Tls {
    fn load(
        certificate: &Path,
        key: &Path,
        ca: Option<PathBuf>,
    ) -> Result<Reloading<Self>, TlsError> {
        let (certificate, key) = (certificate.to_owned(), key.to_owned());
        let mut files = vec![certificate.clone(), key.clone()];
        files.extend(ca.clone());
        Reloading::new("tls", files, move || {
            let clients = ca.as_deref().map(tls::client_verifier).transpose()?;
            let mut config = tls::server_config(&certificate, &key, clients.clone())?;
            config.alpn_protocols = vec![b"h2".to_vec()];
            let config = Arc::new(config);
            Ok(Self { config, clients })
        })
    }
}

/// The default lets everyone in.
#[derive(Default)]
pub struct Access {
    tokens: Option<Reloading<Tokens>>,
    admin_tokens: Option<Reloading<Tokens>>,
    tenants: Option<Reloading<Tenants>>,
    tls: Option<Reloading<Tls>>,
}

impl Access {
    /// Reads the files, or says what is wrong with each of them, by its flag.
    pub fn load(files: &AccessFiles) -> Result<Self, Vec<String>> {
        let mut problems = Vec::new();
        let mut tokens = |name, path: &Option<PathBuf>| {
            let loaded = load_tokens(name, path.as_deref()?);
            loaded
                .map_err(|error| problems.push(format!("--{name}-file: {error}")))
                .ok()
        };
        let access = Self {
            tokens: tokens("token", &files.token),
            admin_tokens: tokens("admin-token", &files.admin_token),
            tenants: files.tenants.as_deref().and_then(|path| {
                load_tenants(path, files.tls_client_ca.is_some())
                    .map_err(|error| problems.push(format!("--tenants: {error}")))
                    .ok()
            }),
            tls: load_tls(files)
                .map_err(|found| problems.extend(found))
                .unwrap_or_default(),
        };
        if problems.is_empty() {
            Ok(access)
        } else {
            Err(problems)
        }
    }

    /// Reads again the files that changed, or all if `forced`, and counts those that are unusable.
    pub fn refresh(&self, forced: bool) -> usize {
        let mut stale = 0;
        for tokens in self.tokens.iter().chain(&self.admin_tokens) {
            stale += usize::from(tokens.refresh(forced));
        }
        if let Some(tenants) = &self.tenants {
            stale += usize::from(tenants.refresh(forced));
        }
        if let Some(tls) = &self.tls {
            stale += usize::from(tls.refresh(forced));
        }
        stale
    }

    pub fn has_tenants(&self) -> bool {
        self.tenants.is_some()
    }

    pub(super) fn tls_config(&self) -> Option<Arc<ServerConfig>> {
        Some(Arc::clone(&self.tls.as_ref()?.get().config))
    }

    /// Judges a connection's certificate as of now: since the handshake it may have expired, or
    /// its authority may have been removed.
    pub(super) fn check_certificate(&self, chain: &[CertificateDer<'_>]) -> Result<(), Status> {
        let clients = self.tls.as_ref().and_then(|tls| tls.get().clients.clone());
        let (Some(clients), Some((own, issuers))) = (clients, chain.split_first()) else {
            return Ok(());
        };
        let verdict = clients.verify_client_cert(own, issuers, UnixTime::now());
        verdict.map(drop).map_err(|error| {
            Status::unauthenticated(format!(
                "the client certificate is no longer accepted: {error}"
            ))
        })
    }

    /// Says who makes a call, if it is theirs to make. A token counts for more than a certificate.
    pub(super) fn identify(
        &self,
        right: Right,
        headers: &HeaderMap,
        chain: &[CertificateDer<'_>],
    ) -> Result<Arc<Tenant>, Status> {
        let token = bearer(headers);
        let tenant = match (self.tenants.as_ref().map(Reloading::get), token, chain) {
            (Some(tenants), Some(token), _) => tenants.with_token(token),
            (Some(tenants), None, [own, ..]) => tenants.with_certificate(own)?,
            _ => None,
        };
        self.check_token(right, token, tenant.is_some())?;
        Ok(tenant.unwrap_or_default())
    }

    fn check_token(
        &self,
        right: Right,
        token: Option<&[u8]>,
        is_tenant: bool,
    ) -> Result<(), Status> {
        let holds = |tokens: &Option<Reloading<Tokens>>| {
            let tokens = tokens.as_ref()?.get();
            Some(token.is_some_and(|token| tokens.contain(token)))
        };
        let (builder, admin) = (holds(&self.tokens), holds(&self.admin_tokens));
        let builder = match self.tenants {
            Some(_) => Some(is_tenant || builder == Some(true)),
            None => builder,
        };
        let allowed = match right {
            Right::Build => builder.unwrap_or(true),
            Right::Administer => admin.or(builder).unwrap_or(true),
            Right::Describe => builder.unwrap_or(true) || admin == Some(true),
        };
        match (builder, admin) {
            _ if allowed => Ok(()),
            (Some(true), _) => Err(Status::permission_denied("this call needs the admin token")),
            (_, Some(true)) => Err(Status::permission_denied(
                "the admin token cannot open sessions",
            )),
            _ if token.is_some() => Err(Status::unauthenticated("the token is wrong")),
            _ => Err(Status::unauthenticated(
                "a token is required: send `authorization: Bearer TOKEN`",
            )),
        }
    }
}

fn load_tls(files: &AccessFiles) -> Result<Option<Reloading<Tls>>, Vec<String>> {
    let (certificate, key, ca) = (&files.tls_cert, &files.tls_key, &files.tls_client_ca);
    let mut problems = Vec::new();
    match (certificate, key, ca) {
        (None, None, None) => return Ok(None),
        (Some(certificate), Some(key), _) => match Tls::load(certificate, key, ca.clone()) {
            Ok(tls) => return Ok(Some(tls)),
            Err(error @ TlsError::Identity { .. }) => {
                return Err(vec![format!("--tls-key: {error}")]);
            }
            // Loading stops at the first bad file, and each is to be named.
            Err(_) => {}
        },
        (Some(_), None, _) => problems.push("--tls-cert needs --tls-key".to_owned()),
        (None, Some(_), _) => problems.push("--tls-key needs --tls-cert".to_owned()),
        (None, None, Some(_)) => {
            problems.push("--tls-client-ca needs --tls-cert and --tls-key".to_owned())
        }
    }
    let certificate = certificate.as_deref().map(tls::read_certificates);
    let key = key.as_deref().map(tls::read_key);
    let ca = ca.as_deref().map(tls::client_verifier);
    for (flag, error) in [
        ("--tls-cert", certificate.and_then(Result::err)),
        ("--tls-key", key.and_then(Result::err)),
        ("--tls-client-ca", ca.and_then(Result::err)),
    ] {
        problems.extend(error.map(|error| format!("{flag}: {error}")));
    }
    if problems.is_empty() {
        problems.push("the TLS files changed while they were being read".to_owned());
    }
    Err(problems)
}

fn bearer(headers: &HeaderMap) -> Option<&[u8]> {
    let value = headers.get(AUTHORIZATION)?.as_bytes();
    let (scheme, token) = value.split_at_checked("bearer ".len())?;
    let is_bearer = scheme.eq_ignore_ascii_case(b"bearer ");
    is_bearer.then(|| token.trim_ascii())
}
