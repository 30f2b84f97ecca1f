//! What this machine has kept and a fleet's database has yet to get.

use std::{io, path::Path, time::Duration};

use super::{entry::Entry, ledgers::Ledgers, record::Record};
use crate::fs;

impl Ledgers {
    /// The applies begun here, of one key or of all, whose end the database has not been told.
    pub(super) fn pending(&self, only: Option<&str>) -> io::Result<Vec<Entry>> {
        let Some(fleet) = &self.fleet else {
            return Ok(self
                .left_by_replica(only)?
                .into_iter()
                .map(|it| it.1)
                .collect());
        };
        let ids = fleet.local_ids(only)?;
        let entries = ids.iter().map(|id| self.record(id).pending());
        entries.filter_map(Result::transpose).collect()
    }

    /// Those that a daemon without a database finds. It can neither settle them nor build over them.
    pub(super) fn left_by_replica(&self, only: Option<&str>) -> io::Result<Vec<(Record, Entry)>> {
        let mut left = Vec::new();
        if self.fleet.is_none() {
            for fleet in fs::children(&self.data.fleet_records())? {
                let is_wanted =
                    |dir: &Path| only.is_none_or(|key| fs::file_name(dir).starts_with(key));
                for record in fs::children(&fleet)?
                    .into_iter()
                    .filter(|dir| is_wanted(dir))
                    .map(Record)
                {
                    left.extend(record.pending()?.map(|entry| (record, entry)));
                }
            }
        }
        Ok(left)
    }

    /// The longest that one of those has not reached the database.
    pub(super) fn upload_lag(&self) -> io::Result<Duration> {
        let pending = self.pending(None)?;
        let lags = (pending.iter()).filter_map(|entry| self.record(&entry.id).since_upload());
        Ok(lags.max().unwrap_or_default())
    }

    /// Uploads what this machine has kept and nobody is still working on. Returns the applies that
    /// have to wait.
    pub(super) fn catch_up(&self, only: Option<&str>) -> io::Result<Vec<Entry>> {
        let mut waiting = self.bring_ledgers(only)?;
        for entry in self.pending(only)? {
            if self.fleet.is_none() || !self.settle_if_abandoned(&entry)? {
                waiting.push(entry);
            }
        }
        Ok(waiting)
    }

    /// Removes the records here whose entries have left the database's ledgers.
    pub(super) fn remove_local_copies(&self) -> io::Result<()> {
        let Some(fleet) = &self.fleet else {
            return Ok(());
        };
        let ids = fleet.local_ids(None)?;
        if !ids.is_empty() {
            let entered = fleet.entered(&ids)?;
            let mut unnamed = ids.iter().filter(|id| !entered.contains(id));
            unnamed.try_for_each(|id| self.record(id).remove_unless_needed())?;
        }
        Ok(())
    }

    /// Moves the ledgers from before this daemon joined, each once its applies are settled.
    fn bring_ledgers(&self, only: Option<&str>) -> io::Result<Vec<Entry>> {
        let Some(fleet) = &self.fleet else {
            return Ok(Vec::new());
        };
        let (alone, mut running) = (self.without_fleet(), Vec::new());
        for key in only.map_or_else(|| alone.store.keys(), |key| Ok(vec![key.into()]))? {
            let entries = match alone.store.read(&key) {
                // It stays, and fails its workspace's builds here until an operator has seen to it.
                Err(error) if error.kind() == io::ErrorKind::InvalidData && only.is_none() => {
                    continue;
                }
                read => read?,
            };
            for entry in entries.iter().filter(|entry| entry.is_running()) {
                alone.settle_if_abandoned(entry)?;
            }
            if entries.is_empty() {
                continue;
            }
            // Under the lock, so that nobody brings again what has been delivered since.
            self.local.replace(&key, |entries| {
                if entries.is_empty() || entries.iter().any(Entry::is_running) {
                    running.extend(entries.iter().filter(|it| it.is_running()).cloned());
                    return Ok(entries.to_vec());
                }
                fleet.bring(&key, entries, |entry| alone.record(&entry.id))?;
                let records = entries.len();
                tracing::info!(key, records, "moved a ledger to the database");
                Ok(Vec::new())
            })?;
        }
        Ok(running)
    }
}
