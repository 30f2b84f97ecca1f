//! Ledgers as files.
//!
//! A ledger is one file, replaced whole, so a crash leaves it as it was or as it should be. A record
//! is made before the ledger names it and removed after it has ceased to, so what a crash can leave
//! is a record that no ledger names, which the next change removes.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
    thread,
    time::{Duration, Instant, UNIX_EPOCH},
};

use bytes::Bytes;
use serde::{Deserialize, Serialize};

use super::arrival::Arrival;
use crate::{
    fs, limits,
    recovery::{
        entry::{Entry, key_of},
        fault::step,
        record::{Part, Record, damaged, read_json},
        store::{Change, Store, Waiting},
    },
    workdir::{DataDir, Lock},
};

const LEDGER: &str = "ledger.json";

/// Stands in for a ledger that has no entry. Renaming the ledger to it needs no room on the disk,
/// and a state that lies beside neither file has lost its ledger.
const NO_LEDGER: &str = "empty";

#[derive(Clone, Debug)]
pub struct FileStore {
    pub(super) data: DataDir,
}

#[derive(Serialize, Deserialize)]
struct LedgerFile<Entries> {
    entries: Entries,
}

impl FileStore {
    pub fn new(data: DataDir) -> Self {
        Self { data }
    }

    /// Removes what a crash has left beside a ledger with these entries.
    pub fn tidy(&self, key: &str, entries: &[Entry]) -> io::Result<()> {
        if entries.is_empty() || step(|| fs::children(&self.dir(key)))?.len() > entries.len() + 1 {
            self.replace(key, |entries| Ok(entries.to_vec()))?;
        }
        Ok(())
    }

    /// Changes a ledger under its lock. After an error it is unchanged.
    pub fn replace(
        &self,
        key: &str,
        change: impl FnOnce(&[Entry]) -> io::Result<Vec<Entry>>,
    ) -> io::Result<()> {
        let dir = self.dir(key);
        let _exclusive = lock(&dir)?;
        let before = self.read(key)?;
        let after = change(&before)?;
        if after != before {
            self.save(&dir, before.is_empty(), &after)?;
        }
        // The change has happened, whatever becomes of the rest.
        if let Err(error) = self
            .note_change()
            .and(remove_unnamed(&dir, &before, &after))
        {
            tracing::warn!(%error, "cannot remove a recovery record; trying again later");
        }
        Ok(())
    }

    pub(super) fn dir(&self, key: &str) -> PathBuf {
        self.data.recovery().join(key)
    }

    fn check_nothing_lost(&self, dir: &Path) -> io::Result<()> {
        for path in step(|| fs::children(dir))? {
            if path.is_dir()
                && Record(path).state_path().try_exists()?
                && !dir.join(NO_LEDGER).try_exists()?
                // A reader has no lock, so the ledger may have been written since it looked.
                && !dir.join(LEDGER).try_exists()?
            {
                return Err(damaged(&dir.join(LEDGER), "it is missing"));
            }
        }
        Ok(())
    }

    fn save(&self, dir: &Path, is_new: bool, entries: &[Entry]) -> io::Result<()> {
        if entries.is_empty() {
            return step(|| fs_err::rename(dir.join(LEDGER), dir.join(NO_LEDGER)));
        }
        let json = serde_json::to_vec(&LedgerFile { entries })?;
        step(|| fs::write_durably(&dir.join(LEDGER), &json))?;
        if is_new {
            step(|| fs::sync_dir(&self.data.recovery()))?;
        }
        Ok(())
    }

    fn note_change(&self) -> io::Result<()> {
        step(|| fs::touch(&self.data.recovery()))
    }
}

impl Store for FileStore {
    fn keys(&self) -> io::Result<Vec<String>> {
        let paths = step(|| fs::children(&self.data.recovery()))?;
        let keys = paths.iter().map(|path| fs::file_name(path));
        Ok(keys
            .filter(|key| key.bytes().all(|byte| byte.is_ascii_hexdigit()))
            .collect())
    }

    fn revision(&self) -> io::Result<Option<u128>> {
        let changed = fs_err::metadata(self.data.recovery())?.modified()?;
        Ok(changed
            .duration_since(UNIX_EPOCH)
            .ok()
            .map(|time| time.as_nanos()))
    }

    fn read(&self, key: &str) -> io::Result<Vec<Entry>> {
        let (dir, file) = (self.dir(key), self.dir(key).join(LEDGER));
        let Some(LedgerFile::<Vec<Entry>> { entries }) = read_json(&file)? else {
            return self.check_nothing_lost(&dir).map(|()| Vec::new());
        };
        if entries.is_empty() || entries.iter().any(|entry| key_of(&entry.id) != Some(key)) {
            return Err(damaged(&file, "it does not name this directory's records"));
        }
        Ok(entries)
    }

    fn update(&self, key: &str, change: &mut Change) -> io::Result<()> {
        self.replace(key, |entries| Ok(change(entries, &self.waiting(key)?)))
    }

    fn record(&self, id: &str) -> Record {
        Record(self.dir(key_of(id).unwrap_or_default()).join(id))
    }

    fn create_record(&self, entry: &Entry) -> io::Result<Lock> {
        let dir = self.dir(key_of(&entry.id).unwrap_or_default());
        let _exclusive = lock(&dir)?;
        if !step(|| dir.join(LEDGER).try_exists())? {
            self.check_nothing_lost(&dir)?;
            step(|| fs::private_file().open(dir.join(NO_LEDGER)))?;
        }
        self.record(&entry.id).create()
    }

    fn part(&self, id: &str, part: Part) -> io::Result<Option<Bytes>> {
        self.record(id).read(part)
    }

    fn state_bytes(&self, id: &str) -> io::Result<u64> {
        Ok(self.record(id).state_bytes())
    }

    fn record_ids(&self, key: &str) -> io::Result<Vec<String>> {
        let names = step(|| fs::children(&self.dir(key)))?;
        Ok(names
            .iter()
            .map(|path| fs::file_name(path))
            .filter(|name| key_of(name).is_some())
            .collect())
    }

    fn drop_damaged(&self, id: &str) -> io::Result<()> {
        let key = key_of(id).unwrap_or_default();
        let _exclusive = lock(&self.dir(key))?;
        step(|| fs::remove_all(&self.record(id).0))?;
        if self.record_ids(key)?.is_empty() {
            step(|| fs::remove_all(&self.dir(key)))?;
        }
        self.note_change()
    }

    fn register(&self, session_id: &str) -> io::Result<Box<dyn Waiting>> {
        Ok(Box::new(Arrival::register(&self.data, session_id)?))
    }

    fn waiting(&self, key: &str) -> io::Result<BTreeSet<String>> {
        Arrival::all_for(&self.data, key)
    }
}

/// Makes a ledger's directory if it is missing, and waits for its lock. Only a move to a database
/// holds that for more than a moment.
pub(super) fn lock(dir: &Path) -> io::Result<Lock> {
    let deadline = Instant::now() + limits::LEDGER_LOCK;
    loop {
        step(|| fs::create_private_dir(dir))?;
        if let Some(lock) = step(|| Lock::exclusive(dir))? {
            return Ok(lock);
        }
        if Instant::now() > deadline {
            let problem = format!(
                "the ledger `{}` stays locked by another process",
                dir.display()
            );
            return Err(io::Error::new(io::ErrorKind::TimedOut, problem));
        }
        thread::sleep(Duration::from_millis(1));
    }
}

fn remove_unnamed(dir: &Path, before: &[Entry], after: &[Entry]) -> io::Result<()> {
    let names = |entries: &[Entry], name: &str| entries.iter().any(|entry| entry.id == name);
    let mut is_empty = after.is_empty();
    for path in step(|| fs::children(dir))? {
        let name = fs::file_name(&path);
        if name == LEDGER || name == NO_LEDGER || names(after, &name) {
            continue;
        }
        if !names(before, &name) && step(|| Lock::is_held(&path))? {
            // It is about to be entered.
            is_empty = false;
        } else {
            step(|| fs::remove_all(&path))?;
        }
    }
    if is_empty || !after.is_empty() {
        step(|| fs::remove_all(&dir.join(NO_LEDGER)))?;
    }
    if is_empty {
        step(|| fs_err::remove_dir(dir))?;
    }
    Ok(())
}
