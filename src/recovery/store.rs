//! The recovery store: every record of a data directory.

use std::{io, path::PathBuf, time::SystemTime};

use uuid::Uuid;

use super::{Arrival, Intent, Mark, Record, Workspace};
use crate::{
    fs::{self, file_name},
    workdir::{DataDir, Lock},
};

#[derive(Clone, Debug)]
pub struct Records(DataDir);

impl Records {
    pub fn new(data: DataDir) -> Self {
        Self(data)
    }

    /// Writes the record of an apply that is about to start.
    pub fn begin(
        &self,
        intent: Intent,
        journal_bytes: u64,
        graph: &str,
    ) -> io::Result<(Record, Lock)> {
        let workspace = intent.workspace.clone().unwrap_or_default();
        let unique = hex::encode(&Uuid::new_v4().as_bytes()[10..]);
        let dir = self
            .0
            .recovery()
            .join(format!("{}-{unique}", workspace.key()));
        let created = Record::create(dir.clone(), intent, journal_bytes, graph)
            .and_then(|created| fs::sync_dir(&self.0.recovery()).map(|()| created));
        created.inspect_err(|_| drop(fs::remove_all(&dir)))
    }

    /// Oldest first. One that is damaged is left alone.
    pub fn all(&self) -> io::Result<Vec<Record>> {
        let mut records = Vec::new();
        for dir in fs::children(&self.0.recovery())? {
            match Record::open(dir) {
                Err(error) if error.kind() == io::ErrorKind::InvalidData => {
                    tracing::debug!(%error, "skipping a recovery record")
                }
                opened => records.extend(opened?),
            }
        }
        Ok(oldest_first(records))
    }

    /// Oldest first. One that cannot be read is an error, since it may hold the workspace's state.
    pub fn of(&self, workspace: &Workspace) -> io::Result<Vec<Record>> {
        let (key, mut records) = (workspace.key(), Vec::new());
        for dir in fs::children(&self.0.recovery())? {
            if file_name(&dir).starts_with(&key) {
                records.extend(Record::open(dir)?);
            }
        }
        records.retain(|record| record.intent.workspace.as_ref() == Some(workspace));
        Ok(oldest_first(records))
    }

    pub fn get(&self, id: &str) -> io::Result<Option<Record>> {
        let well_formed = !id.is_empty()
            && id
                .bytes()
                .all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
        if well_formed {
            Record::open(self.0.recovery().join(id))
        } else {
            Ok(None)
        }
    }

    pub fn state_path(&self, id: &str) -> Option<PathBuf> {
        Some(self.get(id).ok()??.state_path())
    }

    /// Forgets a result that its receiver has stored, and those that it contains. It stays, hidden,
    /// while a session that arrived too early to know of it may yet have to continue from it.
    pub fn confirm(&self, id: &str) -> io::Result<()> {
        let Some(record) = self.get(id)? else {
            return Ok(());
        };
        self.remove_superseded(&record)?;
        let delivered = record.marked(Mark::Delivered);
        let awaited = match &record.intent {
            Intent {
                workspace: Some(workspace),
                state_file: Some(_),
                ..
            } => Arrival::any_before(
                &self.0,
                delivered.unwrap_or_else(SystemTime::now),
                workspace,
            )?,
            _ => false,
        };
        match (awaited, delivered) {
            (false, _) => record.remove(),
            (true, None) => record.mark(Mark::Delivered, ""),
            (true, Some(_)) => Ok(()),
        }
    }

    /// Notes that a result was not taken, so that it never expires.
    pub fn keep(&self, id: &str, cause: &str) -> io::Result<()> {
        self.get(id)?
            .map_or(Ok(()), |record| record.mark(Mark::Refused, cause))
    }

    /// Removes the records whose results went into this one's state, once it has a state.
    pub fn remove_superseded(&self, record: &Record) -> io::Result<()> {
        let earlier = &record.intent.supersedes;
        if earlier.is_empty()
            || record
                .settlement()?
                .is_none_or(|settlement| settlement.state.is_none())
        {
            return Ok(());
        }
        earlier
            .iter()
            .try_for_each(|id| self.get(id)?.map_or(Ok(()), |earlier| earlier.remove()))
    }

    /// Removes what a crash left of records that were being created or removed.
    pub fn tidy(&self) -> io::Result<()> {
        for dir in fs::children(&self.0.recovery())? {
            let is_rubble = || matches!(Record::open(dir.clone()), Ok(None));
            if is_rubble()
                && let Some(_unused) = Lock::exclusive(&dir)?
                && is_rubble()
            {
                fs::remove_all(&dir)?;
            }
        }
        Ok(())
    }
}

fn oldest_first(mut records: Vec<Record>) -> Vec<Record> {
    records.sort_by_key(|record| record.intent.started);
    records
}
