//! What the daemon tells a monitor about an engine's command.

use serde::{Deserialize, Serialize};

use crate::{
    cache::Cache,
    provider_host::Hosting,
    recovery::{Entry, RenewalTerms},
    workdir::DataDir,
};

/// What the daemon sends along with a command.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub data: DataDir,
    pub cache: Cache,
    pub hosting: Hosting,
    pub apply: Option<ApplyTask>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct ApplyTask {
    pub entry: Entry,
    /// The arguments with which the engine prints the state in its backend.
    pub pull: Option<Vec<String>>,
    /// Only in a fleet.
    pub renewal: Option<RenewalTerms>,
}
