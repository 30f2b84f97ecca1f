//! What a state file says about itself.

use std::{borrow::Cow, collections::BTreeSet};

use bytes::Bytes;
use serde::Deserialize;
use sha2::{Digest, Sha256};

use crate::text;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Header {
    pub lineage: String,
    pub serial: u64,
}

impl Header {
    /// `None` for a file that is empty or torn.
    pub fn parse(state: &[u8]) -> Option<Self> {
        let state = content(state);
        let whole = state.starts_with(b"{") && state.ends_with(b"}");
        whole.then(|| serde_json::from_slice(state).ok())?
    }
}

/// The state without the whitespace that editors and shells add around it.
pub fn content(state: &[u8]) -> &[u8] {
    state.trim_ascii()
}

/// A state as a client sent it, which a person may have saved, as the engine reads it.
pub fn received(state: Bytes) -> Bytes {
    match text::decode(&state) {
        Cow::Borrowed(text) => state.slice_ref(text.as_bytes()),
        Cow::Owned(text) => text.into(),
    }
}

/// Hex SHA-256 of [`content`].
pub fn digest(state: &[u8]) -> String {
    hex::encode(Sha256::digest(content(state)))
}

/// A state with nothing in it.
pub fn blank(engine_version: &str, lineage: &str) -> String {
    let state = serde_json::json!({
        "version": 4,
        "terraform_version": engine_version,
        "serial": 0,
        "lineage": lineage,
        "outputs": {},
        "resources": [],
    });
    state.to_string()
}

/// The addresses of the providers that the state's resources need installed. `None` if that cannot
/// be read.
pub fn providers(state: &[u8]) -> Option<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct State {
        resources: Vec<Resource>,
    }
    #[derive(Deserialize)]
    struct Resource {
        provider: String,
    }

    let state: State = serde_json::from_slice(content(state)).ok()?;
    let mut addresses = BTreeSet::new();
    for Resource { provider } in state.resources {
        let (address, _) = provider.split_once("provider[\"")?.1.split_once('"')?;
        if !address.starts_with("terraform.io/builtin/") {
            addresses.insert(address.to_owned());
        }
    }
    Some(addresses)
}

/// The types of the state's resources and data sources. `None` if they cannot be read.
pub fn types(state: &[u8]) -> Option<BTreeSet<String>> {
    #[derive(Deserialize)]
    struct State {
        resources: Vec<Resource>,
    }
    #[derive(Deserialize)]
    struct Resource {
        r#type: String,
    }

    if content(state).is_empty() {
        return Some(BTreeSet::new());
    }
    let state: State = serde_json::from_slice(content(state)).ok()?;
    Some(state.resources.into_iter().map(|it| it.r#type).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_prefix_of_a_state_parses() {
        let state = blank("1.9.0", "a");
        assert_eq!(Header::parse(state.as_bytes()).unwrap().lineage, "a");
        assert!((0..state.len()).all(|end| Header::parse(&state.as_bytes()[..end]).is_none()));
    }

    #[test]
    fn saving_a_state_by_hand_keeps_its_digest() {
        assert_eq!(
            digest(&received(b"\xef\xbb\xbf{}\r\n"[..].into())),
            digest(b"{}")
        );
    }

    #[test]
    fn lists_the_providers_to_install() {
        let state = br#"{"resources": [
            {"provider": "module.a.provider[\"example.com/a/b\"].west"},
            {"provider": "provider[\"terraform.io/builtin/terraform\"]"}]}"#;
        assert_eq!(
            providers(state).unwrap(),
            BTreeSet::from(["example.com/a/b".to_owned()])
        );
    }
}
