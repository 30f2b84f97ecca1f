//! What the daemon tells a monitor about an engine's command.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{cache::Cache, recovery::Record, workdir::DataDir};

/// What the daemon sends along with a command.
#[derive(Serialize, Deserialize)]
pub struct Task {
    pub data: DataDir,
    pub cache: Cache,
    pub providers: Vec<Launch>,
    /// For an apply.
    pub record: Option<Record>,
}

/// A provider for the monitor to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub address: String,
    pub program: PathBuf,
    /// Names its schema in the cache.
    pub schema_key: String,
}
