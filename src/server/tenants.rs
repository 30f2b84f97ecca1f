//! The file of `--tenants`, and which of its tenants a caller is.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use rustls::pki_types::CertificateDer;
use serde::Deserialize;
use tonic::Status;
use webpki::EndEntityCert;

use super::tokens::Tokens;
use crate::{
    build, limits,
    proto::Setting,
    tenant::{Share, Tenant},
};

pub struct Tenants(Vec<Known>);

struct Known {
    tenant: Arc<Tenant>,
    tokens: Tokens,
    certificate_names: Vec<String>,
}

/// One table of the file.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Written {
    tokens: Vec<String>,
    certificate_names: Vec<String>,
    /// In percent.
    share: Option<usize>,
    env: BTreeMap<String, String>,
    sensitive_env: BTreeMap<String, String>,
}

impl Tenants {
    /// No error quotes a value, as it may be a secret.
    pub fn parse(text: &str, has_client_ca: bool) -> Result<Self, String> {
        let file: BTreeMap<String, Written> = toml::from_str(text).map_err(|error| {
            let before = error.span().and_then(|span| text.get(..span.start));
            let line = before.unwrap_or_default().matches('\n').count() + 1;
            format!(
                "has a mistake in line {line}: {}",
                valueless(error.message())
            )
        })?;
        if file.is_empty() {
            return Err("names no tenant".into());
        }
        check_distinct(&file)?;
        let among = file.len();
        let known = file.into_iter().map(|(name, written)| {
            let checked = written.check(&name, has_client_ca);
            checked.map_err(|problem| format!("has a tenant {name:?} whose {problem}"))?;
            Ok(written.into_known(name, among))
        });
        known.collect::<Result<_, _>>().map(Self)
    }

    pub fn with_token(&self, token: &[u8]) -> Option<Arc<Tenant>> {
        let known = self.0.iter().find(|known| known.tokens.contain(token))?;
        Some(Arc::clone(&known.tenant))
    }

    /// The certificate has been verified. A wildcard in it stands for no tenant's name.
    pub fn with_certificate(&self, own: &CertificateDer) -> Result<Option<Arc<Tenant>>, Status> {
        let Ok(own) = EndEntityCert::try_from(own) else {
            return Ok(None);
        };
        let has = |name: &String| {
            own.valid_dns_names()
                .any(|it| it.eq_ignore_ascii_case(name))
                || own.valid_uri_names().any(|it| it == name)
        };
        let mut named = (self.0.iter()).filter(|known| known.certificate_names.iter().any(has));
        match (named.next(), named.next()) {
            (known, None) => Ok(known.map(|known| Arc::clone(&known.tenant))),
            _ => Err(Status::unauthenticated(
                "the client certificate has names of several tenants; send a token too",
            )),
        }
    }
}

impl Written {
    fn check(&self, name: &str, has_client_ca: bool) -> Result<(), String> {
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
        let is_token = |token: &String| {
            (1..=limits::TOKEN).contains(&token.len())
                && token.bytes().all(|byte| matches!(byte, b' '..=b'~'))
                && token.trim() == token
        };
        if !(1..=limits::TENANT_NAME).contains(&name.len()) || !name.chars().all(is_plain) {
            let most = limits::TENANT_NAME;
            Err(format!(
                "name must be 1 to {most} letters, digits, `-`, `_` and `.`"
            ))
        } else if !self.tokens.iter().all(is_token) {
            let most = limits::TOKEN;
            Err(format!(
                "tokens must be 1 to {most} printable ASCII characters, with no space at an end"
            ))
        } else if !self.certificate_names.is_empty() && !has_client_ca {
            Err("certificate_names need --tls-client-ca".into())
        } else if self.share.is_some_and(|it| !(1..=100).contains(&it)) {
            Err("share must be a percentage from 1 to 100".into())
        } else {
            build::check_settings("env", &self.settings()).map_err(|error| error.to_string())
        }
    }

    fn settings(&self) -> Vec<Setting> {
        let setting = |(name, value): (&String, &String), sensitive| Setting {
            name: name.clone(),
            value: value.clone(),
            sensitive,
            as_file: false,
        };
        let plain = self.env.iter().map(|it| setting(it, false));
        let sensitive = self.sensitive_env.iter().map(|it| setting(it, true));
        plain.chain(sensitive).collect()
    }

    fn into_known(self, name: String, tenants: usize) -> Known {
        let (parts, among) = self.share.map_or((1, tenants), |percent| (percent, 100));
        Known {
            tenant: Arc::new(Tenant {
                name,
                env: self.settings(),
                share: Some(Share { parts, among }),
            }),
            tokens: Tokens::new(self.tokens.iter().map(String::as_str)),
            certificate_names: self.certificate_names,
        }
    }
}

fn check_distinct(file: &BTreeMap<String, Written>) -> Result<(), String> {
    let mut owners = HashMap::new();
    for (name, written) in file {
        let tokens = written.tokens.iter().map(|it| ("token", it));
        let names = written.certificate_names.iter();
        for credential in tokens.chain(names.map(|it| ("certificate name", it))) {
            if let Some(other) = owners.insert(credential, name).filter(|it| *it != name) {
                let kind = credential.0;
                return Err(format!("gives {other:?} and {name:?} the same {kind}"));
            }
        }
    }
    Ok(())
}

/// Of ``invalid type: string "x", expected a sequence``, only the last part.
fn valueless(message: &str) -> String {
    match message.rsplit_once(", expected ") {
        Some((_, wanted)) => format!("expected {wanted}"),
        None => message.into(),
    }
}
