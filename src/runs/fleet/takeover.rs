//! Makes a directory from the row of a run whose own is lost.

use std::io;

use super::{
    row::{RunRow, parse},
    upload::add_events,
};
use crate::{
    database::Parameter,
    events::Event,
    runs::{
        dir::RunDir,
        kept::KeptRun,
        run::{Owner, Run},
    },
    segments::{self, Appender},
};

impl RunRow {
    /// The run, if it has not ended and no other replica has it.
    pub fn unattended(&self) -> io::Result<Option<Run>> {
        let sql = "select run from provisionerd_runs
                   where name = $1 and ended is null and coalesce(replica, $2) = $2";
        let replica = &self.replica;
        let row = replica.database.query(sql, &[&self.name, &replica.id()])?;
        row.first().map(|row| parse(row.get(0))).transpose()
    }

    /// Shuts the run's directory out, and fills a new one. Returns false if another was first.
    pub fn take_over(&self, lost: &Run, dir: &RunDir) -> io::Result<bool> {
        let taken = self.replica.database.transaction(|connection| {
            let sql = "update provisionerd_runs set replica = $3, copy = $4
                       where name = $1 and copy = $2 and ended is null and coalesce(replica, $3) = $3
                       returning run, state";
            let (owner, id) = (Owner::new(&self.replica.settings().name), self.replica.id());
            let parameters: [&dyn Parameter; _] = [&self.name, &lost.copy(), &id, &owner.copy];
            let Some(row) = connection.transfer(sql, &parameters)?.pop() else {
                return Ok(None);
            };
            let run = Run {
                owner: Some(owner),
                boot: Run::this_boot(),
                ..parse(row.get(0))?
            };
            let sql = "update provisionerd_runs set run = $2 where name = $1";
            connection.query(sql, &[&self.name, &serde_json::to_string(&run)?])?;
            // Clients may have read events that were never uploaded.
            let why = "The run's replica was lost, and its last lines may be missing";
            let skip = Event::far_beyond(self.last(connection)?, why);
            add_events(connection, &self.name, &run, &[skip.to_record()])?;
            Ok(Some((run, row.get::<_, Vec<u8>>(1))))
        })?;
        let Some((run, state)) = taken else {
            return Ok(false);
        };
        self.download_events(dir)?;
        dir.write_state(&state)?;
        dir.write(&run).map(|()| true)
    }

    fn download_events(&self, dir: &RunDir) -> io::Result<()> {
        let (mut appender, mut after) = (Appender::new(dir.events().0), 0);
        loop {
            let records = Vec::from(self.events_after(after)?);
            let Some(last) = records.last() else {
                return Ok(());
            };
            match Event::of_record(last.clone())?.kind() {
                segments::OUTPUT => appender.append(&records)?,
                kind => appender.keep(kind, last)?,
            }
            after = last.number;
        }
    }
}
