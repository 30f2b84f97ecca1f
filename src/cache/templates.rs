//! Prepared templates: what init made of a template, and the graph that goes with it.
//!
//! They are made before any state or variable of a workspace is in the directory, and are copied
//! out, so nothing of one build reaches the next.

use std::{
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    buckets::{Cache, GRAPHS, TEMPLATES, read_json},
    package,
    providers::Provider,
};
use crate::{
    fs,
    terraform::{layout, lock_file},
    workdir::Lock,
};

const MANIFEST: &str = "manifest.json";
const MODULES: &str = "modules";
const GRAPH: &str = "graph.json";

/// An entry whose modules are intact and whose providers are all in the store.
#[derive(Debug)]
pub struct Prepared {
    manifest: Manifest,
    providers: Vec<Provider>,
    entry: PathBuf,
    lock: Lock,
}

#[derive(Debug, Serialize, Deserialize)]
struct Manifest {
    resolved: SystemTime,
    /// Whether running init again could give no other result.
    pinned: bool,
    lock_file: Option<String>,
    modules_digest: Option<String>,
}

impl Cache {
    pub fn prepared(&self, key: &str) -> Option<Prepared> {
        let entry = self.0.join(TEMPLATES).join(key);
        let lock = Lock::shared(&entry).ok()??;
        let manifest: Manifest = read_json(&entry.join(MANIFEST))?;
        if package::digest(&entry.join(MODULES)).ok() != manifest.modules_digest {
            return None;
        }
        let locked = lock_file::parse(manifest.lock_file.as_deref().unwrap_or_default())?;
        let providers = locked
            .iter()
            .map(|it| self.provider(it))
            .collect::<Option<_>>()?;
        Some(Prepared {
            manifest,
            providers,
            entry,
            lock,
        })
    }

    /// Keeps what init has just made in `dir`, and returns the key for its graph.
    pub fn add_prepared(&self, key: &str, dir: &Path, pinned: bool) -> io::Result<String> {
        let staged = self.stage()?;
        let modules = staged.entry().join(MODULES);
        if dir.join(layout::MODULES).exists() {
            package::copy(&dir.join(layout::MODULES), &modules)?;
        }
        let lock_file = fs::read_optional(&dir.join(layout::LOCK_FILE))?;
        let manifest = Manifest {
            resolved: SystemTime::now(),
            pinned,
            lock_file: lock_file
                .map(String::from_utf8)
                .transpose()
                .map_err(io::Error::other)?,
            modules_digest: package::digest(&modules).ok(),
        };
        fs::write_private(
            &staged.entry().join(MANIFEST),
            &serde_json::to_vec(&manifest)?,
        )?;
        let entry = self.0.join(TEMPLATES).join(key);
        self.evict(&entry)?;
        staged.publish(key.into(), &entry)?;
        Ok(manifest.graph_key(key))
    }

    pub fn graph(&self, key: &str) -> Option<String> {
        let entry = self.0.join(GRAPHS).join(key);
        let lock = Lock::shared(&entry).ok()??;
        let _ = lock.touch();
        read_json(&entry.join(GRAPH))
    }

    /// The text is stored as a JSON string, which does not parse if a power cut leaves it short.
    pub fn add_graph(&self, key: &str, dot: &str) -> io::Result<()> {
        let (staged, entry) = (self.stage()?, self.0.join(GRAPHS).join(key));
        fs::write_private(&staged.entry().join(GRAPH), &serde_json::to_vec(dot)?)?;
        self.evict(&entry)?;
        staged.publish(key.into(), &entry)
    }
}

impl Prepared {
    /// Local modules leave nothing here but the list of them.
    pub fn has_downloaded_modules(&self) -> bool {
        let stored = fs::children(&self.entry.join(MODULES)).unwrap_or_default();
        stored.len() > 1
    }

    /// Whether versions that nothing pins are due to be resolved again.
    pub fn is_stale(&self, interval: Duration) -> bool {
        !self.manifest.pinned
            && !self
                .manifest
                .resolved
                .elapsed()
                .is_ok_and(|age| age < interval)
    }

    /// Leaves `dir` as init would. Returns the providers, which must be held for as long as `dir`
    /// is used, and the key for the graph.
    pub fn restore(self, key: &str, dir: &Path) -> io::Result<(Vec<Provider>, String)> {
        let _ = self.lock.touch();
        if let Some(text) = &self.manifest.lock_file {
            fs::write_private(&dir.join(layout::LOCK_FILE), text.as_bytes())?;
        }
        if self.manifest.modules_digest.is_some() {
            fs::remove_all(&dir.join(layout::MODULES))?;
            package::copy(&self.entry.join(MODULES), &dir.join(layout::MODULES))?;
        }
        for provider in &self.providers {
            let _ = provider.lock.touch();
            provider.link_into(&dir.join(layout::PROVIDERS))?;
        }
        Ok((self.providers, self.manifest.graph_key(key)))
    }
}

impl Manifest {
    /// Resolving again to the same result keeps the graph.
    fn graph_key(&self, key: &str) -> String {
        let resolved = format!("{key} {:?} {:?}", self.lock_file, self.modules_digest);
        hex::encode(&Sha256::digest(resolved)[..16])
    }
}
