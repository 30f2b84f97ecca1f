//! Finds the old values of secrets that a plan changes.
//!
//! A request brings only the new value. The old one is in the state, where the engine does not
//! always mark it, and from there it reaches the account of a replacement.

use std::collections::{BTreeSet, HashMap};

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::terraform::json::texts;

#[derive(Deserialize)]
struct Document<'a> {
    #[serde(borrow, default)]
    resource_changes: Vec<ResourceChange<'a>>,
}

#[derive(Deserialize)]
struct ResourceChange<'a> {
    #[serde(borrow)]
    change: Change<'a>,
}

#[derive(Deserialize)]
struct Change<'a> {
    #[serde(borrow)]
    before: Option<HashMap<String, &'a RawValue>>,
    after: Option<HashMap<String, &'a RawValue>>,
}

/// What an attribute loses as it gains a secret, in the output of `show -json` for a plan.
pub fn former_secrets(show_json: &[u8], holds_secret: impl Fn(&str) -> bool) -> BTreeSet<String> {
    let document = serde_json::from_slice::<Document>(show_json);
    let mut former = BTreeSet::new();
    for resource in document.into_iter().flat_map(|it| it.resource_changes) {
        let Some((before, after)) = resource.change.before.zip(resource.change.after) else {
            continue;
        };
        for (name, old) in before {
            let Some(new) = after.get(&name).filter(|new| new.get() != old.get()) else {
                continue;
            };
            let (old, new) = (texts(old), texts(new));
            if new.difference(&old).any(|gained| holds_secret(gained)) {
                former.extend(old.difference(&new).cloned());
            }
        }
    }
    former
}
