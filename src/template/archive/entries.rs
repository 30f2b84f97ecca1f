//! An archive, its limits, and what an entry is in any of the formats.

use std::io::{self, Cursor, Read, Seek, SeekFrom};

use super::error::UnpackError;

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The size of all files together.
    pub expanded_bytes: u64,
    /// Files, links and directories, also those that a name only implies.
    pub entries: u64,
    /// The parts of one name.
    pub depth: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            expanded_bytes: 1 << 30,
            entries: 100_000,
            depth: 64,
        }
    }
}

impl Limits {
    /// A limit that suits the default number of entries, raised along with that number.
    pub(super) fn scaled(&self, limit: u64) -> u64 {
        limit.saturating_mul(self.entries.div_ceil(Self::default().entries).max(1))
    }
}

pub struct Entry<'a> {
    /// Its place among the archive's entries.
    pub index: usize,
    pub name: Vec<u8>,
    pub kind: Kind,
    pub mode: u32,
    /// What the archive declares, which `content` may belie.
    pub size: u64,
    pub content: &'a mut dyn Read,
}

pub enum Kind {
    File,
    Directory,
    Symlink(Vec<u8>),
    HardLink(Vec<u8>),
    /// A device, pipe or the like.
    Special,
}

pub type Visit<'a> = &'a mut dyn FnMut(Entry<'_>) -> Result<(), UnpackError>;

pub struct Archive<'a> {
    pub bytes: &'a [u8],
    pub limits: &'a Limits,
    pub cancelled: &'a dyn Fn() -> bool,
}

impl<'a> Archive<'a> {
    pub fn new(bytes: &'a [u8], limits: &'a Limits, cancelled: &'a dyn Fn() -> bool) -> Self {
        Self {
            bytes,
            limits,
            cancelled,
        }
    }

    pub fn go_on(&self) -> Result<(), UnpackError> {
        if (self.cancelled)() {
            return Err(UnpackError::Cancelled);
        }
        Ok(())
    }

    /// The bytes for a decompressor, which can read any number of them without yielding one.
    pub fn input(&self) -> Input<'_> {
        Input(Cursor::new(self.bytes), self)
    }
}

/// Fails once the work is cancelled.
pub struct Input<'a>(Cursor<&'a [u8]>, &'a Archive<'a>);

impl Read for Input<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.go_on().map_err(io::Error::other)?;
        self.0.read(buffer)
    }
}

impl Seek for Input<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.0.seek(to)
    }
}
