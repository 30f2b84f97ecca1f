//! Logs that a client has not read yet. Adding one never waits, and memory stays bounded.
//!
//! The newest are in memory, and older ones in a nameless file. When that is full too, the middle
//! is dropped and counted, except for its last line of each level.

use std::{collections::VecDeque, fs::File, io, os::unix::fs::FileExt, path::Path};

use prost::Message;

use crate::{
    limits,
    proto::{Log, LogLevel},
    task::blocking,
};

const CHUNK: usize = 64 << 10;
const CHUNKS_IN_MEMORY: usize = 2;

/// The fields are in order of age.
#[derive(Default)]
pub struct UnreadLogs {
    reading: VecDeque<Log>,
    spill: Spill,
    gap: Gap,
    sealed: VecDeque<Vec<u8>>,
    open: Vec<u8>,
}

#[derive(Default)]
struct Spill {
    file: Option<File>,
    lengths: VecDeque<usize>,
    read: u64,
    written: u64,
}

#[derive(Default)]
struct Gap {
    dropped: u64,
    survivors: VecDeque<Log>,
}

impl UnreadLogs {
    /// Returns how many lines had to be dropped.
    pub fn push(&mut self, log: &Log, spill_dir: &Path) -> u64 {
        // Only a full buffer can fail, and a `Vec` grows.
        let _ = log.encode_length_delimited(&mut self.open);
        if self.open.len() >= CHUNK {
            self.open.shrink_to_fit();
            self.sealed.push_back(std::mem::take(&mut self.open));
        }
        let overflows = self.sealed.len() > CHUNKS_IN_MEMORY;
        match self.sealed.pop_front_if(|_| overflows) {
            Some(oldest)
                if !self.gap.survivors.is_empty()
                    || blocking(|| self.spill.write(&oldest, spill_dir)).is_err() =>
            {
                self.gap.absorb(&oldest)
            }
            _ => 0,
        }
    }

    pub fn pop(&mut self) -> Option<Log> {
        if self.reading.is_empty() {
            self.reading = (self.spill.read().or_else(|| self.gap.take())).unwrap_or_else(|| {
                decode(
                    &self
                        .sealed
                        .pop_front()
                        .unwrap_or_else(|| std::mem::take(&mut self.open)),
                )
            });
        }
        self.reading.pop_front()
    }
}

impl Spill {
    fn write(&mut self, chunk: &[u8], dir: &Path) -> io::Result<()> {
        if self.written >= limits::UNREAD_OUTPUT {
            return Err(io::ErrorKind::QuotaExceeded.into());
        }
        let file = match self.file.take() {
            Some(file) => file,
            None => tempfile::tempfile_in(dir)?,
        };
        self.file.insert(file).write_all_at(chunk, self.written)?;
        self.written += chunk.len() as u64;
        self.lengths.push_back(chunk.len());
        Ok(())
    }

    fn read(&mut self) -> Option<VecDeque<Log>> {
        let mut chunk = vec![0; self.lengths.pop_front()?];
        let file = self.file.as_ref()?;
        let outcome = blocking(|| file.read_exact_at(&mut chunk, self.read));
        self.read += chunk.len() as u64;
        if self.lengths.is_empty() {
            *self = Self::default();
        }
        Some(match outcome {
            Ok(()) => decode(&chunk),
            Err(error) => [Log::new(
                LogLevel::Warn,
                format!("Some lines of output were lost: {error}"),
            )]
            .into(),
        })
    }
}

impl Gap {
    fn absorb(&mut self, chunk: &[u8]) -> u64 {
        let before = self.dropped;
        for log in decode(chunk) {
            let earlier = self
                .survivors
                .iter()
                .position(|kept| kept.level == log.level);
            self.dropped += u64::from(
                earlier
                    .and_then(|index| self.survivors.remove(index))
                    .is_some(),
            );
            self.survivors.push_back(log);
        }
        self.dropped - before
    }

    fn take(&mut self) -> Option<VecDeque<Log>> {
        let Self {
            dropped,
            mut survivors,
        } = std::mem::take(self);
        if dropped > 0 {
            let notice = format!(
                "{dropped} lines of output were dropped because the client read too slowly"
            );
            survivors.push_front(Log::new(LogLevel::Warn, notice));
        }
        (!survivors.is_empty()).then_some(survivors)
    }
}

fn decode(mut chunk: &[u8]) -> VecDeque<Log> {
    std::iter::from_fn(|| Log::decode_length_delimited(&mut chunk).ok()).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(number: usize) -> Log {
        Log::new(LogLevel::Info, format!("{number:01000}"))
    }

    #[test]
    fn keeps_everything_in_order_while_the_spill_has_room() {
        let (mut unread, dir) = (UnreadLogs::default(), tempfile::tempdir().unwrap());
        let mut read = Vec::new();
        for number in 0..5000 {
            assert_eq!(unread.push(&line(number), dir.path()), 0);
            read.extend((number % 3 == 0).then(|| unread.pop()).flatten());
        }
        read.extend(std::iter::from_fn(|| unread.pop()));
        assert!(read.into_iter().eq((0..5000).map(line)));
    }

    #[test]
    fn without_room_it_counts_the_loss_and_keeps_the_last_of_each_level() {
        let (mut unread, nowhere) = (UnreadLogs::default(), Path::new("/nonexistent"));
        let error = Log::new(LogLevel::Error, "the only error");
        let dropped: u64 = [error.clone()]
            .into_iter()
            .chain((0..5000).map(line))
            .map(|log| unread.push(&log, nowhere))
            .sum();
        let read: Vec<_> = std::iter::from_fn(|| unread.pop()).collect();
        assert!(read[0].output.starts_with(&format!("{dropped} lines")));
        assert_eq!((&read[1], read.last()), (&error, Some(&line(4999))));
        assert_eq!(read.len() as u64 - 1 + dropped, 5001);
    }
}
