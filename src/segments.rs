//! Numbered records in a directory of small files, which one writer adds to while others read.
//!
//! A file is named `NUMBER.KIND`, after its first record. A record is its length (4 bytes), its
//! number (8 bytes, both big-endian) and its content. What follows a file's last whole record is
//! ignored, so neither a crash nor a full disk does harm.

use std::{
    collections::VecDeque,
    io::{self, Write},
    path::PathBuf,
};

use bytes::{Buf, BufMut, Bytes};

use crate::{fs, limits};

/// The kind of the files that hold many records, and that go when there are too many.
pub const OUTPUT: &str = "output";

/// A reader holds one file at a time, so they are small.
const FULL: u64 = 64 << 10;

/// So many of the first files always stay, since they say how it all began.
const FIRST_KEPT: usize = 8;
pub const FIRST_BYTES: u64 = FIRST_KEPT as u64 * FULL;

#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub number: u64,
    pub content: Bytes,
}

/// Records as they lie in a file.
struct Records(Bytes);

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Segments(pub PathBuf);

pub struct Appender {
    segments: Segments,
    open: Option<fs_err::File>,
    /// The files of output with their sizes, oldest first.
    files: VecDeque<(PathBuf, u64)>,
    bytes: u64,
}

impl Record {
    fn write_to(&self, buffer: &mut Vec<u8>) {
        buffer.put_u32(self.content.len() as u32);
        buffer.put_u64(self.number);
        buffer.put_slice(&self.content);
    }
}

impl Iterator for Records {
    type Item = Record;

    fn next(&mut self) -> Option<Record> {
        let mut rest = std::mem::take(&mut self.0);
        let (length, number) = (rest.try_get_u32().ok()? as usize, rest.try_get_u64().ok()?);
        // A power cut can leave zeros at the end of a file.
        let is_whole = number.cast_signed() > 0 && length <= rest.len();
        let content = is_whole.then(|| rest.split_to(length))?;
        self.0 = rest;
        Some(Record { number, content })
    }
}

impl Segments {
    /// The first few records beyond this number. Those that were dropped are passed over.
    pub fn after(&self, number: u64) -> io::Result<VecDeque<Record>> {
        let next = read(&self.path(number + 1, OUTPUT), number)?;
        if !next.is_empty() {
            return Ok(next);
        }
        let found = self.search(number)?;
        match found.front() {
            // A listing can miss a file that is made meanwhile, and yet show its successor.
            Some(first) if first.number > number + 1 => self.search(number),
            _ => Ok(found),
        }
    }

    pub fn last(&self) -> io::Result<Option<Record>> {
        self.newest(|_, _| true)
    }

    /// The newest record of one of these kinds whose number is at most `up_to`.
    pub fn last_of(&self, kinds: &[&str], up_to: u64) -> io::Result<Option<Record>> {
        self.newest(|first, kind| first <= up_to && kinds.contains(&kind))
    }

    fn newest(&self, wanted: impl Fn(u64, &str) -> bool) -> io::Result<Option<Record>> {
        for (first, kind) in self.files()?.into_iter().rev() {
            if wanted(first, &kind)
                && let Some(last) = read(&self.path(first, &kind), 0)?.pop_back()
            {
                return Ok(Some(last));
            }
        }
        Ok(None)
    }

    fn search(&self, number: u64) -> io::Result<VecDeque<Record>> {
        let files = self.files()?;
        let begun = files.partition_point(|(first, _)| *first <= number + 1);
        for (first, kind) in &files[begun.saturating_sub(1)..] {
            if *first > number || kind == OUTPUT {
                let records = read(&self.path(*first, kind), number)?;
                if !records.is_empty() {
                    return Ok(records);
                }
            }
        }
        Ok(VecDeque::new())
    }

    /// The first number and the kind of each file, in order.
    fn files(&self) -> io::Result<Vec<(u64, String)>> {
        let parse = |path: &PathBuf| {
            let name = fs::file_name(path);
            let (first, kind) = name.split_once('.')?;
            Some((first.parse().ok()?, kind.to_owned()))
        };
        let mut files = Vec::from_iter(fs::children(&self.0)?.iter().filter_map(parse));
        files.sort();
        Ok(files)
    }

    fn path(&self, first: u64, kind: &str) -> PathBuf {
        self.0.join(format!("{first}.{kind}"))
    }
}

fn read(path: &std::path::Path, after: u64) -> io::Result<VecDeque<Record>> {
    Ok(decode(
        fs::read_optional(path)?.unwrap_or_default().into(),
        after,
    ))
}

/// The content of a file with these records.
pub fn encode(records: &[Record]) -> Vec<u8> {
    let mut buffer = Vec::new();
    records.iter().for_each(|it| it.write_to(&mut buffer));
    buffer
}

/// A file's records beyond this number.
pub fn decode(file: Bytes, after: u64) -> VecDeque<Record> {
    Records(file).filter(|it| it.number > after).collect()
}

impl Appender {
    pub fn new(segments: Segments) -> Self {
        Self {
            segments,
            open: None,
            files: VecDeque::new(),
            bytes: 0,
        }
    }

    /// Adds records of output, in one write. Older ones go to make room.
    pub fn append(&mut self, records: &[Record]) -> io::Result<()> {
        let Some(first) = records.first() else {
            return Ok(());
        };
        let buffer = encode(records);
        // After an error it stays closed, so nothing is written behind half a record.
        let mut file = match self.open.take() {
            Some(file) => file,
            None => self.begin_file(first.number)?,
        };
        file.write_all(&buffer)?;
        self.bytes += buffer.len() as u64;
        if let Some((_, size)) = self.files.back_mut() {
            *size += buffer.len() as u64;
            self.open = (*size < FULL).then_some(file);
        }
        self.make_room()
    }

    /// Adds a record that is never dropped, durably.
    pub fn keep(&mut self, kind: &str, record: &Record) -> io::Result<()> {
        let mut buffer = Vec::new();
        record.write_to(&mut buffer);
        self.open = None;
        fs::create_private_dir(&self.segments.0)?;
        fs::write_durably(&self.segments.path(record.number, kind), &buffer)
    }

    fn begin_file(&mut self, first: u64) -> io::Result<fs_err::File> {
        let path = self.segments.path(first, OUTPUT);
        fs::create_private_dir(&self.segments.0)?;
        let file = fs::private_file().truncate(true).open(&path)?;
        self.files.pop_back_if(|(failed, _)| *failed == path);
        self.files.push_back((path, 0));
        Ok(file)
    }

    fn make_room(&mut self) -> io::Result<()> {
        while self.bytes > limits::KEPT_OUTPUT
            && self.files.len() > FIRST_KEPT + 1
            && let Some((path, size)) = self.files.remove(FIRST_KEPT)
        {
            self.bytes -= size;
            fs::remove_all(&path)?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn record(number: u64, size: usize) -> Record {
        let content = vec![number as u8; size].into();
        Record { number, content }
    }

    fn all_after(segments: &Segments, mut number: u64) -> Vec<u64> {
        let mut numbers = Vec::new();
        loop {
            let records = segments.after(number).unwrap();
            let Some(last) = records.back() else {
                return numbers;
            };
            number = last.number;
            numbers.extend(records.iter().map(|record| record.number));
        }
    }

    #[test]
    fn a_flood_loses_its_middle_but_for_what_is_kept() {
        let dir = tempfile::tempdir().unwrap();
        let segments = Segments(dir.path().into());
        let mut appender = Appender::new(segments.clone());
        for number in 1..=100 {
            match number {
                20 => appender.keep("reply", &record(number, 1)),
                _ => appender.append(&[record(number, (1 << 20) - 12)]),
            }
            .unwrap();
        }
        let expected = (1..=8).chain([20]).chain(45..=100);
        assert_eq!(all_after(&segments, 0), Vec::from_iter(expected));
        let reply = |up_to| segments.last_of(&["reply"], up_to).unwrap();
        assert_eq!((reply(19), reply(99)), (None, Some(record(20, 1))));
    }

    #[test]
    fn a_file_that_is_cut_anywhere_is_continued_by_the_next_writer() {
        for length in 0..=3 * 16 {
            let dir = tempfile::tempdir().unwrap();
            let segments = Segments(dir.path().into());
            let records = [1, 2, 3, 4].map(|number| record(number, 4));
            let append = |some| Appender::new(segments.clone()).append(some).unwrap();
            append(&records[..3]);
            let file = fs::private_file().open(dir.path().join("1.output"));
            file.unwrap().set_len(length).unwrap();

            let last = segments.last().unwrap().map_or(0, |last| last.number);
            assert_eq!(last, length / 16);
            append(&records[last as usize..]);
            for after in 0..=4 {
                assert_eq!(all_after(&segments, after), Vec::from_iter(after + 1..=4));
            }
        }
    }
}
