//! The values of constant expressions, and HCL's conversions between them.

use std::collections::BTreeMap;

use super::number::Number;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Number(Number),
    String(String),
    List(Vec<Value>),
    Map(BTreeMap<String, Value>),
}

impl Value {
    pub fn to_text(&self) -> Option<String> {
        match self {
            Self::Bool(value) => Some(value.to_string()),
            Self::Number(value) => Some(value.to_string()),
            Self::String(value) => Some(value.clone()),
            _ => None,
        }
    }

    pub fn to_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(value) => Some(*value),
            Self::String(text) if text == "true" || text == "1" => Some(true),
            Self::String(text) if text == "false" || text == "0" => Some(false),
            _ => None,
        }
    }

    pub fn to_number(&self) -> Option<f64> {
        match self {
            Self::Number(value) => Some(value.float),
            Self::String(text) => text.parse().ok(),
            _ => None,
        }
    }

    /// Roughly the bytes that a copy takes, and how deeply the value nests.
    pub(super) fn measure(&self) -> (usize, usize) {
        let add = |(size, depth): (usize, usize), (key, item): (usize, &Self)| {
            let inner = item.measure();
            (size + key + inner.0, depth.max(inner.1 + 1))
        };
        let own = (size_of::<Self>(), 0);
        match self {
            Self::String(text) => (own.0 + text.len(), 0),
            Self::Number(number) => (own.0 + number.held(), 0),
            Self::List(items) => items.iter().map(|item| (0, item)).fold(own, add),
            Self::Map(items) => (items.iter().map(|(key, item)| (key.len(), item))).fold(own, add),
            _ => own,
        }
    }

    /// Compact JSON that means the same when it is read as HCL. Where both allow it, that is byte
    /// for byte what Go writes, and control planes have stored.
    pub fn to_json(&self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Bool(value) => value.to_string(),
            Self::Number(value) => value.to_json(),
            Self::String(text) => json_string(text),
            Self::List(items) => {
                let items: Vec<_> = items.iter().map(Self::to_json).collect();
                format!("[{}]", items.join(","))
            }
            Self::Map(items) => {
                let member =
                    |(key, item): (&String, &Self)| json_string(key) + ":" + &item.to_json();
                let members: Vec<_> = items.iter().map(member).collect();
                format!("{{{}}}", members.join(","))
            }
        }
    }
}

fn json_string(text: &str) -> String {
    quoted(text, &['<', '>', '&', '\u{2028}', '\u{2029}'])
}

/// A string literal for both HCL and JSON. The characters of `escaped` are given by their numbers.
pub fn quoted(text: &str, escaped: &[char]) -> String {
    let mut quoted = String::with_capacity(text.len() + 2);
    quoted.push('"');
    let mut characters = text.chars().peekable();
    while let Some(c) = characters.next() {
        // Unlike doubling the sign, a numeric escape does not depend on what comes before it.
        let opens_sequence = matches!((c, characters.peek()), ('$' | '%', Some('{')));
        match c {
            '"' | '\\' | '\n' | '\r' | '\t' => quoted.extend(c.escape_default()),
            _ if c < ' ' || opens_sequence || escaped.contains(&c) => {
                quoted += &format!("\\u{:04x}", u32::from(c));
            }
            _ => quoted.push(c),
        }
    }
    quoted + "\""
}
