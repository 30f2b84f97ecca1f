//! A JSON tree that keeps every number as it was written. The engine's have no limit of size.

use std::{collections::BTreeMap, fmt};

use serde_json::value::RawValue;

/// What lies deeper is left out, so that whatever walks a tree may recurse.
const DEEPEST: usize = 128;

#[derive(Clone, Debug, Default, PartialEq)]
pub enum Json {
    #[default]
    Null,
    Bool(bool),
    Number(String),
    String(String),
    Array(Vec<Json>),
    Object(BTreeMap<String, Json>),
}

impl Json {
    pub fn read(raw: &RawValue) -> Self {
        Self::at_depth(raw, 0).unwrap_or_default()
    }

    fn at_depth(raw: &RawValue, depth: usize) -> serde_json::Result<Self> {
        let (text, below) = (raw.get(), |raw| Self::at_depth(raw, depth + 1));
        Ok(match text.as_bytes()[0] {
            b'{' | b'[' if depth == DEEPEST => Self::Null,
            b'{' => {
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
                let members = members
                    .into_iter()
                    .map(|(name, raw)| Ok((name, below(raw)?)));
                Self::Object(members.collect::<serde_json::Result<_>>()?)
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text)?;
                Self::Array(items.into_iter().map(below).collect::<Result<_, _>>()?)
            }
            b'"' => Self::String(serde_json::from_str(text)?),
            b'n' => Self::Null,
            b't' | b'f' => Self::Bool(text == "true"),
            _ => Self::Number(text.into()),
        })
    }

    /// An object's member, or an array's item by its number. What is missing is null.
    pub fn get(&self, step: &str) -> &Self {
        let found = match self {
            Self::Object(members) => members.get(step),
            Self::Array(items) => step.parse().ok().and_then(|index: usize| items.get(index)),
            _ => None,
        };
        found.unwrap_or(&Self::Null)
    }

    /// Each member or item, with its name or number.
    pub fn children(&self) -> Vec<(String, &Self)> {
        match self {
            Self::Object(members) => members
                .iter()
                .map(|(name, it)| (name.clone(), it))
                .collect(),
            Self::Array(items) => (0..)
                .map(|index: usize| index.to_string())
                .zip(items)
                .collect(),
            _ => Vec::new(),
        }
    }

    pub fn children_mut(&mut self) -> Vec<(String, &mut Self)> {
        match self {
            Self::Object(members) => members
                .iter_mut()
                .map(|(name, it)| (name.clone(), it))
                .collect(),
            Self::Array(items) => (0..)
                .map(|index: usize| index.to_string())
                .zip(items)
                .collect(),
            _ => Vec::new(),
        }
    }

    pub fn is_true(&self) -> bool {
        *self == Self::Bool(true)
    }

    /// Of a string or a number.
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::String(text) | Self::Number(text) => Some(text),
            _ => None,
        }
    }
}

/// Writes it without whitespace.
impl fmt::Display for Json {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (quoted, comma) = (
            serde_json::Value::from,
            |index| if index == 0 { "" } else { "," },
        );
        match self {
            Self::Null => f.write_str("null"),
            Self::Bool(value) => write!(f, "{value}"),
            Self::Number(digits) => f.write_str(digits),
            Self::String(text) => write!(f, "{}", quoted(text.as_str())),
            Self::Array(items) => {
                f.write_str("[")?;
                for (index, item) in items.iter().enumerate() {
                    write!(f, "{}{item}", comma(index))?;
                }
                f.write_str("]")
            }
            Self::Object(members) => {
                f.write_str("{")?;
                for (index, (name, member)) in members.iter().enumerate() {
                    write!(f, "{}{}:{member}", comma(index), quoted(name.as_str()))?;
                }
                f.write_str("}")
            }
        }
    }
}
