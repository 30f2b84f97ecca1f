//! What a plan's `show -json` says will exist, and what it replaces.

pub mod attributes;
pub mod changes;
pub mod details;
pub mod file;
pub mod redact;
mod references;
mod replacement;
mod rotation;
mod slots;

use std::collections::HashSet;

pub use references::{Reference, References};
pub use replacement::{NewObject, Replacement, Shown};
pub use rotation::former_secrets;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{
    address::Mode,
    values::{self, FormatError, Instances, ShownState, ShownValues},
};

#[derive(Clone, Default)]
pub struct Plan {
    /// The data sources that were read, then all that will exist after the apply.
    pub instances: Instances,
    /// Sorted by address.
    pub replacements: Vec<Replacement>,
    pub new_objects: Vec<NewObject>,
    pub references: References,
}

#[derive(Deserialize)]
struct Document<'a> {
    prior_state: Option<ShownState>,
    planned_values: Option<ShownValues>,
    #[serde(borrow)]
    resource_changes: Option<Vec<replacement::ResourceChange<'a>>>,
    configuration: Option<&'a RawValue>,
}

impl Plan {
    pub fn parse(show_json: &[u8]) -> Result<Self, FormatError> {
        let document: Document = values::from_json("plan", show_json)?;

        let mut planned = values::flatten(document.planned_values);
        // The engine lists what it is about to forget, too.
        let changes = document.resource_changes.iter().flatten();
        let forgotten: HashSet<&str> = changes.filter_map(|it| it.forgotten()).collect();
        planned.retain(|instance| !forgotten.contains(instance.address.as_str()));
        // A data source whose reading waits for the apply can be in both.
        let unread = planned.iter().filter(|new| new.mode == Mode::Data);
        let unread: HashSet<&str> = unread.map(|new| new.address.as_str()).collect();
        let mut instances = values::flatten(document.prior_state.and_then(|state| state.values));
        instances.retain(|old| old.mode == Mode::Data && !unread.contains(old.address.as_str()));
        instances.extend(planned);

        let changes = document.resource_changes.unwrap_or_default();
        let new_objects = changes.iter().filter_map(NewObject::of).collect();
        let mut replacements: Vec<_> = changes.into_iter().filter_map(Replacement::of).collect();
        replacements.sort_by(|a, b| a.address.cmp(&b.address));

        let references = document.configuration.map(References::read);
        Ok(Self {
            instances: Instances(instances),
            replacements,
            new_objects,
            references: references.unwrap_or_default(),
        })
    }
}
