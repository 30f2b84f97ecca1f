//! The values of constant expressions, and HCL's conversions between them.

use std::collections::BTreeMap;

#[derive(Clone, Debug, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Number(f64),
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
            Self::Number(value) => Some(*value),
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
            Self::List(items) => items.iter().map(|item| (0, item)).fold(own, add),
            Self::Map(items) => (items.iter().map(|(key, item)| (key.len(), item))).fold(own, add),
            _ => own,
        }
    }

    /// Compact JSON, byte for byte as Go writes it, which is what control planes have stored.
    pub fn to_json(&self) -> String {
        match self {
            Self::Null => "null".to_owned(),
            Self::Bool(value) => value.to_string(),
            Self::Number(value) => json_number(*value),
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

fn json_number(number: f64) -> String {
    let number = number.clamp(f64::MIN, f64::MAX);
    match number.abs() {
        1e21.. => format!("{number:e}").replace('e', "e+"),
        0.0 | 1e-6.. => number.to_string(),
        _ => format!("{number:e}"),
    }
}

fn json_string(text: &str) -> String {
    let mut json = serde_json::Value::from(text).to_string();
    for special in ['<', '>', '&', '\u{2028}', '\u{2029}'] {
        if json.contains(special) {
            json = json.replace(special, &format!("\\u{:04x}", u32::from(special)));
        }
    }
    json
}
