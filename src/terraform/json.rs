//! The engine's JSON with every number as it was written, since those have no limit of size.
//!
//! A tree takes many times the memory of its text, so most is done on the text.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
};

use serde_json::value::RawValue;

use super::{address::split_quoted, values::FormatError};
use crate::limits;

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
    /// Sorted by name.
    Object(Vec<(String, Json)>),
}

impl Json {
    pub fn read(raw: &RawValue) -> Result<Self, FormatError> {
        let separators = |(bare, _): (&str, _)| bare.matches([',', '[', '{']).count();
        let values = || pieces(raw.get()).map(separators).sum::<usize>();
        if raw.get().len() > limits::DESCRIBED_VALUES && values() > limits::DESCRIBED_VALUES {
            return Err(FormatError::TooManyValues);
        }
        Ok(Self::at_depth(raw, 0).unwrap_or_default())
    }

    fn at_depth(raw: &RawValue, depth: usize) -> serde_json::Result<Self> {
        let (text, below) = (raw.get(), |raw| Self::at_depth(raw, depth + 1));
        Ok(match text.as_bytes()[0] {
            b'{' | b'[' if depth == DEEPEST => Self::Null,
            b'{' => {
                let members: BTreeMap<String, &RawValue> = serde_json::from_str(text)?;
                let mut read = Vec::with_capacity(members.len());
                for (name, raw) in members {
                    read.push((name, below(raw)?));
                }
                Self::Object(read)
            }
            b'[' => {
                let items: Vec<&RawValue> = serde_json::from_str(text)?;
                let mut read = Vec::with_capacity(items.len());
                for raw in items {
                    read.push(below(raw)?);
                }
                Self::Array(read)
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
            Self::Object(members) => {
                let found = members.binary_search_by_key(&step, |(name, _)| name);
                found.ok().map(|index| &members[index].1)
            }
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

/// Cuts JSON into pairs of the text before a string and that string. Unlike a parser, this needs
/// no stack for nested values.
pub fn pieces(mut json: &str) -> impl Iterator<Item = (&str, &str)> {
    std::iter::from_fn(move || {
        let (bare, rest) = json.split_at(json.find('"').unwrap_or(json.len()));
        json = rest.get(1..).and_then(split_quoted).unwrap_or_default().1;
        let string = &rest[..rest.len() - json.len()];
        (!bare.is_empty() || !string.is_empty()).then_some((bare, string))
    })
}

/// The strings and numbers in a value.
pub fn texts(value: &RawValue) -> BTreeSet<String> {
    let mut texts = BTreeSet::new();
    for (bare, string) in pieces(value.get()) {
        let words = bare.split(|c: char| "[]{}:,".contains(c) || c.is_whitespace());
        let numbers = words.filter(|word| word.ends_with(|c: char| c.is_ascii_digit()));
        texts.extend(numbers.map(str::to_owned));
        texts.extend(serde_json::from_str::<String>(string));
    }
    texts
}

/// A value without whitespace, and with no escape that JSON does not need.
pub fn compact(json: &str) -> String {
    let mut compact = String::new();
    for (bare, string) in pieces(json) {
        compact.extend(bare.split_ascii_whitespace());
        match serde_json::from_str::<serde_json::Value>(string) {
            Ok(text) => compact += &text.to_string(),
            Err(_) => compact += string,
        }
    }
    compact
}
