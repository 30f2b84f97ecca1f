//! Reads gzip members one after another, and ignores the padding that some tars add after them.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;

use crate::template::archive::entries::{Archive, Input};

/// Some tools begin a member for each file, or for each block of at least this size.
const SMALLEST_BLOCK: u64 = 32 << 10;
const SPARE_MEMBERS: u64 = 1000;

pub struct Gzip<'a> {
    /// `None` after the last.
    member: Option<GzDecoder<BufReader<Input<'a>>>>,
    /// Each takes a new decoder, however small it is.
    members_left: u64,
}

impl<'a> Gzip<'a> {
    pub fn new(archive: &'a Archive<'_>) -> Self {
        let blocks = archive.limits.expanded_bytes / SMALLEST_BLOCK;
        Self {
            member: Some(GzDecoder::new(BufReader::new(archive.input()))),
            members_left: (archive.limits.entries).saturating_add(blocks + SPARE_MEMBERS),
        }
    }
}

impl Read for Gzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.member {
            let read = member.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            if self.members_left == 0 {
                return Err(io::Error::other("it has far too many gzip members"));
            }
            self.members_left -= 1;
            let goes_on = member.get_mut().fill_buf()?.starts_with(&[0x1f]);
            let ended = self.member.take().filter(|_| goes_on);
            self.member = ended.map(|ended| GzDecoder::new(ended.into_inner()));
        }
        Ok(0)
    }
}
