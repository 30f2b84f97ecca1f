//! The resources that a plan replaces, and the attribute changes that force it.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::terraform::json::pieces;

#[derive(Clone, Debug)]
pub struct Replacement {
    pub address: String,
    pub type_name: String,
    /// Whether the actions are a delete and a create, rather than only naming causes.
    pub recreates: bool,
    /// In the engine's order. A tainted or triggered replacement has none.
    pub causes: Vec<Cause>,
}

/// An attribute that cannot change in place.
#[derive(Clone, Debug)]
pub struct Cause {
    /// Such as `disk.0.size`.
    pub path: String,
    pub before: Shown,
    pub after: Shown,
}

/// As much of a value as may be shown.
#[derive(Clone, Debug, Eq, PartialEq)]
pub enum Shown {
    Json(String),
    /// The known parts of a value that has others.
    Partial(String),
    Unknown,
    Sensitive,
}

#[derive(Deserialize)]
pub(super) struct ResourceChange<'a> {
    address: String,
    #[serde(rename = "type")]
    type_name: String,
    deposed: Option<String>,
    #[serde(borrow)]
    change: Option<Change<'a>>,
}

#[derive(Deserialize)]
struct Change<'a> {
    actions: Vec<String>,
    #[serde(borrow)]
    replace_paths: Option<Vec<Vec<&'a RawValue>>>,
    before: Option<&'a RawValue>,
    after: Option<&'a RawValue>,
    after_unknown: Option<&'a RawValue>,
    before_sensitive: Option<&'a RawValue>,
    after_sensitive: Option<&'a RawValue>,
}

/// An object that the plan creates.
#[derive(Clone, Debug)]
pub struct NewObject {
    pub address: String,
    pub predecessor: Option<Predecessor>,
}

/// The object that a new one replaces.
#[derive(Clone, Debug)]
pub struct Predecessor {
    pub id: Option<String>,
    pub destroyed_first: bool,
}

impl NewObject {
    pub(super) fn of(resource: &ResourceChange) -> Option<Self> {
        let change = resource.change.as_ref()?;
        let place = change
            .actions
            .iter()
            .position(|action| action == "create")?;
        let id = change.before.and_then(|before| member(before, "id"));
        Some(Self {
            address: resource.address.clone(),
            predecessor: (change.actions.len() > 1).then(|| Predecessor {
                id: id.and_then(|id| serde_json::from_str(id.get()).ok()),
                destroyed_first: change.actions[..place] == ["delete"],
            }),
        })
    }
}

impl ResourceChange<'_> {
    /// The address, if the current object leaves the state and nothing takes its place.
    pub(super) fn forgotten(&self) -> Option<&str> {
        let forgets = self.change.as_ref()?.actions == ["forget"];
        (forgets && self.deposed.is_none()).then_some(&self.address)
    }
}

impl Replacement {
    pub(super) fn of(resource: ResourceChange) -> Option<Self> {
        let change = resource.change?;
        let does = |action: &str| change.actions.iter().any(|planned| planned == action);
        let recreates = does("delete") && does("create");
        let paths = change.replace_paths.as_deref().unwrap_or_default();
        (recreates || !(paths.is_empty() || does("no-op"))).then(|| Self {
            address: resource.address,
            type_name: resource.type_name,
            recreates,
            causes: paths.iter().map(|path| change.cause(path)).collect(),
        })
    }
}

impl Change<'_> {
    fn cause(&self, path: &[&RawValue]) -> Cause {
        let path: Vec<String> = path.iter().map(|step| segment(step)).collect();
        let json = |root| {
            let value = path.iter().fold(root, |value, step| member(value?, step));
            value.map_or_else(|| "null".to_owned(), |value| compact(value.get()))
        };
        // One side's mark hides both, since the old secret tells much about the new one.
        let sensitive = [self.before_sensitive, self.after_sensitive]
            .iter()
            .any(|&marks| marked(marks, &path) != Marked::Nowhere);
        let before = match sensitive {
            true => Shown::Sensitive,
            false => Shown::Json(json(self.before)),
        };
        let after = match marked(self.after_unknown, &path) {
            Marked::Whole => Shown::Unknown,
            _ if sensitive => Shown::Sensitive,
            Marked::Inside => Shown::Partial(json(self.after)),
            Marked::Nowhere => Shown::Json(json(self.after)),
        };
        let path = path.join(".");
        Cause {
            path,
            before,
            after,
        }
    }
}

/// A step into a set is the element itself, which may hold a secret.
fn segment(step: &RawValue) -> String {
    match step.get() {
        element if element.starts_with(['{', '[']) => "*".to_owned(),
        scalar => serde_json::from_str(scalar).unwrap_or_else(|_| scalar.to_owned()),
    }
}

fn member<'a>(value: &'a RawValue, step: &str) -> Option<&'a RawValue> {
    if value.get().starts_with('[') {
        let elements: Vec<&RawValue> = serde_json::from_str(value.get()).ok()?;
        return elements.get(step.parse::<usize>().ok()?).copied();
    }
    let members: HashMap<String, &RawValue> = serde_json::from_str(value.get()).ok()?;
    members.get(step).copied()
}

#[derive(PartialEq)]
enum Marked {
    Nowhere,
    Inside,
    Whole,
}

/// Marks mirror a value's shape, with `true` in place of each marked part.
fn marked(mut marks: Option<&RawValue>, path: &[String]) -> Marked {
    for step in path {
        match marks {
            Some(above) if above.get() != "true" => marks = member(above, step),
            _ => break,
        }
    }
    match marks.map(RawValue::get) {
        Some("true") => Marked::Whole,
        Some(json) if pieces(json).any(|(bare, _)| bare.contains("true")) => Marked::Inside,
        _ => Marked::Nowhere,
    }
}

fn compact(json: &str) -> String {
    let mut compact = String::with_capacity(json.len());
    for (bare, string) in pieces(json) {
        compact.extend(bare.split_ascii_whitespace());
        compact.push_str(string);
    }
    compact
}
