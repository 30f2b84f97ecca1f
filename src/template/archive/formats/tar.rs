//! Reads the entries of a tar.

use std::{
    cell::Cell,
    io::{self, Cursor, Read},
};

use tar::EntryType;

use crate::{
    limits,
    template::archive::{
        entries::{Archive, Entry, Kind, Visit},
        error::UnpackError,
    },
};

const BLOCK: u64 = 512;

/// The most that may come between two files of a tar. The reader holds such headers in memory.
const LONGEST_HEADERS: u64 = 1 << 20;

/// What the headers of a tar may take on average, beside the limit on its files.
const HEADERS_PER_ENTRY: u64 = 8 << 10;

pub fn read(archive: &Archive<'_>, stream: impl Read, visit: Visit<'_>) -> Result<(), UnpackError> {
    let allowance = Cell::new(LONGEST_HEADERS);
    let headers = archive.limits.entries.saturating_mul(HEADERS_PER_ENTRY);
    let mut tar = tar::Archive::new(Metered {
        stream: without_label(stream).map_err(UnpackError::malformed)?,
        allowance: &allowance,
        total: (archive.limits.expanded_bytes)
            .saturating_add(headers)
            .saturating_add(LONGEST_HEADERS),
        cancelled: archive.cancelled,
    });
    let mut hole_maps = 0;
    for (index, entry) in tar.entries().map_err(UnpackError::malformed)?.enumerate() {
        let mut entry = entry.map_err(|cause| unreadable(index, &cause))?;
        if has_map_of_holes(entry.header()) {
            hole_maps += LONGEST_HEADERS - allowance.get();
        }
        if hole_maps > limits::ARCHIVE_HOLE_MAPS {
            let reason = "there are too many holes; make the archive without --sparse";
            return Err(UnpackError::refused(&entry.path_bytes(), reason));
        }
        if let Some(kind) = kind(&mut entry)? {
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
    io::copy(&mut tar.into_inner(), &mut io::sink()).map_err(UnpackError::malformed)?;
    Ok(())
}

/// GNU tar's volume label is a first header without a size, which the reader would refuse.
fn without_label(mut stream: impl Read) -> io::Result<impl Read> {
    let mut first = Vec::new();
    if stream.by_ref().take(BLOCK).read_to_end(&mut first)? as u64 == BLOCK {
        let header = tar::Header::from_byte_slice(&first).as_old();
        if header.linkflag == *b"V" && header.size == [0; 12] {
            first.clear();
        }
    }
    Ok(Cursor::new(first).chain(stream))
}

fn has_map_of_holes(header: &tar::Header) -> bool {
    header.entry_type().is_gnu_sparse() && header.as_gnu().is_some_and(|gnu| gnu.is_extended())
}

/// The reader's complaint, without the bytes that it quotes.
fn unreadable(index: usize, cause: &io::Error) -> UnpackError {
    let cause = cause.to_string();
    let brief = cause.split(':').next().unwrap_or_default();
    match index {
        0 => UnpackError::malformed(format!("it has no valid first entry ({brief})")),
        _ => UnpackError::malformed(brief),
    }
}

/// `None` for a header that describes the archive and no file.
fn kind(entry: &mut tar::Entry<'_, impl Read>) -> Result<Option<Kind>, UnpackError> {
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
