//! What a daemon says that it understands, and the refusal of anything else.

use tonic::{Status, metadata::MetadataMap};

use crate::proto::understood::HEADER;

/// Fields are named as in `PlanRequest.describe`.
#[derive(Debug)]
pub struct Understood(Vec<String>);

impl Understood {
    pub fn of(headers: &MetadataMap) -> Self {
        let values = headers.get_all(HEADER).iter();
        let names = values.flat_map(|it| it.to_str().unwrap_or_default().split(','));
        Self(names.map(|name| name.trim().to_owned()).collect())
    }

    pub fn includes(&self, field: &str) -> bool {
        self.0.iter().any(|it| it == field)
    }

    pub fn require(&self, fields: &[&str]) -> Result<(), Status> {
        match fields.iter().find(|field| !self.includes(field)) {
            Some(field) => Err(Status::unimplemented(format!(
                "the daemon is older than this client, and would ignore {field}; upgrade it"
            ))),
            None => Ok(()),
        }
    }
}
