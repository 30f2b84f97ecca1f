//! Puts events to the rules, and stores what they decide. Every call here blocks.

use std::{io, path::PathBuf, sync::Arc};

use bytes::Bytes;

use super::{
    entry::{Delivery, Entry, key_of},
    files::FileStore,
    fleet::{FleetStore, RenewalTerms},
    record::{Part, Record},
    rules::{self, Decision, Event},
    store::Store,
};
use crate::{database::Replica, process::sweep, terraform::state, workdir::DataDir};

/// The ledgers of all workspaces.
#[derive(Clone)]
pub struct Ledgers {
    pub(super) store: Arc<dyn Store>,
    /// The same store, if it is a fleet's.
    pub(super) fleet: Option<Arc<FleetStore>>,
    /// The data directory's own ledgers. In a fleet, those that have yet to move to the database.
    pub(super) local: FileStore,
    pub(super) data: DataDir,
    /// Kills the processes that a session has left, and names them.
    pub(super) kill_leftovers: fn(&str) -> io::Result<Vec<String>>,
}

impl Ledgers {
    pub fn new(data: DataDir) -> Self {
        let local = FileStore::new(data.clone());
        Self {
            store: Arc::new(local.clone()),
            fleet: None,
            local,
            data,
            kill_leftovers: |session_id| {
                let killed = sweep::kill(|| sweep::marked(&format!("{session_id}/")))?;
                Ok(killed.iter().map(ToString::to_string).collect())
            },
        }
    }

    pub fn in_fleet(data: DataDir, replica: Arc<Replica>) -> Self {
        let fleet = FleetStore::of(replica, &data);
        Self::new(data).with(fleet)
    }

    /// As an apply's monitor sees them.
    pub fn for_monitor(data: DataDir, terms: Option<&RenewalTerms>) -> Self {
        match terms.map(|terms| terms.store(&data)) {
            Some(fleet) => Self::new(data).with(fleet),
            None => Self::new(data),
        }
    }

    fn with(self, fleet: FleetStore) -> Self {
        let fleet = Arc::new(fleet);
        Self {
            store: fleet.clone(),
            fleet: Some(fleet),
            ..self
        }
    }

    pub(super) fn without_fleet(&self) -> Self {
        Self {
            store: Arc::new(self.local.clone()),
            fleet: None,
            ..self.clone()
        }
    }

    pub fn replica(&self) -> Option<&Arc<Replica>> {
        self.fleet.as_ref()?.replica.as_ref()
    }

    pub(super) fn decide(&self, key: &str, event: &Event) -> io::Result<Decision> {
        // Many events change nothing, and those need no lock.
        let entries = self.store.read(key)?;
        let mut decision = rules::decide(&entries, &self.store.waiting(key)?, event);
        if decision.entries != entries {
            self.store.update(key, &mut |entries, waiting| {
                decision = rules::decide(entries, waiting, event);
                decision.entries.clone()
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
        self.store.record(id)
    }

    pub fn part(&self, id: &str, part: Part) -> io::Result<Option<Bytes>> {
        self.store.part(id, part)
    }

    /// The file with the state that a client is to store, if the entry has one on this machine.
    pub fn state_path(&self, id: &str) -> io::Result<Option<PathBuf>> {
        let has_state = self
            .entry(id)?
            .is_some_and(|it| it.client_state().is_some());
        Ok(Some(self.record(id))
            .filter(|it| has_state && it.exists())
            .map(|it| it.state_path()))
    }

    /// An entry's result, checked against its digest.
    pub(super) fn result(&self, entry: &Entry) -> io::Result<Option<Bytes>> {
        let Some(expected) = entry.result() else {
            return Ok(None);
        };
        let is_right = |content: &Bytes| state::digest(content) == expected.digest;
        let mut found = self.record(&entry.id).read(Part::State)?.filter(is_right);
        if found.is_none() && self.fleet.is_some() {
            found = self.part(&entry.id, Part::State)?.filter(is_right);
        }
        match found {
            Some(content) => Ok(Some(content)),
            None => Err(io::Error::new(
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
