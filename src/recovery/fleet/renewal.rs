//! A monitor's part in the fleet: it renews its apply's lease, and uploads each checkpoint with it.

use std::{
    io,
    sync::Arc,
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::time::{ClockId, clock_gettime};
use serde::{Deserialize, Serialize};

use super::{
    records::{self, Parts, Renewed},
    store::FleetStore,
};
use crate::{
    database::{Database, Settings},
    fs::{self, Stamp},
    process::Stop,
    recovery::record::{Part, Record},
    workdir::DataDir,
};

const POLL: Duration = Duration::from_millis(50);
const RETRY: Duration = Duration::from_millis(250);
/// Resting this many times as long as an upload took bounds its cost, whatever the size.
const REST_FACTOR: u32 = 4;

/// What a monitor is told of its lease.
#[derive(Clone, Serialize, Deserialize)]
pub struct RenewalTerms {
    settings: Settings,
    fleet_id: String,
    /// A time since boot, which all processes share and a suspend does not stop.
    renewed: Duration,
}

/// It goes on until the process ends or the entry is settled.
pub struct Renewal {
    lease_timeout: Duration,
    last: Arc<Mutex<(Duration, Renewed)>>,
}

impl RenewalTerms {
    /// For an apply that is about to be entered.
    pub(in crate::recovery) fn starting_now(store: &FleetStore) -> Self {
        Self {
            settings: store.database.settings().clone(),
            fleet_id: store.fleet_id.clone(),
            renewed: since_boot(),
        }
    }

    pub(in crate::recovery) fn store(&self, data: &DataDir) -> FleetStore {
        let database = Database::new(self.settings.clone(), 1);
        FleetStore::new(database, self.fleet_id.clone(), data, None)
    }
}

impl Renewal {
    pub(in crate::recovery) fn start(terms: &RenewalTerms, store: &FleetStore, id: &str) -> Self {
        let last = Arc::new(Mutex::new((terms.renewed, Renewed::GoOn)));
        let uploader = Uploader {
            database: store.database.clone(),
            record: store.local(id),
            id: id.into(),
            last: Arc::clone(&last),
        };
        thread::spawn(move || uploader.run());
        Self {
            lease_timeout: terms.settings.lease_timeout,
            last,
        }
    }

    /// Why the engine must stop, if it must. This never waits for the database.
    pub fn stop(&self) -> Option<Stop> {
        match *self.last.lock() {
            (_, Renewed::Cancel) => Some(Stop::Cancelled),
            (at, Renewed::GoOn) if since_boot() < at + self.lease_timeout => None,
            _ => Some(Stop::LeaseLost),
        }
    }
}

struct Uploader {
    database: Database,
    record: Record,
    id: String,
    last: Arc<Mutex<(Duration, Renewed)>>,
}

impl Uploader {
    fn run(self) {
        let interval = self.database.settings().renewal_interval();
        // The first renewal is made at once, so that settling finds a connection.
        let mut uploaded: Option<(Instant, [Stamp; 2])> = None;
        while self.last.lock().1 != Renewed::Refused {
            let (start, stamps) = (Instant::now(), self.stamps());
            if uploaded.is_none_or(|(at, known)| known != stamps || at.elapsed() >= interval) {
                match self.renew(uploaded.is_none_or(|(_, [state, _])| state != stamps[0])) {
                    Ok(()) => uploaded = Some((start, stamps)),
                    Err(_) => {
                        thread::sleep(RETRY);
                        continue;
                    }
                }
            }
            thread::sleep((start.elapsed() * REST_FACTOR).clamp(POLL, interval));
        }
    }

    fn renew(&self, with_state: bool) -> io::Result<()> {
        let (parts, asked) = (Parts::of_progress(&self.record, with_state)?, since_boot());
        let lease = self.database.settings().takeover_time();
        let answer = (self.database).with(|it| records::renew(it, &self.id, &parts, lease))?;
        *self.last.lock() = (asked, answer);
        // The time is only for a metric.
        let _ = self.record.note_upload();
        Ok(())
    }

    fn stamps(&self) -> [Stamp; 2] {
        [Part::State, Part::Creations].map(|part| fs::stamp(&self.record.path(part)))
    }
}

fn since_boot() -> Duration {
    clock_gettime(ClockId::Boottime)
        .try_into()
        .unwrap_or_default()
}
