//! One run in the database, as any replica reads it.

use std::{collections::VecDeque, io, sync::Arc, time::Duration};

use bytes::Bytes;

use crate::{
    database::{Connection, Replica},
    events::Event,
    runs::{
        kept::{KeptRun, Order},
        run::Run,
    },
    segments::{self, Record},
};

#[derive(Clone)]
pub struct RunRow {
    pub(super) replica: Arc<Replica>,
    /// That of its directory.
    pub(super) name: String,
}

impl RunRow {
    /// Removes it if it has ended.
    pub fn remove(&self) -> io::Result<()> {
        let sql = "delete from provisionerd_runs where name = $1 and ended is not null";
        self.replica.database.query(sql, &[&self.name]).map(drop)
    }

    pub(super) fn last(&self, connection: &mut Connection) -> io::Result<u64> {
        let sql = "select coalesce(max(last), 0) from provisionerd_events where run = $1";
        let last = connection.query(sql, &[&self.name])?.pop();
        Ok(last.map_or(0, |row| row.get::<_, i64>(0).cast_unsigned()))
    }
}

impl KeptRun for RunRow {
    fn read(&self) -> io::Result<Option<Run>> {
        let sql = "select run from provisionerd_runs where name = $1";
        let row = self.replica.database.query(sql, &[&self.name])?.pop();
        row.map(|row| parse(row.get(0))).transpose()
    }

    fn events_after(&self, number: u64) -> io::Result<VecDeque<Record>> {
        let sql = "select content from provisionerd_events where run = $1 and last > $2
                   order by last limit 1";
        let (database, after) = (&self.replica.database, signed(number));
        let row = database.with(|it| it.transfer(sql, &[&self.name, &after]))?;
        let content = row.first().map(|row| Bytes::copy_from_slice(row.get(0)));
        Ok(segments::decode(content.unwrap_or_default(), number))
    }

    fn last_sequence(&self) -> io::Result<u64> {
        self.replica.database.with(|it| self.last(it))
    }

    fn last_result(&self, up_to: u64) -> io::Result<Option<Event>> {
        let sql = "select last from provisionerd_events
                   where run = $1 and kind = 'result' and last <= $2 order by last desc limit 1";
        let database = &self.replica.database;
        let Some(row) = database.query(sql, &[&self.name, &signed(up_to)])?.pop() else {
            return Ok(None);
        };
        let mut result = self.events_after(row.get::<_, i64>(0).cast_unsigned() - 1)?;
        result.pop_front().map(Event::of_record).transpose()
    }

    fn order(&self, order: Order) -> io::Result<()> {
        let sql = "update provisionerd_runs set orders = orders || $2
                   where name = $1 and $2 <> all(orders)";
        let database = &self.replica.database;
        database.query(sql, &[&self.name, &order.name()]).map(drop)
    }

    fn poll_interval(&self) -> Duration {
        Duration::from_millis(250)
    }
}

pub(super) fn parse(json: &str) -> io::Result<Run> {
    serde_json::from_str(json).map_err(|error| {
        let problem = format!("a run in the database is damaged: {error}");
        io::Error::new(io::ErrorKind::InvalidData, problem)
    })
}

pub(super) fn signed(number: impl TryInto<i64>) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}
