//! All that the tests know of where ledgers are kept: in files, or in a database.

use std::{cell::Cell, io, path::PathBuf, rc::Rc, sync::Arc, time::Duration};

use tempfile::TempDir;

use super::events::Trouble;
use crate::{
    database::{Database, Replica, Settings},
    fs,
    recovery::{Ledgers, Part, fault::FAULT},
    telemetry::Metrics,
    workdir::DataDir,
};

const GARBLED: &[u8] = b"{\"entr";

pub struct Storage {
    pub data: DataDir,
    replica: Option<Arc<Replica>>,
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
            replica: None,
            _root: root,
        }
    }

    /// In a new schema of this database.
    pub fn in_database(url: &str) -> Self {
        let schema = format!("model_{}", uuid::Uuid::new_v4().simple());
        let settings = Settings {
            url: format!("{url}?options=-csearch_path%3D{schema}"),
            name: "model".into(),
            lease_timeout: Duration::from_hours(1),
            stop_time: Duration::ZERO,
        };
        let database = Database::new(settings.clone(), 1);
        database
            .query(&format!("create schema {schema}"), &[])
            .unwrap();
        let storage = Self::new();
        let replica = Replica::join(settings, &storage.data, &Metrics::default());
        Self {
            replica: Some(replica.unwrap()),
            ..storage
        }
    }

    /// Does now what would soon happen by itself: the leases that were dropped are released.
    pub fn come_to_rest(&self) {
        self.replica.iter().for_each(|it| it.beat().unwrap());
    }

    /// As one daemon sees them. No process runs here, so none is looked for.
    pub fn ledgers(&self) -> Ledgers {
        Ledgers {
            kill_leftovers: |_| Ok(Vec::new()),
            ..match self.replica.clone() {
                Some(replica) => Ledgers::in_fleet(self.data.clone(), replica),
                None => Ledgers::new(self.data.clone()),
            }
        }
    }

    /// Begins the trouble. What it returns ends it, and says whether it struck.
    pub fn cause(&self, trouble: Trouble, key: &str) -> Box<dyn FnOnce() -> bool> {
        let failing = match trouble {
            Trouble::FailsAt(point) => point..=point,
            Trouble::CrashesAt(point) => point..=usize::MAX,
            Trouble::Unreadable => {
                return match &self.replica {
                    Some(replica) => garble_row(replica.database.clone()),
                    None => garble(self.data.recovery().join(key).join("ledger.json")),
                };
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
        let ledgers = self.ledgers();
        fs::write_private(&ledgers.record(id).state_path(), b"").unwrap();
        ledgers.share(id, Part::State).unwrap();
    }

    pub fn remains(&self) -> Vec<String> {
        let Some(replica) = &self.replica else {
            let paths = fs::children(&self.data.recovery()).unwrap();
            return paths.iter().map(|path| fs::file_name(path)).collect();
        };
        let sql = "select key from provisionerd_ledgers union select id from provisionerd_records
                   union select kind from provisionerd_leases";
        let rows = replica.database.query(sql, &[]).unwrap();
        let ledgers = self.ledgers();
        ledgers.remove_local_copies().unwrap();
        let local = ledgers.fleet.unwrap().local_ids(None).unwrap();
        rows.iter().map(|row| row.get(0)).chain(local).collect()
    }
}

fn garble_row(database: Database) -> Box<dyn FnOnce() -> bool> {
    let garble = "update provisionerd_ledgers set entries = '!' || entries returning true";
    let has_struck = !database.query(garble, &[]).unwrap().is_empty();
    Box::new(move || {
        let mend = "update provisionerd_ledgers set entries = ltrim(entries, '!')";
        database.query(mend, &[]).unwrap();
        has_struck
    })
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
