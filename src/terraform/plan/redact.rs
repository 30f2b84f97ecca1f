//! Takes every sensitive value out of a plan's JSON, and leaves its shape.
//!
//! What the engine marks as sensitive becomes null. The engine does not mark every copy of such a
//! value, so each one that is found is also masked wherever else a value stands. Types, names and
//! actions are never masked, or a template could hide them from a policy by calling them secrets.

use std::{
    borrow::Cow,
    collections::{BTreeMap, HashSet},
};

use super::slots::{Slot, items, rewrite};
use crate::{
    secret::Masker,
    terraform::{json::Json, values::FormatError},
};

/// Also adds the plan's sensitive values to those that `masker` knows.
pub fn redact(show_json: &[u8], masker: &mut Masker) -> Result<String, FormatError> {
    let mut shown = HashSet::new();
    let hidden = rewrite(show_json, &mut |slot| {
        if let Slot::Value(value, marks) = slot {
            marks.iter().for_each(|marks| hide(value, marks, masker));
            shown.extend(texts_in(value).into_iter().map(String::from));
        }
    })?;
    // Only now is every secret known.
    rewrite(hidden.as_bytes(), &mut |slot| match slot {
        Slot::Argument(value) if texts_in(value).iter().any(|it| !shown.contains(*it)) => {
            *value = Json::Null
        }
        Slot::Value(value, _) | Slot::Argument(value) => mask(value, masker),
        Slot::Address(Json::String(address)) => *address = masked_address(address, masker),
        Slot::Address(_) => {}
    })
}

fn hide(value: &mut Json, marks: &Json, masker: &mut Masker) {
    if marks.is_true() {
        texts_in(&std::mem::take(value))
            .into_iter()
            .for_each(|text| masker.add(text));
    } else if matches!(marks, Json::Object(_) | Json::Array(_)) {
        for (step, part) in value.children_mut() {
            hide(part, marks.get(&step), masker);
        }
    }
}

/// The strings and numbers of a value.
fn texts_in(value: &Json) -> Vec<&str> {
    let parts = value.children().into_iter();
    let below = parts.flat_map(|(_, part)| texts_in(part));
    value.text().into_iter().chain(below).collect()
}

/// Masks the strings, numbers and keys of a value.
pub fn mask(value: &mut Json, masker: &Masker) {
    if let Some(Cow::Owned(masked)) = value.text().map(|text| masker.mask(text)) {
        *value = Json::String(masked);
    } else if let Json::Object(members) = value {
        let masked = std::mem::take(members)
            .into_iter()
            .map(|(key, it)| (masker.mask(&key).into_owned(), it));
        *members = BTreeMap::from_iter(masked).into_iter().collect();
    }
    items(value).for_each(|part| mask(part, masker));
}

pub fn masked_address(address: &str, masker: &Masker) -> String {
    let (names, keys) = address.split_at(address.find('[').unwrap_or(address.len()));
    format!("{names}{}", masker.mask(keys))
}
