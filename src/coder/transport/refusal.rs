//! Why a dial failed, whether to try again, and what the operator can do about it.

use std::{error::Error, fmt};

use http::StatusCode;
use serde::Deserialize;

#[derive(Debug, thiserror::Error)]
pub enum DialError {
    #[error("{0}")]
    Unreachable(String),
    #[error("the server answered {status}{explanation}")]
    Refused {
        status: StatusCode,
        explanation: Explanation,
    },
    #[error("the server redirects to {0}")]
    Redirected(String),
    #[error("the reply is not from a Coder server: {0}")]
    NotCoder(String),
    #[error("the token's user belongs to {} organizations: {}", .0.len(), .0.join(", "))]
    WhichOrganization(Vec<String>),
}

impl DialError {
    pub(super) fn refused(status: StatusCode, body: &[u8]) -> Self {
        // A proxy's refusal is not JSON.
        let explanation = serde_json::from_slice(body).unwrap_or_else(|_| Explanation {
            message: (String::from_utf8_lossy(body).split_whitespace())
                .flat_map(|word| word.chars().chain([' ']))
                .take(200)
                .collect(),
            ..Explanation::default()
        });
        Self::Refused {
            status,
            explanation,
        }
    }

    /// Whether only a change of settings or licence can help.
    pub fn is_fatal(&self) -> bool {
        match self {
            Self::Refused { status, .. } => matches!(status.as_u16(), 400 | 403),
            Self::WhichOrganization(_) => true,
            Self::Unreachable(_) | Self::Redirected(_) | Self::NotCoder(_) => false,
        }
    }

    /// Whether the same request may well be answered in a moment.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Refused { status, .. } => matches!(status.as_u16(), 429 | 500..),
            other => matches!(other, Self::Unreachable(_)),
        }
    }

    pub(super) fn is_about_version(&self) -> bool {
        matches!(self, Self::Refused { status: StatusCode::BAD_REQUEST, explanation }
            if explanation.validations.iter().flatten().any(|wrong| wrong.field == "version"))
    }

    pub fn hint(&self) -> Option<&'static str> {
        Some(match self {
            _ if self.is_about_version() => "upgrade Coder to 2.24 or later",
            Self::Refused { status, .. } => match status.as_u16() {
                400 => "check --tag, and that --header adds no second credential",
                401 => "check the key, pre-shared key or token; it may have been deleted",
                403 => {
                    "external provisioners need Coder's paid licence; with one, check that a \
                     pre-shared key is for the default organization, or that the token's user may \
                     create provisioner daemons"
                }
                404 => {
                    "check --url and --org; Coder's builds without enterprise code lack the route"
                }
                _ => return None,
            },
            Self::Unreachable(cause) if cause.contains("UnknownIssuer") => {
                "name the authority that signed the server's certificate with --client-tls-ca-file"
            }
            Self::Unreachable(_) => return None,
            Self::Redirected(_) | Self::NotCoder(_) => {
                "give Coder's access URL as --url; a proxy in front of it must pass WebSockets, and \
                 may want a --header"
            }
            Self::WhichOrganization(_) => "choose one with --org",
        })
    }
}

impl From<reqwest::Error> for DialError {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let chain = std::iter::successors(Some(&error as &dyn Error), |&error| error.source());
        let causes: Vec<_> = chain.map(ToString::to_string).collect();
        Self::Unreachable(causes.join(": "))
    }
}

/// The body of a refusal.
#[derive(Debug, Default, Deserialize)]
pub struct Explanation {
    message: String,
    #[serde(default)]
    detail: String,
    validations: Option<Vec<Validation>>,
}

#[derive(Debug, Deserialize)]
struct Validation {
    field: String,
    #[serde(default)]
    detail: String,
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for text in [self.message.trim(), self.detail.trim()] {
            if !text.is_empty() {
                write!(f, ": {text}")?;
            }
        }
        for Validation { field, detail } in self.validations.iter().flatten() {
            write!(f, " ({field}: {detail})")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_all_three_parts_of_a_refusal() {
        let body = br#"{"message":"No","detail":"Why","validations":[{"field":"version","detail":"too new"}]}"#;
        let error = DialError::refused(StatusCode::BAD_REQUEST, body);
        assert_eq!(
            error.to_string(),
            "the server answered 400 Bad Request: No: Why (version: too new)"
        );
        assert!(error.is_about_version());
    }

    #[test]
    fn shortens_the_page_of_a_proxy() {
        let page = format!("<h1>Bad\r\n  Gateway</h1>{}", " é".repeat(5000));
        let text = DialError::refused(StatusCode::BAD_GATEWAY, page.as_bytes()).to_string();
        assert!(text.contains("502 Bad Gateway: <h1>Bad Gateway</h1> é"));
        assert!(text.len() < 500);
    }
}
