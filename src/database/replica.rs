//! This daemon as a member of the fleet, and the leases that it holds.
//!
//! One heartbeat renews them all. A replica that misses it for the lease timeout is evicted by
//! another, and loses them all. If it was only away, it joins again with none.

use std::{
    collections::BTreeSet,
    io,
    path::PathBuf,
    sync::{
        Arc, Weak,
        mpsc::{self, Receiver, RecvTimeoutError, SyncSender},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use super::{connection::Connection, pool::Database, schema, settings::Settings};
use crate::{
    fs, limits,
    telemetry::{FleetMetrics, Metrics},
    workdir::{DataDir, NamedLock},
};

/// Also how soon an outage, and its end, are noticed.
const HEARTBEAT: Duration = Duration::from_secs(1);

pub struct Replica {
    pub database: Database,
    /// Tells this fleet's database from any other.
    pub fleet_id: String,
    pub metrics: FleetMetrics,
    id: String,
    /// The heartbeat's own connection, which no load can take. `None` once the replica has left.
    pulse: Mutex<Option<Database>>,
    standing: Mutex<Standing>,
    wake: SyncSender<()>,
    /// Where each daemon of the data directory keeps a file locked, under its id.
    neighbours: PathBuf,
    _alive: NamedLock,
}

struct Standing {
    /// How often it has been evicted.
    evictions: u64,
    last_number: i64,
    held: BTreeSet<i64>,
    last_contact: Instant,
    in_touch_since: Option<Instant>,
}

/// What a lease is asked for. Within a replica, a lock must keep two from asking at once.
pub struct Wanted<'a> {
    pub kind: &'static str,
    pub name: &'a str,
    pub session: &'a str,
    /// For those who find it taken.
    pub note: &'a str,
}

/// It is released soon after it is dropped, or else once the database is back.
pub struct Lease {
    replica: Arc<Replica>,
    number: i64,
    evictions: u64,
    is_granted: bool,
}

/// Names one lease for good, so that a write can be made to depend on it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Fence {
    replica: String,
    number: i64,
}

impl Replica {
    pub fn join(settings: Settings, data: &DataDir, metrics: &Metrics) -> io::Result<Arc<Self>> {
        let (pulse, id) = (
            Database::new(settings.clone(), 1),
            Uuid::new_v4().to_string(),
        );
        let alive = NamedLock::acquire_new(&data.replicas().join(&id))?;
        let (wake, woken) = mpsc::sync_channel(1);
        let replica = Arc::new(Self {
            database: Database::new(settings, limits::DATABASE_CONNECTIONS),
            fleet_id: schema::migrate(&pulse)?,
            metrics: FleetMetrics::register(metrics),
            id,
            pulse: Mutex::new(Some(pulse.clone())),
            standing: Mutex::new(Standing {
                evictions: 0,
                last_number: 0,
                held: BTreeSet::new(),
                last_contact: Instant::now(),
                in_touch_since: None,
            }),
            wake,
            neighbours: data.replicas(),
            _alive: alive,
        });
        pulse.with(|connection| replica.enrol(connection))?;
        replica.beat()?;
        let weak = Arc::downgrade(&replica);
        let interval = HEARTBEAT.min(replica.settings().renewal_interval());
        thread::Builder::new().spawn(move || keep_beating(&weak, &woken, interval))?;
        Ok(replica)
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    pub fn settings(&self) -> &Settings {
        self.database.settings()
    }

    /// The lease, or else who has it.
    pub fn try_lease(self: &Arc<Self>, wanted: &Wanted) -> io::Result<Result<Lease, String>> {
        let mut lease = self.next_lease();
        let note = wanted.note.replace('\0', " ");
        let granted = self.database.query(
            "insert into provisionerd_leases as held values ($1, $2, $3, $4, $5, $6)
             on conflict (kind, name) do update set number = $4, session = $5, note = $6
             where held.replica = $3 and held.number < $4 returning true",
            &[
                &wanted.kind,
                &wanted.name,
                &self.id,
                &lease.number,
                &wanted.session,
                &note,
            ],
        )?;
        if !granted.is_empty() {
            lease.is_granted = true;
            return Ok(Ok(lease));
        }
        let mut holder = self.database.query(
            "select held.note || ' on ' || replica.name from provisionerd_leases held
             join provisionerd_replicas replica on replica.id = held.replica
             where held.kind = $1 and held.name = $2",
            &[&wanted.kind, &wanted.name],
        )?;
        Ok(Err(holder
            .pop()
            .map_or("another replica".into(), |row| row.get(0))))
    }

    /// Whether it may hold another's silence against it. When the database comes back, every lease
    /// has expired, and each holder needs the time to renew its own.
    pub fn may_take_over(&self) -> bool {
        let (standing, time) = (self.standing.lock(), self.settings().lease_timeout / 2);
        standing.last_contact.elapsed() < time
            && (standing.in_touch_since).is_some_and(|since| since.elapsed() >= time)
    }

    pub fn out_of_touch_for(&self) -> Duration {
        self.standing.lock().last_contact.elapsed()
    }

    /// Renews the leases that are held, releases the others, and evicts the dead.
    pub fn beat(&self) -> io::Result<()> {
        let pulse = self.pulse.lock();
        let Some(pulse) = &*pulse else {
            return Ok(());
        };
        let began = Instant::now();
        let outcome = pulse.with(|connection| {
            self.renew(connection)?;
            self.evict(connection)
        });
        let mut standing = self.standing.lock();
        if outcome.is_err() || standing.last_contact.elapsed() > self.settings().lease_timeout / 2 {
            standing.in_touch_since = None;
        }
        if outcome.is_ok() {
            standing.last_contact = began;
            standing.in_touch_since.get_or_insert_with(Instant::now);
        }
        self.metrics.database_up.set(outcome.is_ok().into());
        self.metrics.leases_held.set(standing.held.len() as i64);
        match (&outcome, self.database.set_outage(outcome.as_ref().err())) {
            (Err(error), false) => tracing::error!(%error, "lost touch with the database"),
            (Ok(()), true) => tracing::info!("the database is back"),
            _ => {}
        }
        outcome
    }

    /// Gives up every lease at once.
    pub fn leave(&self) {
        let sql = "delete from provisionerd_replicas where id = $1";
        if let Some(pulse) = self.pulse.lock().take()
            && let Err(error) = (self.database.check()).and_then(|()| pulse.query(sql, &[&self.id]))
        {
            tracing::warn!(%error, "cannot leave the fleet, so this replica's leases must expire");
        }
    }

    fn enrol(&self, connection: &mut Connection) -> io::Result<()> {
        let Settings {
            name,
            lease_timeout,
            ..
        } = self.settings();
        let sql =
            "insert into provisionerd_replicas values ($1, $2, now() + make_interval(secs => $3))
                   on conflict do nothing";
        connection
            .query(sql, &[&self.id, name, &lease_timeout.as_secs_f64()])
            .map(drop)
    }

    fn renew(&self, connection: &mut Connection) -> io::Result<()> {
        let (last, held) = {
            let standing = self.standing.lock();
            (
                standing.last_number,
                Vec::from_iter(standing.held.iter().copied()),
            )
        };
        let renewed = connection.query(
            "with released as (
                 delete from provisionerd_leases where replica = $1 and number <= $2 and number <> all($3)
             )
             update provisionerd_replicas set expires = now() + make_interval(secs => $4)
             where id = $1 returning true",
            &[&self.id, &last, &held, &self.settings().lease_timeout.as_secs_f64()],
        )?;
        if renewed.is_empty() {
            self.standing.lock().evictions += 1;
            self.metrics.evictions.inc();
            tracing::error!("this replica was taken for lost, and joins again without its leases");
            self.enrol(connection)?;
        }
        Ok(())
    }

    fn evict(&self, connection: &mut Connection) -> io::Result<()> {
        // Each file goes with its lock. If the database then fails, that replica has to expire.
        let mut dead = Vec::new();
        for path in fs::children(&self.neighbours).unwrap_or_default() {
            if let Ok(Some(_free)) = NamedLock::try_acquire(&path) {
                dead.push(fs::file_name(&path));
            }
        }
        if !dead.is_empty() {
            // Their runs stay theirs until they expire: this machine has the whole logs, and another
            // must not be the first to take them.
            let sql = "with released as (delete from provisionerd_leases where replica = any($1))
                       update provisionerd_jobs set replica = null where replica = any($1)";
            connection.query(sql, &[&dead])?;
        }
        for row in connection.query(
            "delete from provisionerd_replicas where id <> $1 and $2 and expires < now() returning name",
            &[&self.id, &self.may_take_over()],
        )? {
            tracing::warn!(replica = row.get::<_, &str>(0), "evicted a lost replica");
        }
        Ok(())
    }

    fn next_lease(self: &Arc<Self>) -> Lease {
        let mut standing = self.standing.lock();
        standing.last_number += 1;
        let number = standing.last_number;
        standing.held.insert(number);
        Lease {
            replica: Arc::clone(self),
            number,
            evictions: standing.evictions,
            is_granted: false,
        }
    }
}

fn keep_beating(replica: &Weak<Replica>, woken: &Receiver<()>, interval: Duration) {
    while woken.recv_timeout(interval) != Err(RecvTimeoutError::Disconnected)
        && let Some(replica) = replica.upgrade()
    {
        // It has logged its failure, and others learn of it from the database.
        let _ = replica.beat();
    }
}

impl Lease {
    pub fn fence(&self) -> Fence {
        Fence {
            replica: self.replica.id.clone(),
            number: self.number,
        }
    }

    /// Whether it is known to be. Only [`Fence::holds`] is certain of the opposite.
    pub fn is_lost(&self) -> bool {
        self.replica.standing.lock().evictions != self.evictions
    }

    pub fn may_be_lost(&self) -> bool {
        self.is_lost() || self.replica.out_of_touch_for() > self.replica.settings().lease_timeout
    }

    pub fn sign(&self, note: &str) -> io::Result<()> {
        let sql = "update provisionerd_leases set note = $3 where replica = $1 and number = $2";
        let database = &self.replica.database;
        database
            .query(sql, &[&self.replica.id, &self.number, &note])
            .map(drop)
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        self.replica.standing.lock().held.remove(&self.number);
        if self.is_granted {
            // If it is full, a heartbeat is about to begin.
            let _ = self.replica.wake.try_send(());
        }
    }
}

impl Fence {
    /// If it does, it will until the transaction ends.
    pub fn holds(&self, connection: &mut Connection) -> io::Result<bool> {
        let sql =
            "select true from provisionerd_leases where replica = $1 and number = $2 for share";
        Ok(!connection
            .query(sql, &[&self.replica, &self.number])?
            .is_empty())
    }
}
