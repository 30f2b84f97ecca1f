//! The list of modules that init installed.

use std::{
    collections::BTreeSet,
    io::{self, BufReader, Read},
    path::{Path, PathBuf},
};

use serde::Deserialize;
use tracing::warn;

use super::layout::{MODULE_MANIFEST, MODULES};
use crate::{fs, limits};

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

impl ManifestEntry {
    /// Whether it lies in the module that calls it, or near that.
    pub fn is_local(&self) -> bool {
        self.source.starts_with('.')
    }
}

/// Every module but the root, in init's order. An unreadable manifest lists none.
pub fn manifest(root: &Path) -> Vec<ManifestEntry> {
    #[derive(Deserialize)]
    struct Manifest {
        #[serde(rename = "Modules")]
        modules: Option<Vec<ManifestEntry>>,
    }
    let read = || -> io::Result<_> {
        let file = match fs_err::File::open(root.join(MODULE_MANIFEST)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        // It may have come with the template.
        let json = BufReader::new(file.take(limits::CONFIGURATION));
        Ok(serde_json::from_reader::<_, Manifest>(json)?.modules)
    };
    let modules = read().inspect_err(|error| warn!(%error, "cannot read the module manifest"));
    let mut modules = modules.unwrap_or_default().unwrap_or_default();
    modules.retain(|module| !module.source.is_empty());
    modules
}

/// The directory of each module that init has installed. One that failed leaves no manifest, and
/// then these are the packages that it had downloaded.
pub fn directories(root: &Path) -> BTreeSet<PathBuf> {
    if root.join(MODULE_MANIFEST).exists() {
        return manifest(root)
            .iter()
            .map(|module| root.join(&module.dir))
            .collect();
    }
    fs::children(&root.join(MODULES))
        .into_iter()
        .flatten()
        .collect()
}
