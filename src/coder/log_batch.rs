//! A job's log lines that the server has not yet stored.

use std::{
    collections::VecDeque,
    time::{Instant, SystemTime, UNIX_EPOCH},
};

use crate::proto::{
    LogLevel,
    coderd::{Log, LogSource},
};

/// The most lines in one call.
pub const BATCH: usize = 100;

/// The server cuts longer output without a sign, so a long line is spread over several entries.
const ENTRY_CHARS: usize = 1024;

/// One huge line must not use up the 1 MiB that the server keeps of a job's log.
const ENTRIES_PER_LINE: usize = 8;

/// The engine runs on through an outage. What it writes beyond this many bytes is dropped.
const CAPACITY: usize = 4 << 20;

/// What an entry costs besides its text.
const OVERHEAD: usize = 128;

#[derive(Default)]
pub struct LogBatcher {
    entries: VecDeque<Queued>,
    bytes: usize,
    dropped: u64,
    /// The stages that have been opened. Lines go to the last.
    stages: Vec<&'static str>,
    /// Set while someone waits for every line to be sent.
    pub urgent: bool,
}

struct Queued {
    at: Instant,
    log: Log,
    /// The number of the session's response that ends with this entry.
    completes: Option<i64>,
}

impl LogBatcher {
    /// Opens a stage, unless it has had its turn. There is always room for that.
    pub fn open(&mut self, source: LogSource, stage: &'static str) {
        if !self.stages.contains(&stage) {
            self.own_up();
            self.stages.push(stage);
            // Coder's command line shows a stage's first entry as its heading only.
            self.append(source, LogLevel::Info, "");
        }
    }

    pub fn push(&mut self, level: LogLevel, mut line: &str) {
        if self.bytes >= CAPACITY {
            self.dropped += 1;
            return;
        }
        self.own_up();
        for _ in 0..ENTRIES_PER_LINE {
            let end = line.char_indices().nth(ENTRY_CHARS);
            let (entry, rest) = line.split_at(end.map_or(line.len(), |(at, _)| at));
            self.append(LogSource::Provisioner, level, entry);
            if rest.is_empty() {
                return;
            }
            line = rest;
        }
        let note = format!("[{} more bytes of this line are left out]", line.len());
        self.append(LogSource::Provisioner, level, &note);
    }

    /// Says that the entries so far hold the session's responses up to this one.
    pub fn complete(&mut self, sequence: i64) {
        if let Some(newest) = self.entries.back_mut() {
            newest.completes = Some(sequence);
        }
    }

    pub fn oldest(&self) -> Option<Instant> {
        self.entries.front().map(|queued| queued.at)
    }

    pub fn is_due(&self) -> bool {
        self.urgent || self.entries.len() >= BATCH
    }

    /// The oldest entries. They stay until `remove` says that the server has answered.
    pub fn batch(&self) -> Vec<Log> {
        let oldest = self.entries.iter().take(BATCH);
        oldest.map(|queued| queued.log.clone()).collect()
    }

    /// Returns the number of the last response that the server now has.
    pub fn remove(&mut self, count: usize) -> Option<i64> {
        let mut completed = None;
        for queued in self.entries.drain(..count) {
            self.bytes -= OVERHEAD + queued.log.output.len();
            completed = queued.completes.or(completed);
        }
        completed
    }

    fn own_up(&mut self) {
        if self.dropped > 0 {
            let count = std::mem::take(&mut self.dropped);
            let note = format!("[{count} lines were dropped while Coder took no logs]");
            self.append(LogSource::ProvisionerDaemon, LogLevel::Warn, &note);
        }
    }

    fn append(&mut self, source: LogSource, level: LogLevel, output: &str) {
        let since_epoch = SystemTime::now().duration_since(UNIX_EPOCH);
        let log = Log {
            source: source.into(),
            level: level.into(),
            created_at: since_epoch.unwrap_or_default().as_millis() as i64,
            stage: self.stages.last().copied().unwrap_or_default().to_owned(),
            output: storable(output),
        };
        self.bytes += OVERHEAD + log.output.len();
        self.entries.push_back(Queued {
            at: Instant::now(),
            log,
            completes: None,
        });
    }
}

/// The text without NUL, for which the server's database would refuse the whole call.
pub fn storable(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn within_a_stage() -> LogBatcher {
        let mut batcher = LogBatcher::default();
        batcher.open(LogSource::ProvisionerDaemon, "stage");
        batcher.remove(1);
        batcher
    }

    fn push(batcher: &mut LogBatcher, line: &str) {
        batcher.push(LogLevel::Info, line);
    }

    fn drain(batcher: &mut LogBatcher) -> Vec<String> {
        let mut outputs = Vec::new();
        while batcher.oldest().is_some() {
            let batch = batcher.batch();
            assert!(batch.len() <= BATCH);
            batcher.remove(batch.len());
            outputs.extend(batch.into_iter().map(|log| log.output));
        }
        outputs
    }

    #[test]
    fn lines_are_made_fit_to_store() {
        let mut batcher = LogBatcher::default();
        for line in ["", "a\0b", &"é".repeat(1025)] {
            push(&mut batcher, line);
        }
        let expected = ["", "a\u{fffd}b", &"é".repeat(1024), "é"];
        assert_eq!(drain(&mut batcher), expected);

        push(&mut batcher, &"x".repeat(9000));
        let note = "[808 more bytes of this line are left out]";
        assert_eq!(drain(&mut batcher)[ENTRIES_PER_LINE..], [note]);
    }

    #[test]
    fn a_stage_has_one_heading_and_is_never_returned_to() {
        let mut batcher = within_a_stage();
        for (stage, line) in [("stage", "a"), ("next", "b"), ("next", "c"), ("stage", "d")] {
            batcher.open(LogSource::Provisioner, stage);
            push(&mut batcher, line);
        }
        let logs = batcher.batch().into_iter();
        let lines = Vec::from_iter(logs.map(|log| log.stage + ":" + &log.output));
        assert_eq!(lines, ["stage:a", "next:", "next:b", "next:c", "next:d"]);
    }

    #[test]
    fn a_full_batch_is_due_at_once() {
        let mut batcher = within_a_stage();
        for _ in 0..BATCH {
            assert!(!batcher.is_due());
            push(&mut batcher, "line");
        }
        assert!(batcher.is_due());
    }

    #[test]
    fn an_overflow_is_counted_and_spares_markers() {
        let mut batcher = within_a_stage();
        for _ in 0..4096 + 7 {
            push(&mut batcher, &"x".repeat(1024 - OVERHEAD));
        }
        batcher.open(LogSource::ProvisionerDaemon, "last");
        let note = "[7 lines were dropped while Coder took no logs]";
        assert_eq!(drain(&mut batcher)[4096..], [note, ""]);
        assert_eq!(batcher.bytes, 0);
    }
}
