//! Tells every daemon which sessions have arrived and not yet had their turn at a workspace.
//!
//! A delivered result is deleted at once, unless one of them may have to continue from it.

use std::{
    io,
    time::{SystemTime, UNIX_EPOCH},
};

use super::Workspace;
use crate::{
    fs::{self, file_name},
    workdir::{DataDir, Lock, NamedLock},
};

/// A locked file that is named after the time of arrival, and holds the workspace once it is known.
#[derive(Debug)]
pub struct Arrival(NamedLock);

impl Arrival {
    pub fn register(data: &DataDir, session_id: &str, at: SystemTime) -> io::Result<Self> {
        let path = data.arrivals().join(format!("{}-{session_id}", stamp(at)));
        loop {
            if let Some(lock) = NamedLock::try_acquire(&path)? {
                return Ok(Self(lock));
            }
            std::thread::yield_now();
        }
    }

    pub fn waits_for(&self, workspace: &Workspace) {
        // Without the note the session counts as waiting for every workspace, which is safe.
        let _ = self.0.sign(&workspace.key());
    }

    /// Whether a session that arrived before `time` may still come to this workspace.
    pub fn any_before(data: &DataDir, time: SystemTime, workspace: &Workspace) -> io::Result<bool> {
        Ok(fs::children(&data.arrivals())?.iter().any(|path| {
            file_name(path) < stamp(time)
                && NamedLock::note(path).is_none_or(|key| key == workspace.key())
                && !matches!(Lock::shared(path), Ok(Some(_)))
        }))
    }

    /// Forgets the sessions of daemons that died.
    pub fn tidy(data: &DataDir) -> io::Result<()> {
        NamedLock::tidy(&data.arrivals())
    }
}

/// Text that sorts as the times do.
fn stamp(time: SystemTime) -> String {
    format!(
        "{:020}",
        time.duration_since(UNIX_EPOCH)
            .unwrap_or_default()
            .as_nanos()
    )
}
