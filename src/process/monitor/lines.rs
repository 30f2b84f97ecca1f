//! Numbers the lines of both streams, and passes them to the journal and to the daemon.

use std::borrow::Cow;

use bytes::Bytes;
use parking_lot::Mutex;

use super::spool::{Batch, Spool};
use crate::{
    process::{
        job::Job,
        line::Line,
        wire::{self, tag},
    },
    secret::Masker,
    segments::{Appender, Record},
};

pub struct Lines<'a> {
    spool: &'a Spool,
    masker: &'a Masker,
    /// The last number, and the journal. It is held until the lines are queued, to keep their order.
    numbering: Mutex<(u64, Option<Appender>)>,
}

impl<'a> Lines<'a> {
    pub fn new(job: &'a Job, spool: &'a Spool) -> Self {
        // A monitor that replaces a dead one goes on from that one's numbers.
        let last = (job.journal.as_ref()).and_then(|journal| journal.last().ok()?);
        let journal = job.journal.clone().map(Appender::new);
        Self {
            spool,
            masker: &job.masker,
            numbering: Mutex::new((last.map_or(0, |last| last.number), journal)),
        }
    }

    /// Takes the [`Line::content`] of each.
    pub fn send(&self, contents: Vec<Bytes>) {
        let (last, journal) = &mut *self.numbering.lock();
        let numbered = |content| {
            *last += 1;
            let number = *last;
            Record { number, content }
        };
        let records = Vec::from_iter(contents.into_iter().map(numbered));
        if let Some(journal) = journal {
            let masked = Vec::from_iter(records.iter().map(|record| self.mask(record)));
            // No log is worth a build, and whoever reads the journal sees the gap.
            let _ = journal.append(&masked);
        }
        let mut batch = Batch::default();
        for Record { number, content } in records {
            let payload = [&number.to_be_bytes()[..], &content];
            wire::append_frame(&mut batch.frames, tag::LINE, &payload);
            batch.lines += 1;
        }
        if batch.lines > 0 {
            self.spool.send_lines(batch);
        }
    }

    fn mask(&self, record: &Record) -> Record {
        let line = Line::from(record.clone());
        match self.masker.mask_bytes(&line.text) {
            Cow::Borrowed(_) => record.clone(),
            Cow::Owned(masked) => Record {
                number: line.number,
                content: Line::content(line.stream, line.cut, &masked),
            },
        }
    }
}
