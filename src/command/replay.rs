//! Reads the output of an apply that another daemon started, from its monitor's journal.

use std::io;

use bytes::Bytes;

use super::{
    output::{Collector, Output},
    reporter::Reporter,
};
use crate::{
    process::Line,
    proto::{Log, LogLevel, Stage, Timing},
    segments::Segments,
    task::blocking,
};

pub struct Replay<'a> {
    reporter: &'a Reporter,
    collector: Collector<'a>,
    journal: Segments,
    /// The number of the last line that was read.
    read: u64,
    /// The lines up to this one are in the log already, and are read only for their errors and times.
    logged: u64,
}

impl<'a> Replay<'a> {
    pub fn new(reporter: &'a Reporter, journal: Segments, logged: u64) -> Self {
        Self {
            reporter,
            collector: Collector::new(reporter, "apply", Some(Stage::Apply)),
            journal,
            read: 0,
            logged,
        }
    }

    /// Reads the next few lines. Returns whether there were any.
    pub fn advance(&mut self) -> io::Result<bool> {
        blocking(|| {
            let records = self.journal.after(self.read)?;
            let has_moved = !records.is_empty();
            records.into_iter().for_each(|it| self.take(&it.into()));
            Ok(has_moved)
        })
    }

    pub fn finish(self) -> (Output, Vec<Timing>) {
        self.collector.finish(Bytes::new())
    }

    fn take(&mut self, line: &Line) {
        let missing = line.number.saturating_sub(self.read.max(self.logged) + 1);
        if missing > 0 {
            let notice =
                format!("{missing} lines of output were dropped while no daemon read them");
            let notice = Log::new(LogLevel::Warn, notice);
            self.reporter.relay([notice], Some(line.number - 1));
        }
        self.read = line.number;
        match line.number > self.logged {
            true => self.collector.line(line),
            false => drop(self.collector.take(line)),
        }
    }
}
