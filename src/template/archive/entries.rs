//! Reads the entries of an archive in any of its formats.

use std::{
    cell::Cell,
    io::{self, Cursor, Read},
};

use flate2::bufread::GzDecoder;
use tar::EntryType;

use super::error::UnpackError;
use crate::limits;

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

const GZIP: &[u8] = b"\x1f\x8b";

/// The most that may come between two files of a tar. The reader holds such headers in memory.
const LONGEST_HEADERS: u64 = 1 << 20;

/// What the headers of a tar may take on average, beside the limit on its files.
const HEADERS_PER_ENTRY: u64 = 8 << 10;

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

type Visit<'a> = &'a mut dyn FnMut(Entry<'_>) -> Result<(), UnpackError>;

pub struct Archive<'a> {
    bytes: &'a [u8],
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

    pub fn for_each(&self, visit: Visit<'_>) -> Result<(), UnpackError> {
        let unsupported = |format| Err(UnpackError::malformed(format!("it is {format}")));
        let result = match self.bytes {
            tar if tar.get(257..262) == Some(b"ustar") => self.tar(tar, visit),
            [0x1f, 0x8b, ..] => self.tar(Gzip(GzDecoder::new(self.bytes)), visit),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => self.zip(visit),
            [0xfd, b'7', b'z', b'X', b'Z', ..] => unsupported("compressed with xz"),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => unsupported("compressed with zstd"),
            [b'B', b'Z', b'h', ..] => unsupported("compressed with bzip2"),
            tar => self.tar(tar, visit),
        };
        self.go_on().and(result)
    }

    pub fn go_on(&self) -> Result<(), UnpackError> {
        if (self.cancelled)() {
            return Err(UnpackError::Cancelled);
        }
        Ok(())
    }

    fn tar(&self, stream: impl Read, visit: Visit<'_>) -> Result<(), UnpackError> {
        let allowance = Cell::new(LONGEST_HEADERS);
        let headers = self.limits.entries.saturating_mul(HEADERS_PER_ENTRY);
        let mut archive = tar::Archive::new(Metered {
            stream,
            allowance: &allowance,
            total: (self.limits.expanded_bytes)
                .saturating_add(headers)
                .saturating_add(LONGEST_HEADERS),
            cancelled: self.cancelled,
        });
        let entries = archive.entries().map_err(UnpackError::malformed)?;
        for (index, entry) in entries.enumerate() {
            let mut entry = entry.map_err(|cause| match index {
                0 => UnpackError::malformed(format!(
                    "it has no valid first entry ({})",
                    brief(&cause)
                )),
                _ => UnpackError::malformed(brief(&cause)),
            })?;
            if let Some(kind) = tar_kind(&mut entry)? {
                allowance.set(entry.size().saturating_add(LONGEST_HEADERS));
                visit(Entry {
                    index,
                    name: entry.path_bytes().into_owned(),
                    kind,
                    mode: entry.header().mode().unwrap_or(0),
                    size: entry.size(),
                    content: &mut entry,
                })?;
                io::copy(&mut entry, &mut io::sink()).map_err(UnpackError::malformed)?;
                allowance.set(LONGEST_HEADERS);
            }
        }
        // A gzip stream's checksum comes last.
        allowance.set(u64::MAX);
        io::copy(&mut archive.into_inner(), &mut io::sink()).map_err(UnpackError::malformed)?;
        Ok(())
    }

    fn zip(&self, visit: Visit<'_>) -> Result<(), UnpackError> {
        // The reader indexes every entry before it shows one. The margin is for zips inside this one.
        let limit = self.limits.entries;
        let records = memchr::memmem::find_iter(self.bytes, b"PK\x01\x02").count() as u64;
        if records > limit.saturating_add(Limits::default().entries) {
            return Err(UnpackError::TooManyEntries { limit });
        }
        let mut archive =
            zip::ZipArchive::new(Cursor::new(self.bytes)).map_err(UnpackError::malformed)?;
        for index in 0..archive.len() {
            self.go_on()?;
            let mut file = archive.by_index(index).map_err(UnpackError::malformed)?;
            let name = file.name().map_err(UnpackError::malformed)?;
            // Some Windows tools write their own separator.
            let name = name.replace('\\', "/").into_bytes();
            let kind = if name.ends_with(b"/") {
                Kind::Directory
            } else if file.is_symlink() {
                let mut target = Vec::new();
                // No limit counts these bytes, so only enough are read to tell a target too long.
                let read = file
                    .by_ref()
                    .take(limits::ARCHIVE_NAME as u64 + 1)
                    .read_to_end(&mut target);
                read.map_err(UnpackError::malformed)?;
                Kind::Symlink(target)
            } else {
                Kind::File
            };
            visit(Entry {
                index,
                name,
                kind,
                mode: file.unix_mode().unwrap_or(0o644),
                size: file.size(),
                content: &mut file,
            })?;
        }
        Ok(())
    }
}

/// The reader's complaint, without the bytes that it quotes.
fn brief(cause: &io::Error) -> String {
    let text = cause.to_string();
    text.split(':').next().unwrap_or_default().to_owned()
}

/// `None` for a header that describes the archive and no file.
fn tar_kind(entry: &mut tar::Entry<'_, impl Read>) -> Result<Option<Kind>, UnpackError> {
    let target = || entry.link_name_bytes().unwrap_or_default().into_owned();
    let kind = match entry.header().entry_type() {
        EntryType::XGlobalHeader => return Ok(None),
        other if other.as_byte() == b'V' => return Ok(None),
        EntryType::Directory => Kind::Directory,
        // The oldest tars mark a directory by its name alone.
        EntryType::Regular if entry.path_bytes().ends_with(b"/") => Kind::Directory,
        other if other.as_byte() == b'D' => Kind::Directory,
        EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => Kind::File,
        EntryType::Symlink => Kind::Symlink(target()),
        EntryType::Link => Kind::HardLink(target()),
        _ => return Ok(Some(Kind::Special)),
    };
    // The reader would hand over such a file's map of holes as if it were content.
    let extensions = entry.pax_extensions().map_err(UnpackError::malformed)?;
    let mut extensions = extensions.into_iter().flatten().flatten();
    if extensions.any(|extension| extension.key_bytes().starts_with(b"GNU.sparse.")) {
        let reason = "it is a sparse file in pax form; make the archive without --sparse";
        return Err(UnpackError::refused(&entry.path_bytes(), reason));
    }
    Ok(Some(kind))
}

/// Reads gzip members one after another, and ignores the padding that some tars add after them.
struct Gzip<'a>(GzDecoder<&'a [u8]>);

impl Read for Gzip<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let read = self.0.read(buffer)?;
            let rest = *self.0.get_ref();
            if read > 0 || buffer.is_empty() || !rest.starts_with(GZIP) {
                return Ok(read);
            }
            self.0 = GzDecoder::new(rest);
        }
    }
}

/// Fails a stream that runs on for longer than its entries explain.
struct Metered<'a, R> {
    stream: R,
    allowance: &'a Cell<u64>,
    total: u64,
    cancelled: &'a dyn Fn() -> bool,
}

impl<R: Read> Read for Metered<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.stream.read(buffer)?;
        if read as u64 > self.allowance.get().min(self.total) || (self.cancelled)() {
            return Err(io::Error::other("its headers or padding are far too large"));
        }
        self.allowance.set(self.allowance.get() - read as u64);
        self.total -= read as u64;
        Ok(read)
    }
}
