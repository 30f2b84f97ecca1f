//! All runs in the database.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use parking_lot::Mutex;

use super::{
    row::{RunRow, parse, signed},
    upload::Upload,
};
use crate::{
    database::Replica,
    fs,
    runs::{
        dir::RunDir,
        index::Filter,
        kept::{KeptRun, Order},
        run::{Owner, Run, Status, nanos},
    },
};

/// Pruning reads every run, and every replica does it.
const PRUNE_INTERVAL: Duration = Duration::from_secs(60);

pub struct RunTable {
    replica: Arc<Replica>,
    /// Held from the change of a row's replica until the run's directory is in place.
    pub taking_over: Mutex<()>,
    pruned: Mutex<Option<Instant>>,
}

impl RunTable {
    pub fn new(replica: Arc<Replica>) -> Self {
        Self {
            replica,
            taking_over: Mutex::default(),
            pruned: Mutex::default(),
        }
    }

    pub fn row(&self, dir: &RunDir) -> RunRow {
        RunRow {
            replica: Arc::clone(&self.replica),
            name: fs::file_name(&dir.0),
        }
    }

    pub fn upload(&self, dir: &RunDir) -> Upload {
        Upload::new(self.row(dir), dir.clone())
    }

    pub fn new_owner(&self) -> Owner {
        Owner::new(&self.replica.settings().name)
    }

    /// A directory is ahead of its row, and has to do while the database is away.
    pub fn newest(&self, dir: &RunDir) -> io::Result<Option<Run>> {
        match (self.row(dir).read(), dir.read()?) {
            (Ok(Some(there)), Some(here)) if here.copy() == there.copy() => Ok(Some(here)),
            (Err(_), Some(here)) => Ok(Some(here)),
            (there, _) => there,
        }
    }

    /// Gives a row to a run from before its daemon joined. The directory's lock must be held.
    pub fn bring(&self, dir: &RunDir) -> io::Result<()> {
        let Some(mut run) = dir.read()?.filter(|run| run.owner.is_none()) else {
            return Ok(());
        };
        // The same copy if this is tried again.
        run.owner = Some(Owner {
            copy: run.session_id.clone(),
            ..self.new_owner()
        });
        let state = match run.ended {
            Some(_) => Bytes::new(),
            None => dir.client_state()?,
        };
        self.upload(dir).insert(&run, &state)?;
        dir.write(&run)
    }

    /// Newest first. A run that cannot be read is left out.
    pub fn page(&self, filter: &Filter, size: usize) -> io::Result<Vec<Run>> {
        let behind = filter.place();
        let (created, session) = behind.map_or((i64::MAX, ""), |(at, id)| (signed(nanos(at)), id));
        let rows = self.replica.database.query(
            "select run from provisionerd_runs
             where tenant = $6 and ($1 is null or workspace_id = $1) and ($2 is null or status = $2)
             and (created, session) < ($3, $4) order by created desc, session desc limit $5",
            &[
                &filter.workspace_id.as_deref().map(str::as_bytes),
                &filter.status.map(Status::name).as_deref(),
                &created,
                &session.replace('\0', ""),
                &signed(size),
                &filter.tenant,
            ],
        )?;
        Ok(Vec::from_iter(
            rows.iter().filter_map(|row| parse(row.get(0)).ok()),
        ))
    }

    /// The names of the runs that have not ended, and that no other replica has.
    pub fn unended(&self) -> io::Result<Vec<String>> {
        let sql = "select name from provisionerd_runs
                   where (replica is null or replica = $1) and ended is null";
        let rows = self.replica.database.query(sql, &[&self.replica.id()])?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    }

    /// The orders that those have been given.
    pub fn ordered(&self) -> io::Result<Vec<(String, Order)>> {
        let sql = "select name, unnest(orders) from provisionerd_runs
                   where (replica is null or replica = $1) and ended is null";
        let rows = self.replica.database.query(sql, &[&self.replica.id()])?;
        let known = |name: &str| {
            let mut orders = [Order::Cancel, Order::Close].into_iter();
            orders.find(|order| order.name() == name)
        };
        let orders = rows
            .iter()
            .filter_map(|row| Some((row.get(0), known(row.get(1))?)));
        Ok(orders.collect())
    }

    /// Removes the runs that ended longer ago than `age`, and the oldest beyond so many bytes.
    pub fn prune(&self, age: Duration, bytes: u64) -> io::Result<()> {
        let mut pruned = self.pruned.lock();
        if pruned.is_some_and(|at| at.elapsed() < PRUNE_INTERVAL.min(age)) {
            return Ok(());
        }
        *pruned = Some(Instant::now());
        self.replica.database.transaction(|connection| {
            connection.lock("runs")?;
            let sql = "delete from provisionerd_runs where name in (
                 select name from (
                     select name, ended, bytes, sum(bytes) over (order by ended desc, name) as kept
                     from provisionerd_runs where ended is not null
                 ) runs where ended < now() - make_interval(secs => $1) or kept > greatest($2, bytes)
             )";
            connection.transfer(sql, &[&age.as_secs_f64(), &signed(bytes)]).map(drop)
        })
    }
}
