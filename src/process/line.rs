//! A line of a command's output, as it travels to the daemon and as it lies in a journal.

use bytes::Bytes;

use super::job::Stream;
use crate::segments::Record;

/// The bits of a record's first byte. The rest is the text.
const STDERR: u8 = 1;
const CUT: u8 = 2;

pub struct Line {
    /// Among the lines of both streams, counting from 1.
    pub number: u64,
    pub stream: Stream,
    /// Without the newline.
    pub text: Bytes,
    /// Whether the line is overlong, and this is its start.
    pub cut: bool,
}

impl Line {
    pub(super) fn content(stream: Stream, cut: bool, text: &[u8]) -> Bytes {
        let flags = (STDERR * u8::from(stream == Stream::Stderr)) | (CUT * u8::from(cut));
        [&[flags], text].concat().into()
    }
}

impl From<Record> for Line {
    fn from(Record { number, content }: Record) -> Self {
        let flags = content.first().copied().unwrap_or_default();
        Self {
            number,
            stream: match flags & STDERR {
                0 => Stream::Stdout,
                _ => Stream::Stderr,
            },
            text: content.slice(content.len().min(1)..),
            cut: flags & CUT != 0,
        }
    }
}
