//! Tells every daemon which sessions have arrived and not yet begun an apply.

use std::{collections::BTreeSet, io};

use crate::{
    fs,
    recovery::{fault::step, store::Waiting},
    workdir::{DataDir, Lock, NamedLock},
};

/// A locked file that is named after the session, and holds its ledger's key once that is known.
pub struct Arrival(NamedLock);

impl Arrival {
    pub fn register(data: &DataDir, session_id: &str) -> io::Result<Self> {
        step(|| NamedLock::acquire_new(&data.arrivals().join(session_id))).map(Self)
    }

    pub fn all_for(data: &DataDir, key: &str) -> io::Result<BTreeSet<String>> {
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

impl Waiting for Arrival {
    fn only_for(&self, key: &str) -> io::Result<()> {
        self.0.sign(key)
    }
}
