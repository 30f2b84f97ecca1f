//! Keeps a run's row up with its directory.

use std::io;

use super::row::{RunRow, signed};
use crate::{
    database::Connection,
    events::Event,
    limits,
    runs::{
        dir::RunDir,
        kept::KeptRun,
        run::{Run, nanos},
    },
    segments::{self, Record},
};

/// The middle of a flood is dropped each time that so much more has been uploaded.
const TRIM_INTERVAL: usize = 4 << 20;

pub struct Upload {
    row: RunRow,
    dir: RunDir,
    progress: Progress,
    untrimmed: usize,
}

enum Progress {
    Unknown,
    /// The database has this, and the events up to this number.
    At(Box<Run>, u64),
    /// The row is gone, or belongs to another directory.
    Refused,
}

impl Upload {
    pub fn new(row: RunRow, dir: RunDir) -> Self {
        Self {
            row,
            dir,
            progress: Progress::Unknown,
            untrimmed: 0,
        }
    }

    /// Makes the row. Returns false if there is one already.
    pub fn insert(&self, run: &Run, state: &[u8]) -> io::Result<bool> {
        let (replica, json) = (&self.row.replica, serde_json::to_string(run)?);
        let inserted = replica.database.with(|connection| {
            connection.upload(
                state.len(),
                "insert into provisionerd_runs values ($1, $2, $3, $4, $5, $6, $7, '', 'running',
                 case when $9 then now() end, 0, $8)
                 on conflict do nothing returning true",
                &[
                    &self.row.name,
                    &run.copy(),
                    &replica.id(),
                    &json,
                    &run.tenant,
                    &signed(nanos(run.created)),
                    &run.session_id,
                    &state,
                    &run.ended.is_some(),
                ],
            )
        })?;
        Ok(!inserted.is_empty())
    }

    /// Whether there is nothing to upload of a run that has got so far.
    pub fn has(&self, run: &Run, last: u64) -> bool {
        match &self.progress {
            Progress::Unknown => false,
            Progress::At(known, uploaded) => **known == *run && *uploaded >= last,
            Progress::Refused => true,
        }
    }

    pub fn is_refused(&self) -> bool {
        matches!(self.progress, Progress::Refused)
    }

    /// Uploads the events and then the run, which thus never speaks of events that are not there.
    pub fn catch_up(&mut self) -> io::Result<()> {
        let Some(run) = self.dir.read()? else {
            return Ok(());
        };
        let (is_news, mut uploaded) = match &self.progress {
            Progress::Unknown => (true, self.row.last_sequence()?),
            Progress::At(known, uploaded) => (**known != run, *uploaded),
            Progress::Refused => return Ok(()),
        };
        let (last, database) = (self.dir.last_sequence()?, self.row.replica.database.clone());
        let mut is_ours = true;
        while is_ours && uploaded < last {
            let records = Vec::from(self.dir.events_after(uploaded)?);
            uploaded = records.last().map_or(last, |record| record.number);
            is_ours = database.with(|it| self.add_events(it, &run, &records))?;
        }
        self.progress = match is_ours && (!is_news || self.write(&run)?) {
            true => Progress::At(Box::new(run), uploaded),
            false => Progress::Refused,
        };
        Ok(())
    }

    fn add_events(
        &mut self,
        connection: &mut Connection,
        run: &Run,
        records: &[Record],
    ) -> io::Result<bool> {
        self.untrimmed += records.iter().map(|it| it.content.len()).sum::<usize>();
        if self.untrimmed > TRIM_INTERVAL {
            self.untrimmed = 0;
            connection.query(
                "delete from provisionerd_events where run = $1 and last in (
                     select last from (
                         select last, sum(length(content)) over (order by last) as older,
                         sum(length(content)) over (order by last desc) as newer
                         from provisionerd_events where run = $1 and kind = 'output'
                     ) output where older > $2 and newer > $3
                 )",
                &[
                    &self.row.name,
                    &signed(segments::FIRST_BYTES),
                    &signed(limits::KEPT_OUTPUT),
                ],
            )?;
        }
        add_events(connection, &self.row.name, run, records)
    }

    fn write(&self, run: &Run) -> io::Result<bool> {
        let (replica, ended) = (&self.row.replica, run.ended.as_ref());
        let written = replica.database.query(
            "update provisionerd_runs set replica = $3, run = $4, workspace_id = $5, status = $6,
             ended = case when $7 then coalesce(ended, now()) end, bytes = $8,
             state = case when not $7 then state end
             where name = $1 and copy = $2 returning true",
            &[
                &self.row.name,
                &run.copy(),
                &ended.is_none().then_some(replica.id()),
                &serde_json::to_string(run)?,
                &run.workspace_id.as_bytes(),
                &run.status().name(),
                &ended.is_some(),
                &signed(ended.map_or(0, |ended| ended.bytes)),
            ],
        )?;
        Ok(!written.is_empty())
    }
}

/// Adds the records of one file. Returns whether the row is still this directory's.
pub(super) fn add_events(
    connection: &mut Connection,
    name: &str,
    run: &Run,
    records: &[Record],
) -> io::Result<bool> {
    let Some(last) = records.last() else {
        return Ok(true);
    };
    let (kind, content) = (
        Event::of_record(last.clone())?.kind(),
        segments::encode(records),
    );
    let added = connection.upload(
        content.len(),
        "insert into provisionerd_events
         select name, $3, $4, $5 from provisionerd_runs where name = $1 and copy = $2 for share
         on conflict (run, last) do update set kind = $4 returning true",
        &[
            &name,
            &run.copy(),
            &signed(last.number),
            &kind,
            &&content[..],
        ],
    )?;
    Ok(!added.is_empty())
}
