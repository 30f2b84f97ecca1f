//! Puts events to the rules, and stores what they decide. Every call here blocks.

use std::{io, path::PathBuf, sync::Arc};

use bytes::Bytes;

use super::{
    entry::{Delivery, Entry, key_of},
    files::{FileStore, Record},
    rules::{self, Decision, Event},
    store::Store,
};
use crate::{process::sweep, terraform::state, workdir::DataDir};

/// The ledgers of all workspaces.
#[derive(Clone)]
pub struct Ledgers {
    pub(super) store: Arc<dyn Store>,
    /// An apply writes its record on this machine, whichever store keeps the ledgers.
    pub(super) local: FileStore,
    pub(super) data: DataDir,
    /// Kills the processes that a session has left, and names them.
    pub(super) kill_leftovers: fn(&str) -> Vec<String>,
}

impl Ledgers {
    pub fn new(data: DataDir) -> Self {
        let local = FileStore::new(data.clone());
        Self {
            store: Arc::new(local.clone()),
            local,
            data,
            kill_leftovers: |session_id| {
                let killed = sweep::kill(|| sweep::marked(&format!("{session_id}/")));
                killed.iter().map(ToString::to_string).collect()
            },
        }
    }

    pub(super) fn decide(&self, key: &str, event: &Event) -> io::Result<Decision> {
        let decide = |entries: &[Entry]| {
            Ok::<_, io::Error>(rules::decide(entries, &self.store.waiting(key)?, event))
        };
        // Many events change nothing, and those need no lock.
        let entries = self.store.read(key)?;
        let mut decision = decide(&entries)?;
        if decision.entries != entries {
            self.store.update(key, &mut |entries| {
                decision = decide(entries)?;
                Ok(decision.entries.clone())
            })?;
        }
        Ok(decision)
    }

    pub fn entry(&self, id: &str) -> io::Result<Option<Entry>> {
        let entries = key_of(id).map_or(Ok(Vec::new()), |key| self.store.read(key))?;
        Ok(entries.into_iter().find(|entry| entry.id == id))
    }

    /// Notes how far an entry's outcome has got. A failure leaves it kept for longer, which is safe.
    pub fn report(&self, id: &str, delivery: Delivery) {
        let event = Event::Reported(id, delivery);
        if let Some(Err(error)) = key_of(id).map(|key| self.decide(key, &event)) {
            tracing::warn!(record = id, %error, "cannot note a result's delivery, so its record stays");
        }
    }

    pub fn record(&self, id: &str) -> Record {
        self.local.record(id)
    }

    /// The file with the state that a client is to store, if the entry has one.
    pub fn state_path(&self, id: &str) -> io::Result<Option<PathBuf>> {
        let entry = self
            .entry(id)?
            .filter(|entry| entry.client_state().is_some());
        Ok(entry.map(|entry| self.record(&entry.id).state_path()))
    }

    /// An entry's result, checked against its digest.
    pub(super) fn result(&self, entry: &Entry) -> io::Result<Option<Bytes>> {
        let Some(expected) = entry.result() else {
            return Ok(None);
        };
        match self.store.state(&entry.id)? {
            Some(content) if state::digest(&content) == expected.digest => Ok(Some(content)),
            _ => Err(io::Error::new(
                io::ErrorKind::InvalidData,
                format!(
                    "the state of the recovery record {} is damaged: `{}` is not what its apply left",
                    entry.id,
                    self.record(&entry.id).state_path().display()
                ),
            )),
        }
    }
}
