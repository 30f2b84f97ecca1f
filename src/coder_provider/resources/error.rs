//! The ways in which a template that the engine accepts can still break Coder's rules.

use std::collections::{BTreeSet, HashMap};

use crate::limits;

/// What agent names, in any case, and app slugs must match. Both become part of a host name.
const PATTERN: &str = "^[a-z0-9](-?[a-z0-9])*$";

#[derive(Debug, thiserror::Error)]
pub enum ConvertError {
    #[error("cannot read {address}: `{attribute}` is not {expected}")]
    WrongType {
        address: String,
        attribute: String,
        expected: &'static str,
    },
    #[error(
        "agent name {name:?} does not match {PATTERN} (in any letter case){}",
        if name.contains('_') { ": use hyphens instead of underscores" } else { "" }
    )]
    AgentName { name: String },
    #[error("the engine's graph has no node for the agent {label}")]
    AgentNotInGraph { label: String },
    #[error("app slug {slug:?} of {address} does not match {PATTERN}")]
    AppSlug { slug: String, address: String },
    #[error("duplicate {what} {name:?}: {first} and {second}")]
    Duplicate {
        what: &'static str,
        name: String,
        first: String,
        second: String,
    },
    #[error("duplicate metadata resource: {label} is described by {first} and {second}")]
    DuplicateMetadata {
        label: String,
        first: String,
        second: String,
    },
    #[error(
        "with {address}, the metadata of all resource instances has more than {most} bytes",
        most = limits::RESOURCE_METADATA
    )]
    TooMuchMetadata { address: String },
    #[error("{address} has the unsupported form_type {value:?}")]
    FormType { address: String, value: String },
    #[error("{type_name} names must be unique; repeated: {names}")]
    RepeatedNames {
        type_name: &'static str,
        names: String,
    },
    #[error("at most one coder_workspace_preset may be the default, but {count} are")]
    DefaultPresets { count: usize },
}

/// Whether the text matches [`PATTERN`].
pub fn is_slug(text: &str) -> bool {
    let allowed = |byte: u8| byte.is_ascii_lowercase() || byte.is_ascii_digit();
    text.split('-')
        .all(|part| !part.is_empty() && part.bytes().all(allowed))
}

/// Fails with every name that occurs more than once.
pub fn require_unique<'a>(
    type_name: &'static str,
    names: impl Iterator<Item = &'a str>,
) -> Result<(), ConvertError> {
    let mut seen = BTreeSet::new();
    let repeated: BTreeSet<&str> = names.filter(|name| !seen.insert(*name)).collect();
    if repeated.is_empty() {
        return Ok(());
    }
    let quoted: Vec<String> = repeated.iter().map(|name| format!("{name:?}")).collect();
    let names = quoted.join(", ");
    Err(ConvertError::RepeatedNames { type_name, names })
}

/// Fails if two addresses have the same name, in any letter case.
pub fn require_distinct<'a>(
    what: &'static str,
    named: impl Iterator<Item = (&'a String, &'a String)>,
) -> Result<(), ConvertError> {
    let mut seen = HashMap::new();
    for (address, name) in named {
        if let Some(first) = seen.insert(name.to_ascii_lowercase(), address) {
            return Err(ConvertError::Duplicate {
                what,
                name: name.clone(),
                first: first.clone(),
                second: address.clone(),
            });
        }
    }
    Ok(())
}
