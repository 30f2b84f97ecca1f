//! Ledgers as rows. An entry and the files of its record change in one transaction.

use std::{collections::BTreeSet, io, path::PathBuf, sync::Arc};

use bytes::Bytes;

use super::records::{self, Parts, Remains};
use crate::{
    database::{Connection, Database, Lease, Parameter, Replica, Wanted},
    fs,
    recovery::{
        entry::{Entry, Outcome, key_of},
        fault::step,
        record::{Part, Record},
        rules::{self, Event},
        store::{Change, Store, Waiting},
    },
    workdir::{DataDir, Lock},
};

#[derive(Debug, thiserror::Error)]
#[error(
    "this replica was out of touch with the fleet's database for too long, and another may have built the workspace since"
)]
pub struct LeaseLost;

pub struct FleetStore {
    pub(super) database: Database,
    pub(super) fleet_id: String,
    /// A monitor has none.
    pub replica: Option<Arc<Replica>>,
    /// This machine's records. Each fleet has its own, so that no other's database is asked about them.
    dir: PathBuf,
}

impl FleetStore {
    pub fn of(replica: Arc<Replica>, data: &DataDir) -> Self {
        Self::new(
            replica.database.clone(),
            replica.fleet_id.clone(),
            data,
            Some(replica),
        )
    }

    pub(super) fn new(
        database: Database,
        fleet_id: String,
        data: &DataDir,
        replica: Option<Arc<Replica>>,
    ) -> Self {
        Self {
            dir: data.fleet_records().join(&fleet_id),
            database,
            fleet_id,
            replica,
        }
    }

    pub(super) fn local(&self, id: &str) -> Record {
        Record(self.dir.join(id))
    }

    /// The ids of the records on this machine, of one key or of all.
    pub fn local_ids(&self, only: Option<&str>) -> io::Result<Vec<String>> {
        let paths = step(|| fs::children(&self.dir))?;
        let is_wanted = |id: &String| key_of(id).is_some_and(|key| only.is_none_or(|it| it == key));
        Ok(paths
            .iter()
            .map(|path| fs::file_name(path))
            .filter(is_wanted)
            .collect())
    }

    /// Those of the ids that a ledger has.
    pub fn entered(&self, ids: &Vec<String>) -> io::Result<Vec<String>> {
        self.column(
            "select id from provisionerd_records where id = any($1)",
            &[ids],
        )
    }

    /// Adds settled entries that were kept elsewhere, each with the files of a record.
    pub fn bring(
        &self,
        key: &str,
        entries: &[Entry],
        record: impl Fn(&Entry) -> Record,
    ) -> io::Result<()> {
        self.transaction(|connection| {
            let change = &mut |known: &[Entry], waiting: &_| {
                rules::decide(known, waiting, &Event::Brought(entries)).entries
            };
            for (_, entry) in replace(connection, key, change)? {
                records::insert(connection, &entry.id, &Parts::of(&record(&entry))?, None)?;
            }
            Ok(())
        })
    }

    /// Settles an entry whose lease has expired, with what `examine` makes of the state and the
    /// creations that were uploaded. Returns whether it did.
    pub fn settle_expired(
        &self,
        id: &str,
        examine: impl FnOnce(Option<Bytes>, &[u8]) -> io::Result<Outcome>,
    ) -> io::Result<bool> {
        let Some(remains) = step(|| self.database.with(|it| records::remains(it, id)))? else {
            return Ok(false);
        };
        let Remains { parts, .. } = &remains;
        let outcome = examine(
            parts.state.clone(),
            parts.creations.as_deref().unwrap_or_default(),
        )?;
        let (key, digest) = (
            key_of(id).unwrap_or_default(),
            outcome.result.as_ref().map(|it| &*it.digest),
        );
        self.transaction(|connection| {
            // Every transaction takes the ledger's lock before a record's.
            connection.lock(key)?;
            let is_fenced = records::fence(connection, id, &remains, digest)?;
            if is_fenced {
                let settled = Event::Settled(id, &outcome);
                replace(connection, key, &mut |known, waiting| {
                    rules::decide(known, waiting, &settled).entries
                })?;
            }
            Ok(is_fenced)
        })
    }

    /// If another replica has settled this apply for lost: the digest of the result, if it had one.
    pub fn settled_as_lost(&self, id: &str) -> io::Result<Option<Option<String>>> {
        let sql = "select digest from provisionerd_lost_applies where id = $1";
        Ok(step(|| self.database.query(sql, &[&id]))?
            .pop()
            .map(|row| row.get(0)))
    }

    /// Has an apply's monitor stop it, at its next renewal. Returns whether it is running.
    pub fn cancel(&self, id: &str) -> io::Result<bool> {
        let sql = "update provisionerd_records set is_cancelled = true
                   where id = $1 and expires is not null returning id";
        Ok(!self.column(sql, &[&id])?.is_empty())
    }

    pub fn has_session(&self, session_id: &str) -> io::Result<bool> {
        let sql = "select kind from provisionerd_leases where session = $1";
        Ok(!self.column(sql, &[&session_id])?.is_empty())
    }

    /// Copies a file that was made after its entry was settled.
    pub fn upload(&self, id: &str, part: Part) -> io::Result<()> {
        let content = self.local(id).read(part)?.unwrap_or_default();
        self.database
            .with(|it| records::write(it, id, part, &content))
    }

    fn enter(&self, connection: &mut Connection, entry: &Entry) -> io::Result<()> {
        if let Some(fence) = entry.owner.as_ref().and_then(|it| it.fence.as_ref())
            && !fence.holds(connection)?
        {
            return Err(io::Error::other(LeaseLost));
        }
        let lease = self.database.settings().takeover_time();
        records::insert(
            connection,
            &entry.id,
            &Parts::of(&self.local(&entry.id))?,
            Some(lease),
        )
    }

    fn transaction<T>(&self, work: impl FnOnce(&mut Connection) -> io::Result<T>) -> io::Result<T> {
        step(|| self.database.transaction(work))
    }

    fn column(&self, sql: &str, parameters: &[&dyn Parameter]) -> io::Result<Vec<String>> {
        let rows = step(|| self.database.query(sql, parameters))?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }
}

impl Store for FleetStore {
    fn keys(&self) -> io::Result<Vec<String>> {
        self.column("select key from provisionerd_ledgers order by key", &[])
    }

    fn revision(&self) -> io::Result<Option<u128>> {
        Ok(None)
    }

    fn read(&self, key: &str) -> io::Result<Vec<Entry>> {
        self.database.with(|connection| read(connection, key))
    }

    fn update(&self, key: &str, change: &mut Change) -> io::Result<()> {
        self.transaction(|connection| {
            for (step, entry) in replace(connection, key, change)? {
                match step {
                    Step::Entered => self.enter(connection, &entry)?,
                    Step::Settled => {
                        let parts =
                            Parts::of_progress(&self.local(&entry.id), entry.result().is_some())?;
                        records::close(connection, &entry.id, &parts)?;
                    }
                }
            }
            Ok(())
        })
    }

    fn record(&self, id: &str) -> Record {
        self.local(id)
    }

    fn create_record(&self, entry: &Entry) -> io::Result<Lock> {
        let record = self.local(&entry.id);
        let running = record.create()?;
        record.note_pending(entry)?;
        step(|| fs::sync_dir(&self.dir))?;
        Ok(running)
    }

    fn part(&self, id: &str, part: Part) -> io::Result<Option<Bytes>> {
        // A state here need not be the one that the entry was settled with.
        if part != Part::State
            && let Some(local) = self.local(id).read(part)?
        {
            return Ok(Some(local));
        }
        step(|| {
            self.database
                .with(|connection| records::read(connection, id, part))
        })
    }

    fn state_bytes(&self, id: &str) -> io::Result<u64> {
        let sql = "select octet_length(state)::bigint from provisionerd_records where id = $1";
        let bytes = self
            .database
            .query(sql, &[&id])?
            .pop()
            .and_then(|row| row.get(0));
        Ok(bytes.map_or(0, i64::cast_unsigned))
    }

    fn record_ids(&self, key: &str) -> io::Result<Vec<String>> {
        self.column(
            "select id from provisionerd_records where key = $1 order by id",
            &[&key],
        )
    }

    fn drop_damaged(&self, id: &str) -> io::Result<()> {
        let key = key_of(id).unwrap_or_default();
        self.transaction(|connection| {
            connection.lock(key)?;
            connection.query("delete from provisionerd_records where id = $1", &[&id])?;
            let sql = "delete from provisionerd_ledgers where key = $1
                       and not exists (select from provisionerd_records where key = $1)";
            connection.query(sql, &[&key]).map(drop)
        })
    }

    fn register(&self, session_id: &str) -> io::Result<Box<dyn Waiting>> {
        let replica = self.replica.as_ref().ok_or(io::ErrorKind::Unsupported)?;
        let arrival = Wanted {
            kind: "arrival",
            name: session_id,
            session: session_id,
            note: "",
        };
        Ok(Box::new(
            step(|| replica.try_lease(&arrival))?.map_err(io::Error::other)?,
        ))
    }

    fn waiting(&self, key: &str) -> io::Result<BTreeSet<String>> {
        self.database.with(|connection| waiting(connection, key))
    }
}

impl Waiting for Lease {
    fn only_for(&self, key: &str) -> io::Result<()> {
        self.sign(key)
    }

    fn is_forgotten(&self) -> bool {
        self.is_lost()
    }
}

/// What has happened to an entry that its record has to follow.
enum Step {
    Entered,
    Settled,
}

/// Changes a ledger, and removes the records that it no longer names.
fn replace(
    connection: &mut Connection,
    key: &str,
    change: &mut Change,
) -> io::Result<Vec<(Step, Entry)>> {
    connection.lock(key)?;
    let before = read(connection, key)?;
    let after = change(&before, &waiting(connection, key)?);
    if after == before {
        return Ok(Vec::new());
    }
    let ids = Vec::from_iter(after.iter().map(|entry| entry.id.clone()));
    let unnamed =
        "with unnamed as (delete from provisionerd_records where key = $1 and id <> all($2))";
    if after.is_empty() {
        let sql = format!("{unnamed} delete from provisionerd_ledgers where key = $1");
        connection.query(&sql, &[&key, &ids])?;
    } else {
        let sql = format!(
            "{unnamed} insert into provisionerd_ledgers values ($1, $3) on conflict (key) do update set entries = $3"
        );
        connection.query(&sql, &[&key, &ids, &serde_json::to_string(&after)?])?;
    }
    let with_step = |entry: Entry| match before.iter().find(|it| it.id == entry.id) {
        None => Some((Step::Entered, entry)),
        Some(earlier) if earlier.is_running() && !entry.is_running() => {
            Some((Step::Settled, entry))
        }
        Some(_) => None,
    };
    Ok(after.into_iter().filter_map(with_step).collect())
}

fn read(connection: &mut Connection, key: &str) -> io::Result<Vec<Entry>> {
    let sql = "select entries from provisionerd_ledgers where key = $1";
    let Some(row) = step(|| connection.query(sql, &[&key]))?.pop() else {
        return Ok(Vec::new());
    };
    serde_json::from_str(row.get(0)).map_err(|error| {
        let problem = format!("the ledger {key} in the database is damaged: {error}");
        io::Error::new(io::ErrorKind::InvalidData, problem)
    })
}

fn waiting(connection: &mut Connection, key: &str) -> io::Result<BTreeSet<String>> {
    let sql = "select session from provisionerd_leases where kind = 'arrival' and note in ('', $1)";
    let rows = step(|| connection.query(sql, &[&key]))?;
    Ok(rows.iter().map(|row| row.get(0)).collect())
}
