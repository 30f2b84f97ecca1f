//! Tells every daemon which sessions have arrived and not yet begun an apply.

use std::{collections::BTreeSet, io};

use super::fault::step;
use crate::{
    fs,
    workdir::{DataDir, Lock, NamedLock},
};

/// Others lock a file for a moment to see whether it is held.
const ATTEMPTS: usize = 10_000;

/// A locked file that is named after the session, and holds its ledger's key once that is known.
#[derive(Debug)]
pub struct Waiting(NamedLock);

impl Waiting {
    pub fn register(data: &DataDir, session_id: &str) -> io::Result<Self> {
        let path = data.arrivals().join(session_id);
        for _ in 0..ATTEMPTS {
            if let Some(lock) = step(|| NamedLock::try_acquire(&path))? {
                return Ok(Self(lock));
            }
            std::thread::sleep(std::time::Duration::from_micros(100));
        }
        Err(io::Error::other(format!(
            "`{}` stays locked",
            path.display()
        )))
    }

    pub fn only_for(&self, key: &str) {
        // Without the note the session counts as waiting for every workspace, which is safe.
        let _ = self.0.sign(key);
    }

    pub(super) fn all_for(data: &DataDir, key: &str) -> io::Result<BTreeSet<String>> {
        let mut sessions = BTreeSet::new();
        for path in step(|| fs::children(&data.arrivals()))? {
            if NamedLock::note(&path).is_none_or(|note| note == key)
                && step(|| Lock::is_held(&path))?
            {
                sessions.insert(fs::file_name(&path));
            }
        }
        Ok(sessions)
    }
}
