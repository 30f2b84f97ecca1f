//! The list of modules that init installed.

use std::{io, path::Path};

use serde::Deserialize;
use tracing::warn;

use super::layout::MODULE_MANIFEST;
use crate::fs;

/// One module call, as init recorded it.
#[derive(Clone, Debug, Default, Deserialize, Eq, PartialEq)]
#[serde(default, rename_all = "PascalCase")]
pub struct ManifestEntry {
    /// The names of the calls that lead to it, joined with dots.
    pub key: String,
    pub source: String,
    pub version: String,
    /// Relative to the root module.
    pub dir: String,
}

/// Every module but the root, in init's order. An unreadable manifest lists none.
pub fn manifest(root: &Path) -> Vec<ManifestEntry> {
    #[derive(Deserialize)]
    struct Manifest {
        #[serde(rename = "Modules")]
        modules: Option<Vec<ManifestEntry>>,
    }
    let read = || -> io::Result<_> {
        let Some(json) = fs::read_optional(&root.join(MODULE_MANIFEST))? else {
            return Ok(None);
        };
        Ok(serde_json::from_slice::<Manifest>(&json)?.modules)
    };
    let modules = read().inspect_err(|error| warn!(%error, "cannot read the module manifest"));
    let mut modules = modules.unwrap_or_default().unwrap_or_default();
    modules.retain(|module| !module.source.is_empty());
    modules
}
