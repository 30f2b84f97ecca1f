//! Settles the applies whose daemon and monitor are both gone, and waits for those whose are not.

use std::{io, sync::Arc, time::Duration};

use super::{
    entry::{Entry, key_of},
    fleet::FleetStore,
    ledgers::Ledgers,
    settle::Ending,
};
use crate::workdir::SessionDir;

impl Ledgers {
    /// Settles a running entry if nothing of its session lives. Returns whether it is settled now.
    pub(super) fn settle_if_abandoned(&self, entry: &Entry) -> io::Result<bool> {
        if self.is_elsewhere(entry)? {
            return self.settle_if_lost(entry);
        }
        let dir = SessionDir::take_abandoned(&self.data, &entry.session_id)?;
        if dir.is_none() && SessionDir::exists(&self.data, &entry.session_id)? {
            return Ok(false);
        }
        // Someone may have removed the directory under a living monitor.
        if self.record(&entry.id).is_in_use()? {
            return Ok(false);
        }
        self.reap(&entry.session_id)?;
        self.settle_unobserved(entry, "the daemon and the apply's monitor both died")
    }

    /// Returns whether it is settled now. Its monitor, or another daemon, may be busy with it.
    pub(super) fn settle_unobserved(&self, entry: &Entry, cause: &str) -> io::Result<bool> {
        let Some(_unused) = self.record(&entry.id).lock()? else {
            return Ok(false);
        };
        // The ledger's has what the rules have added.
        let running = self.entry(&entry.id)?.filter(Entry::is_running);
        let is_late =
            |fleet: &Arc<FleetStore>| fleet.settled_as_lost(&entry.id).map(|it| it.is_some());
        if running.is_some() || self.fleet.as_ref().map_or(Ok(false), is_late)? {
            let ending = Ending::unobserved(cause.into());
            self.settle(
                &entry.id,
                &self.examine(running.as_ref().unwrap_or(entry), &ending)?,
            )?;
            tracing::warn!(
                record = entry.id,
                "recovered what an interrupted apply left"
            );
        } else if self.fleet.is_some() {
            self.record(&entry.id).end_pending()?;
        }
        Ok(true)
    }

    /// Kills what an abandoned session has left running.
    pub(super) fn reap(&self, session_id: &str) -> io::Result<usize> {
        let killed = (self.kill_leftovers)(session_id)?;
        if !killed.is_empty() {
            let processes = killed.join(", ");
            tracing::warn!(
                session = session_id,
                processes,
                "reaped processes that an earlier run left"
            );
        }
        Ok(killed.len())
    }

    /// The entries of all readable ledgers, and of the records that wait to be taken over.
    pub fn readable_entries(&self) -> io::Result<Vec<Entry>> {
        // Entries move from this machine to a fleet's database, so they are read in that order.
        let mut entries = match self.fleet {
            Some(_) => self.without_fleet().readable_entries()?,
            None => {
                let old = self.local.migrate(None)?.into_iter();
                old.filter_map(|old| old.entry.ok()).collect()
            }
        };
        for key in self.store.keys()? {
            match self.store.read(&key) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {}
                read => entries.extend(read?),
            }
        }
        Ok(entries)
    }

    /// How often to ask [`Self::has_ended`].
    pub fn poll_interval(&self) -> Duration {
        Duration::from_millis(if self.fleet.is_some() { 250 } else { 50 })
    }

    /// Whether an apply of an earlier daemon is over, and its monitor has written all that it will.
    pub fn has_ended(&self, id: &str) -> io::Result<bool> {
        if let Some(old) = self
            .local
            .migrate(key_of(id))?
            .into_iter()
            .find(|old| old.id == id)
        {
            return old.entry.map(|_| false);
        }
        if self.fleet.is_some() && self.catch_up(key_of(id))?.iter().any(|it| it.id == id) {
            return Ok(false);
        }
        match self.entry(id)? {
            Some(entry) if entry.is_running() => self.settle_if_abandoned(&entry),
            _ => Ok(!self.record(id).is_in_use()?),
        }
    }
}
