//! What one session's commands may use.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::guard::Guard;

/// Each path stands for all that is below it too.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Reach {
    pub(super) guards: Vec<Guard>,
    pub read: Vec<PathBuf>,
    /// Its files can be read and run by whoever knows their names. Its folders cannot be opened, and
    /// so neither listed nor locked.
    pub run: Vec<PathBuf>,
    /// Sockets can be made and removed there, but not connected to.
    pub listen: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
}
