//! A recovery record: the directory with the files of one entry.

use std::{
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use bytes::Bytes;

use super::{
    creations::{CreationLog, Creations},
    fault::step,
};
use crate::{fs, workdir::Lock};

const STATE: &str = "state.tfstate";
const BACKEND_STATE: &str = "backend.tfstate";
const CREATIONS: &str = "creations";
const GRAPH: &str = "graph.dot";

#[derive(Clone, Debug)]
pub struct Record(pub(super) PathBuf);

impl Record {
    /// Returns the lock that says its apply is running.
    pub(super) fn create(&self, creation_bytes: u64, graph: &str) -> io::Result<Lock> {
        let lock = step(|| Lock::new_dir(&self.0))?;
        step(|| CreationLog::reserve(&self.0.join(CREATIONS), creation_bytes))?;
        step(|| fs::write_private(&self.0.join(GRAPH), graph.as_bytes()))?;
        Ok(lock)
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
        CreationLog::open(&self.0.join(CREATIONS))
    }

    pub fn creations(&self) -> io::Result<Creations> {
        step(|| Creations::read(&self.0.join(CREATIONS)))
    }

    pub fn graph(&self) -> io::Result<String> {
        fs_err::read_to_string(self.0.join(GRAPH))
    }

    /// The file with the newest checkpoint and, once the entry is settled, with its result.
    pub fn state_path(&self) -> PathBuf {
        self.0.join(STATE)
    }

    pub fn state(&self) -> io::Result<Option<Bytes>> {
        Ok(step(|| fs::read_optional(&self.state_path()))?.map(Bytes::from))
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

    /// The file for a copy of the state that the apply left in its backend. It describes the
    /// resources, and is nobody's to store.
    pub fn backend_state_path(&self) -> PathBuf {
        self.0.join(BACKEND_STATE)
    }
}
