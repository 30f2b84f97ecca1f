//! All that the tests know of where ledgers are kept. Another store needs another such file.

use std::{cell::Cell, io, path::PathBuf, rc::Rc};

use tempfile::TempDir;

use super::events::Trouble;
use crate::{
    fs,
    recovery::{Ledgers, files::fault::FAULT},
    workdir::DataDir,
};

const GARBLED: &[u8] = b"{\"entr";

pub struct Storage {
    pub data: DataDir,
    _root: TempDir,
}

impl Storage {
    /// In memory if possible, where a sync costs nothing.
    pub fn new() -> Self {
        let root = TempDir::new_in("/dev/shm")
            .or_else(|_| TempDir::new())
            .unwrap();
        Self {
            data: DataDir::open(root.path()).unwrap(),
            _root: root,
        }
    }

    /// As one daemon sees them. No process runs here, so none is looked for.
    pub fn ledgers(&self) -> Ledgers {
        Ledgers {
            kill_leftovers: |_| Vec::new(),
            ..Ledgers::new(self.data.clone())
        }
    }

    /// Begins the trouble. What it returns ends it, and says whether it struck.
    pub fn cause(&self, trouble: Trouble, key: &str) -> Box<dyn FnOnce() -> bool> {
        let failing = match trouble {
            Trouble::FailsAt(point) => point..=point,
            Trouble::CrashesAt(point) => point..=usize::MAX,
            Trouble::Unreadable => {
                return garble(self.data.recovery().join(key).join("ledger.json"));
            }
        };
        let (first, passed) = (*failing.start(), Rc::new(Cell::new(0)));
        let counter = Rc::clone(&passed);
        FAULT.set(Box::new(move || {
            if failing.contains(&counter.replace(counter.get() + 1)) {
                return Err(io::Error::other("the storage failed"));
            }
            Ok(())
        }));
        Box::new(move || {
            FAULT.set(Box::new(|| Ok(())));
            passed.get() > first
        })
    }

    pub fn damage_state(&self, id: &str) {
        fs::write_private(&self.ledgers().record(id).state_path(), b"").unwrap();
    }

    pub fn remains(&self) -> Vec<PathBuf> {
        fs::children(&self.data.recovery()).unwrap()
    }
}

fn garble(ledger: PathBuf) -> Box<dyn FnOnce() -> bool> {
    let Some(whole) = fs::read_optional(&ledger).unwrap() else {
        return Box::new(|| false);
    };
    fs::write_private(&ledger, GARBLED).unwrap();
    Box::new(move || {
        if fs::read_optional(&ledger).unwrap().as_deref() == Some(GARBLED) {
            fs::write_private(&ledger, &whole).unwrap();
        }
        true
    })
}
