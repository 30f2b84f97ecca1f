//! What the daemon tells a host about a command and each of its providers.

use std::{collections::BTreeSet, path::PathBuf};

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Hosting {
    /// Without any, there is no host.
    pub launches: Vec<Launch>,
    /// Set only if the engine's heap will be mostly that of its start.
    pub tunes_engine: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub address: String,
    /// The real provider.
    pub program: PathBuf,
    /// Names its schema in the cache.
    pub schema_key: String,
    /// Whether its schema may go into the cache: none of the template's code has run yet.
    pub keeps_schema: bool,
    /// `None` if they are not known, and the engine must get the whole schema.
    pub types: Option<Types>,
    /// How many of its processes to start before the engine asks for one.
    pub ahead: usize,
}

/// The types of resources, data sources and the like that a command may meet.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Types {
    /// Of any provider. A name that is no type does no harm.
    pub named: BTreeSet<String>,
    /// The kind and type of each block that is this provider's, such as `data` and `aws_ami`.
    pub declared: BTreeSet<(String, String)>,
}
