//! Reads stdout and stderr, each in its own thread, and cuts them into lines.

use std::{
    fs::File,
    io::{self, PipeReader, PipeWriter, Read},
    thread,
};

use bytes::Bytes;
use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags, poll},
    io::{Errno, ioctl_fionread, read},
};

use super::{hooks::Hooks, lines::Lines, spool::Spool};
use crate::{
    limits,
    process::{
        job::{Job, Stream},
        line::Line,
    },
};

const CHUNK: usize = 64 << 10;

pub struct Pipes<'a, C> {
    sinks: Sinks<'a, C>,
    /// Closing the writer tells the readers that the command is over.
    over: (PipeReader, PipeWriter),
}

struct Sinks<'a, C> {
    hooks: &'a C,
    spool: &'a Spool,
    job: &'a Job,
    lines: Lines<'a>,
}

impl<'a, C: Hooks> Pipes<'a, C> {
    pub fn new(job: &'a Job, hooks: &'a C, spool: &'a Spool) -> io::Result<Self> {
        let sinks = Sinks {
            hooks,
            spool,
            job,
            lines: Lines::new(job, spool),
        };
        sinks.transcribe(format!("$ {} {}\n", job.program_name(), job.args.join(" ")).as_bytes());
        Ok(Self {
            sinks,
            over: io::pipe()?,
        })
    }

    /// Reads while `command` runs, then takes what the pipes still hold. It does not wait for them
    /// to close, since a process that could not be killed may have them open.
    pub fn read_during<T>(self, [stdout, stderr]: [File; 2], command: impl FnOnce() -> T) -> T {
        let Self {
            sinks,
            over: (over, running),
        } = self;
        thread::scope(|scope| {
            scope.spawn(|| match sinks.job.captures_stdout {
                true => drain(stdout, &over, |bytes| sinks.spool.send_captured(bytes)),
                false => sinks.read_lines(Stream::Stdout, stdout, &over),
            });
            scope.spawn(|| sinks.read_lines(Stream::Stderr, stderr, &over));
            let _running = running;
            command()
        })
    }
}

impl<C: Hooks> Sinks<'_, C> {
    fn read_lines(&self, stream: Stream, pipe: File, over: &PipeReader) {
        let mut splitter = Splitter::default();
        let mut feed = |bytes: &[u8]| {
            let (mut lines, mut whole) = (Vec::new(), Vec::new());
            splitter.feed(bytes, |piece| {
                self.take(stream, piece, &mut lines, &mut whole)
            });
            self.transcribe(&whole);
            self.lines.send(lines);
        };
        drain(pipe, over, &mut feed);
        // This ends a last line that has no newline of its own.
        feed(b"\n");
    }

    fn transcribe(&self, text: &[u8]) {
        if let Some(transcript) = self.job.transcript.as_ref().filter(|_| !text.is_empty()) {
            transcript.append(&self.job.masker.mask_bytes(text));
        }
    }

    fn take(&self, stream: Stream, piece: Piece, lines: &mut Vec<Bytes>, whole: &mut Vec<u8>) {
        let blank = piece.starts_line && piece.text.is_empty();
        if blank || !self.hooks.observe(stream, piece.text, piece.ends_line) {
            return;
        }
        if self.job.transcript.is_some() {
            whole.extend_from_slice(piece.text);
            whole.extend(piece.ends_line.then_some(b'\n'));
        }
        if piece.starts_line {
            lines.push(Line::content(stream, !piece.ends_line, piece.text));
        }
    }
}

fn drain(pipe: File, over: &PipeReader, mut consume: impl FnMut(&[u8])) {
    // Left unfilled, it takes only the memory that the output needs.
    let mut chunk = Vec::with_capacity(CHUNK);
    loop {
        let mut watched = [
            PollFd::new(&pipe, PollFlags::IN),
            PollFd::new(over, PollFlags::IN),
        ];
        if poll(&mut watched, None).is_err() {
            continue;
        }
        if !watched[1].revents().is_empty() {
            let mut rest = Vec::new();
            let held = ioctl_fionread(&pipe).unwrap_or(0);
            let _ = pipe.take(held).read_to_end(&mut rest);
            return consume(&rest);
        }
        chunk.clear();
        match read(&pipe, spare_capacity(&mut chunk)) {
            Ok(0) => return,
            Ok(_) => consume(&chunk),
            Err(Errno::INTR) => {}
            Err(_) => return,
        }
    }
}

/// A line, or a part of an overlong one.
struct Piece<'a> {
    text: &'a [u8],
    starts_line: bool,
    ends_line: bool,
}

#[derive(Default)]
struct Splitter {
    pending: Vec<u8>,
    continues: bool,
}

impl Splitter {
    fn feed(&mut self, mut bytes: &[u8], mut emit: impl FnMut(Piece)) {
        while !bytes.is_empty() {
            let newline = memchr::memchr(b'\n', bytes);
            self.pending
                .extend_from_slice(&bytes[..newline.unwrap_or(bytes.len())]);
            bytes = newline.map_or(&[], |at| &bytes[at + 1..]);
            if newline.is_some() || self.pending.len() >= limits::OUTPUT_LINE {
                emit(Piece {
                    text: &self.pending,
                    starts_line: !self.continues,
                    ends_line: newline.is_some(),
                });
                self.continues = newline.is_none();
                self.pending.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), ..Config::default() })]

        #[test]
        fn lines_do_not_depend_on_how_the_bytes_arrive(text in "[ab\\n]{0,60}", size in 1..20usize) {
            let (mut splitter, mut lines) = (Splitter::default(), Vec::new());
            for chunk in text.as_bytes().chunks(size).chain([&b"\n"[..]]) {
                splitter.feed(chunk, |piece| lines.push(String::from_utf8(piece.text.to_vec()).unwrap()));
            }
            prop_assert_eq!(lines, text.split('\n').collect::<Vec<_>>());
        }
    }

    #[test]
    fn an_overlong_line_comes_in_bounded_pieces() {
        let (mut splitter, mut pieces) = (Splitter::default(), Vec::new());
        let text = [&vec![b'x'; limits::OUTPUT_LINE + 5][..], b"\nshort\n"].concat();
        for chunk in text.chunks(CHUNK) {
            splitter.feed(chunk, |piece| {
                pieces.push((piece.text.len(), piece.starts_line, piece.ends_line))
            });
        }
        assert_eq!(
            pieces,
            [
                (limits::OUTPUT_LINE, true, false),
                (5, false, true),
                (5, true, true)
            ]
        );
    }
}
