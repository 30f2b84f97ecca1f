//! A recovery record: the directory with the files of one entry.

use std::{
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::Duration,
};

use bytes::Bytes;
use serde::de::DeserializeOwned;

use super::{
    creations::{CreationLog, Creations},
    entry::Entry,
    fault::step,
};
use crate::{fs, workdir::Lock};

/// In a fleet: the entry as it began, until the database has been told how it ended.
const PENDING: &str = "pending.json";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// The newest checkpoint and, once the entry is settled, its result.
    State,
    Creations,
    Graph,
    /// A copy of the state that the apply left in its backend. It describes the resources, and is
    /// nobody's to store.
    BackendState,
}

#[derive(Clone, Debug)]
pub struct Record(pub(super) PathBuf);

impl Record {
    /// Returns the lock that says its apply is running.
    pub(super) fn create(&self) -> io::Result<Lock> {
        step(|| Lock::new_dir(&self.0))
    }

    /// Gives a new record its files. `state` is the one that its apply takes over.
    pub(super) fn fill(
        &self,
        creation_bytes: u64,
        graph: &str,
        state: Option<&[u8]>,
    ) -> io::Result<()> {
        step(|| CreationLog::reserve(&self.path(Part::Creations), creation_bytes))?;
        step(|| fs::write_private(&self.path(Part::Graph), graph.as_bytes()))?;
        state.map_or(Ok(()), |state| self.write_state(state))
    }

    /// Only its absence is an answer, so it exists if that cannot be found out.
    pub fn exists(&self) -> bool {
        self.0.try_exists().unwrap_or(true)
    }

    /// Whether its apply runs, or somebody is settling it.
    pub fn is_in_use(&self) -> io::Result<bool> {
        step(|| Lock::is_held(&self.0))
    }

    /// `None` if it is in use. A directory that has been lost is made again.
    pub fn lock(&self) -> io::Result<Option<Lock>> {
        step(|| fs::create_private_dir(&self.0))?;
        step(|| Lock::exclusive(&self.0))
    }

    pub fn creation_log(&self) -> CreationLog {
        CreationLog::open(&self.path(Part::Creations))
    }

    pub fn creations(&self) -> io::Result<Creations> {
        Ok(Creations::parse(
            &self.read(Part::Creations)?.unwrap_or_default(),
        ))
    }

    pub fn path(&self, part: Part) -> PathBuf {
        self.0.join(match part {
            Part::State => "state.tfstate",
            Part::Creations => "creations",
            Part::Graph => "graph.dot",
            Part::BackendState => "backend.tfstate",
        })
    }

    pub fn state_path(&self) -> PathBuf {
        self.path(Part::State)
    }

    pub fn read(&self, part: Part) -> io::Result<Option<Bytes>> {
        Ok(step(|| fs::read_optional(&self.path(part)))?.map(Bytes::from))
    }

    pub(super) fn state_bytes(&self) -> u64 {
        self.state_path().metadata().map_or(0, |file| file.len())
    }

    pub fn write_state(&self, state: &[u8]) -> io::Result<()> {
        step(|| fs::write_durably(&self.state_path(), state))
    }

    /// Takes a file that nobody writes any more as the state. Unlike a copy, it needs no free space.
    pub fn link_state(&self, file: &Path) -> io::Result<()> {
        let staged = self.0.join("state.new");
        step(|| fs::remove_all(&staged))?;
        step(|| fs_err::hard_link(fs_err::canonicalize(file)?, &staged))?;
        step(|| fs_err::set_permissions(&staged, PermissionsExt::from_mode(0o600)))?;
        step(|| fs_err::File::open(&staged)?.sync_data())?;
        step(|| fs_err::rename(&staged, self.state_path()))?;
        // Renaming does nothing where both names are already the same file.
        step(|| fs::remove_all(&staged))?;
        step(|| fs::sync_dir(&self.0))
    }

    pub(super) fn note_pending(&self, entry: &Entry) -> io::Result<()> {
        step(|| fs::write_durably(&self.0.join(PENDING), &serde_json::to_vec(entry)?))
    }

    pub(super) fn is_pending(&self) -> io::Result<bool> {
        step(|| self.0.join(PENDING).try_exists())
    }

    pub(super) fn pending(&self) -> io::Result<Option<Entry>> {
        read_json(&self.0.join(PENDING))
    }

    pub(super) fn note_upload(&self) -> io::Result<()> {
        fs::touch(&self.0.join(PENDING))
    }

    pub(super) fn since_upload(&self) -> Option<Duration> {
        self.0
            .join(PENDING)
            .metadata()
            .ok()?
            .modified()
            .ok()?
            .elapsed()
            .ok()
    }

    pub(super) fn end_pending(&self) -> io::Result<()> {
        step(|| fs::remove_all(&self.0.join(PENDING)))
    }

    /// For a record that the database does not have: it stays while it is in use or pending.
    pub(super) fn remove_unless_needed(&self) -> io::Result<()> {
        match step(|| Lock::exclusive(&self.0))? {
            Some(_unused) if !self.is_pending()? => step(|| fs::remove_all(&self.0)),
            _ => Ok(()),
        }
    }
}

pub(super) fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let parse =
        |bytes: Vec<u8>| serde_json::from_slice(&bytes).map_err(|error| damaged(path, error));
    step(|| fs::read_optional(path))?.map(parse).transpose()
}

pub(super) fn damaged(path: &Path, cause: impl std::fmt::Display) -> io::Error {
    io::Error::new(
        io::ErrorKind::InvalidData,
        format!("`{}` is damaged: {cause}", path.display()),
    )
}
