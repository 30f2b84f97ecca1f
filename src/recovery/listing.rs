//! The records as an operator lists, fetches and drops them.

use std::io;

use bytes::Bytes;

use super::{
    entry::{Delivery, Entry, key_of},
    ledgers::Ledgers,
    record::{Part, Record},
    rules::Event,
};
use crate::{fs, proto::admin};

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("there is no recovery record {0:?}")]
    NotFound(String),
    #[error("the apply of record {0} is still running")]
    Running(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// A record, and its entry or why that cannot be read.
struct Found {
    id: String,
    record: Record,
    entry: Result<Entry, String>,
    place: Place,
}

#[derive(Clone, Copy, PartialEq)]
enum Place {
    Ledger,
    /// It is of the earlier format, and has not been taken over.
    Old,
    /// A replica has left it for a database that this daemon does not have.
    Pending,
}

impl Ledgers {
    /// What is damaged, and the entries that are wanted, oldest first.
    pub fn list(&self, is_wanted: impl Fn(&Entry) -> bool) -> io::Result<Vec<admin::Record>> {
        let mut found = self.find_outside_ledgers(None)?;
        for key in self.store.keys()? {
            found.extend(self.find_under(&key)?);
        }
        found.retain(|found| found.entry.as_ref().map_or(true, &is_wanted));
        let listed = found.iter().map(|found| self.summary(found));
        let mut listed = listed.collect::<io::Result<Vec<_>>>()?;
        listed.sort_by_key(|record| record.started.map(|time| (time.seconds, time.nanos)));
        Ok(listed)
    }

    /// A record and its state: the latest checkpoint while its apply runs, and whatever lies there if
    /// its entry is damaged.
    pub fn fetch(&self, id: &str) -> Result<(admin::Record, Bytes), RecordError> {
        let found = self.find(id)?;
        let state = match &found.entry {
            Ok(entry) if !entry.is_running() && found.place == Place::Ledger => {
                self.result(entry)?
            }
            _ if found.place != Place::Ledger => found.record.read(Part::State)?,
            _ => self.part(id, Part::State)?,
        };
        Ok((self.summary(&found)?, state.unwrap_or_default()))
    }

    pub fn drop_record(&self, id: &str) -> Result<(), RecordError> {
        let found = self.find(id)?;
        if let Ok(entry) = &found.entry
            && found.place == Place::Ledger
            && entry.is_running()
            && self.is_elsewhere(entry)?
        {
            return Err(RecordError::Running(id.into()));
        }
        let _unused = found
            .record
            .lock()?
            .ok_or_else(|| RecordError::Running(id.into()))?;
        tracing::warn!(
            record = id,
            "dropping a recovery record at an operator's request"
        );
        match found.entry {
            _ if found.place == Place::Old => found.record.remove_v1()?,
            _ if found.place == Place::Pending => fs::remove_all(&found.record.0)?,
            Ok(_) => _ = self.decide(key_of(id).unwrap_or_default(), &Event::Dropped(id))?,
            Err(_) => self.store.drop_damaged(id)?,
        }
        Ok(())
    }

    /// Whose a record is. One whose entry is damaged is the operator's.
    pub fn tenant_of(&self, id: &str) -> Result<String, RecordError> {
        Ok(self.find(id)?.entry.map(|it| it.tenant).unwrap_or_default())
    }

    /// The session that began a record's apply.
    pub fn session_of(&self, id: &str) -> Option<String> {
        Some(self.find(id).ok()?.entry.ok()?.session_id)
    }

    fn summary(&self, found: &Found) -> io::Result<admin::Record> {
        Ok(found.summary(match found.place {
            Place::Ledger => self.store.state_bytes(&found.id)?,
            Place::Old | Place::Pending => found.record.state_bytes(),
        }))
    }

    fn find(&self, id: &str) -> Result<Found, RecordError> {
        let not_found = || RecordError::NotFound(id.into());
        let key = key_of(id).ok_or_else(not_found)?;
        let mut found = self.find_outside_ledgers(Some(key))?;
        found.extend(self.find_under(key)?);
        found
            .into_iter()
            .find(|found| found.id == id)
            .ok_or_else(not_found)
    }

    fn find_outside_ledgers(&self, key: Option<&str>) -> io::Result<Vec<Found>> {
        let found = self.local.migrate(key)?.into_iter().map(|old| Found {
            id: old.id,
            record: old.record,
            entry: old.entry.map_err(|error| error.to_string()),
            place: Place::Old,
        });
        let pending = self.left_by_replica(key)?.into_iter();
        let pending = pending.map(|(record, entry)| Found {
            id: entry.id.clone(),
            record,
            entry: Ok(entry),
            place: Place::Pending,
        });
        Ok(found.chain(pending).collect())
    }

    fn find_under(&self, key: &str) -> io::Result<Vec<Found>> {
        let found = |id: String, entry| Found {
            record: self.record(&id),
            id,
            entry,
            place: Place::Ledger,
        };
        match self.store.read(key) {
            Ok(entries) => Ok(entries
                .into_iter()
                .map(|it| found(it.id.clone(), Ok(it)))
                .collect()),
            Err(damage) if damage.kind() == io::ErrorKind::InvalidData => {
                let mut ids = self.store.record_ids(key)?;
                if ids.is_empty() {
                    // The ledger itself needs a name to be dropped by.
                    ids.push(format!("{key}-0"));
                }
                Ok(ids
                    .into_iter()
                    .map(|id| found(id, Err(damage.to_string())))
                    .collect())
            }
            Err(error) => Err(error),
        }
    }
}

impl Found {
    fn summary(&self, stored_bytes: u64) -> admin::Record {
        let known = admin::Record {
            id: self.id.clone(),
            state_bytes: stored_bytes,
            ..admin::Record::default()
        };
        let entry = match &self.entry {
            Ok(entry) => entry,
            Err(cause) => {
                return admin::Record {
                    status: "damaged".into(),
                    cause: cause.clone(),
                    ..known
                };
            }
        };
        let (status, cause) = match self.place {
            Place::Pending => (
                "unsent",
                "a fleet's database has yet to get it; start this daemon with that database's URL",
            ),
            Place::Ledger | Place::Old => standing(entry, stored_bytes),
        };
        let (workspace, outcome) = (entry.workspace.clone().unwrap_or_default(), entry.outcome());
        let mut doubts = entry.inherited.clone();
        if let Some(outcome) = outcome {
            doubts.add(&outcome.doubts);
        }
        let error = outcome.and_then(|outcome| outcome.error.clone());
        admin::Record {
            tenant: entry.tenant.clone(),
            workspace_id: workspace.id,
            workspace_name: entry.workspace_name.clone(),
            template_id: workspace.template_id,
            build_id: entry.build_id.clone(),
            status: status.into(),
            cause: cause.into(),
            started: Some(entry.started.into()),
            finished: outcome.map(|outcome| outcome.finished.into()),
            base_digest: entry.base.clone(),
            state_bytes: if entry.is_running() || entry.result().is_some() {
                stored_bytes
            } else {
                0
            },
            error: Vec::from_iter(error.into_iter().chain(doubts.warnings)).join(". "),
            possibly_existing: doubts.possibly_existing,
            passed_by: entry.passed_by,
            owner: entry.owner_name().into(),
            ..known
        }
    }
}

/// An entry's status, and why it is still here.
fn standing(entry: &Entry, stored_bytes: u64) -> (&'static str, &str) {
    match &entry.delivery {
        _ if entry.is_running() => ("running", "its apply has not ended"),
        _ if entry
            .result()
            .is_some_and(|result| result.bytes != stored_bytes) =>
        {
            ("damaged", "its state is not what its apply left")
        }
        _ if entry.was_refused_by_backend() => ("unsent", "the backend did not take the state"),
        Delivery::Unsent => (
            "unsent",
            "the client or the daemon was gone before the result could be sent",
        ),
        Delivery::Missed(cause) => ("unsent", cause),
        Delivery::Sent(_) => (
            "unconfirmed",
            "the result was sent, but the client did not confirm it",
        ),
        Delivery::Closed(_) => (
            "closed",
            "the client closed its call, which it may have done without reading",
        ),
        Delivery::Delivered => (
            "delivered",
            "a waiting session may have to continue from it",
        ),
    }
}
