//! Adds entries to the buckets, lists them and evicts them.

use std::{
    io,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::package;
use crate::{
    fs,
    workdir::{DataDir, Lock},
};

pub const PROVIDERS: &str = "providers-v1";
pub const SCHEMAS: &str = "schemas-v1";
pub const TEMPLATES: &str = "templates-v1";
pub const GRAPHS: &str = "graphs-v1";

/// Each with the kind of its entries.
const BUCKETS: [(&str, &str); 4] = [
    (PROVIDERS, "provider"),
    (SCHEMAS, "schema"),
    (TEMPLATES, "template"),
    (GRAPHS, "graph"),
];
const LABEL: &str = "label.json";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Cache(pub(super) PathBuf);

/// One entry, as an operator sees it.
#[derive(Clone, Debug)]
pub struct Entry {
    /// `provider`, `schema`, `template` or `graph`.
    pub kind: &'static str,
    pub name: String,
    pub bytes: u64,
    pub last_used: SystemTime,
    path: PathBuf,
}

#[derive(Default, Serialize, Deserialize)]
struct Label {
    name: String,
    bytes: u64,
}

/// A directory that is being filled. Unless it is published, it is removed.
pub(super) struct Staged {
    path: PathBuf,
    _lock: Lock,
}

impl Cache {
    pub fn open(data: &DataDir) -> io::Result<Self> {
        let cache = Self(data.cache());
        BUCKETS
            .iter()
            .try_for_each(|(bucket, _)| fs::create_private_dir(&cache.0.join(bucket)))?;
        Ok(cache)
    }

    /// Changes whenever an entry is added or removed.
    pub fn generation(&self) -> [Option<SystemTime>; BUCKETS.len()] {
        BUCKETS.map(|(bucket, _)| self.0.join(bucket).metadata().ok()?.modified().ok())
    }

    /// Least recently used first.
    pub fn entries(&self) -> io::Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (bucket, kind) in BUCKETS {
            for path in fs::children(&self.0.join(bucket))? {
                let Label { name, bytes } = read_json(&path.join(LABEL)).unwrap_or_default();
                // This comes second, so that an entry that is evicted meanwhile is left out.
                let Ok(last_used) = path.metadata().and_then(|entry| entry.modified()) else {
                    continue;
                };
                entries.push(Entry {
                    kind,
                    name,
                    bytes,
                    last_used,
                    path,
                });
            }
        }
        entries.sort_by_key(|entry| entry.last_used);
        Ok(entries)
    }

    /// Evicts what was last used before `cutoff`, then the least recently used until the rest fits
    /// in `max_bytes`. What a build is using stays. Returns what went and the size of what is left.
    pub fn prune(&self, max_bytes: u64, cutoff: SystemTime) -> io::Result<(Vec<Entry>, u64)> {
        Lock::remove_unheld(&self.staging())?;
        let entries = self.entries()?;
        let mut total: u64 = entries.iter().map(|entry| entry.bytes).sum();
        let mut evicted = Vec::new();
        for entry in entries {
            if (total > max_bytes || entry.last_used < cutoff) && self.evict(&entry.path)? {
                total -= entry.bytes;
                evicted.push(entry);
            }
        }
        Ok((evicted, total))
    }

    /// Removes an entry unless it is in use.
    pub(super) fn evict(&self, entry: &Path) -> io::Result<bool> {
        let Some(_unused) = Lock::exclusive(entry)? else {
            return Ok(false);
        };
        self.discard(entry)?;
        Ok(true)
    }

    /// The entry leaves its bucket in one step, so a crash cannot leave a part of it there.
    pub(super) fn discard(&self, entry: &Path) -> io::Result<()> {
        let doomed = self.staging().join(Uuid::new_v4().to_string());
        fs::create_private_dir(&self.staging())?;
        fs_err::rename(entry, &doomed)?;
        fs::remove_all(&doomed)
    }

    pub(super) fn stage(&self) -> io::Result<Staged> {
        let path = self.staging().join(Uuid::new_v4().to_string());
        let lock = Lock::new_dir(&path)?;
        fs::create_private_dir(&path.join("entry"))?;
        Ok(Staged { path, _lock: lock })
    }

    fn staging(&self) -> PathBuf {
        self.0.join("staging")
    }
}

impl Staged {
    pub(super) fn entry(&self) -> PathBuf {
        self.path.join("entry")
    }

    /// Moves the entry into place. If somebody else was quicker, theirs stands.
    pub(super) fn publish(self, name: String, destination: &Path) -> io::Result<()> {
        let label = Label {
            name,
            bytes: package::size(&self.entry())?,
        };
        fs::write_private(&self.entry().join(LABEL), &serde_json::to_vec(&label)?)?;
        match fs_err::rename(self.entry(), destination) {
            Err(_) if destination.exists() => Ok(()),
            other => other,
        }
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        // What cannot be removed now goes with the next pruning.
        let _ = fs::remove_all(&self.path);
    }
}

pub(super) fn read_json<T: serde::de::DeserializeOwned>(path: &Path) -> Option<T> {
    serde_json::from_slice(&fs_err::read(path).ok()?).ok()
}
