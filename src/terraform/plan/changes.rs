//! What a plan changes, from its `show -json`.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::terraform::values::{self, FormatError};

/// Without what the plan leaves alone.
#[derive(Debug, Default)]
pub struct Changes {
    /// In the engine's order.
    pub resources: Vec<Change>,
    /// What was changed outside the engine.
    pub drift: Vec<Change>,
    /// Of the root module, by name. An address is `output.NAME`.
    pub outputs: Vec<Change>,
}

#[derive(Debug)]
pub struct Change {
    pub address: String,
    /// Set for an object that a replacement has left behind at that address.
    pub deposed: Option<String>,
    pub action: Action,
    /// Set if it is moved, whatever else happens to it.
    pub previous_address: Option<String>,
    /// Set if it is imported, whatever else happens to it. Empty for an import by identity.
    pub import_id: Option<String>,
    /// The engine's word for why, such as `replace_because_tainted`.
    pub reason: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    Create,
    Update,
    Replace,
    Delete,
    /// It leaves the state, and lives on.
    Forget,
    /// It is imported, and needs no update.
    Import,
    /// It only gets another address.
    Move,
    /// A data source that cannot be read before the apply.
    Read,
}

impl Action {
    pub fn name(self) -> &'static str {
        match self {
            Self::Create => "create",
            Self::Update => "update",
            Self::Replace => "replace",
            Self::Delete => "delete",
            Self::Forget => "forget",
            Self::Import => "import",
            Self::Move => "move",
            Self::Read => "read",
        }
    }
}

#[derive(Deserialize)]
struct Document {
    resource_changes: Option<Vec<Planned>>,
    resource_drift: Option<Vec<Planned>>,
    output_changes: Option<BTreeMap<String, Steps>>,
}

#[derive(Default, Deserialize)]
struct Planned {
    address: String,
    previous_address: Option<String>,
    deposed: Option<String>,
    action_reason: Option<String>,
    change: Steps,
}

#[derive(Default, Deserialize)]
struct Steps {
    actions: Vec<String>,
    importing: Option<Importing>,
}

#[derive(Deserialize)]
struct Importing {
    #[serde(default)]
    id: String,
}

impl Changes {
    pub fn parse(show_json: &[u8]) -> Result<Self, FormatError> {
        let document: Document = values::from_json("plan", show_json)?;
        let resources = document.resource_changes.into_iter().flatten();
        let outputs = document.output_changes.into_iter().flatten();
        let outputs = outputs.map(|(name, change)| Planned {
            address: format!("output.{name}"),
            change,
            ..Planned::default()
        });
        Ok(Self {
            resources: resources.filter_map(Planned::into_change).collect(),
            drift: document
                .resource_drift
                .into_iter()
                .flatten()
                .filter_map(Planned::into_change)
                .collect(),
            outputs: outputs.filter_map(Planned::into_change).collect(),
        })
    }
}

impl Planned {
    fn into_change(self) -> Option<Change> {
        let import_id = self.change.importing.map(|importing| importing.id);
        let action = match Vec::from_iter(self.change.actions.iter().map(String::as_str))[..] {
            ["no-op"] if import_id.is_some() => Action::Import,
            ["no-op"] if self.previous_address.is_some() => Action::Move,
            ["no-op"] | [] => return None,
            ["create"] => Action::Create,
            ["delete"] => Action::Delete,
            ["forget"] => Action::Forget,
            ["read"] => Action::Read,
            // What a later engine may add is still a change.
            [_] => Action::Update,
            [_, _, ..] => Action::Replace,
        };
        Some(Change {
            address: self.address,
            deposed: self.deposed,
            action,
            previous_address: self.previous_address,
            import_id,
            reason: self.action_reason,
        })
    }
}
