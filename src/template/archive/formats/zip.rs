//! Reads the entries of a zip.

use std::io::Read;

use memchr::memmem;

use crate::{
    limits,
    template::archive::{
        entries::{Archive, Entry, Kind, Limits, Visit},
        error::UnpackError,
    },
};

pub fn read(archive: &Archive<'_>, visit: Visit<'_>) -> Result<(), UnpackError> {
    check_index(archive)?;
    let mut zip = zip::ZipArchive::new(archive.input()).map_err(UnpackError::malformed)?;
    let mut unclaimed = archive.bytes.len() as u64;
    for index in 0..zip.len() {
        let mut file = zip.by_index(index).map_err(UnpackError::malformed)?;
        // Entries that shared their bytes would have them read any number of times.
        let header = (file.data_start().unwrap_or(0)).saturating_sub(file.header_start());
        unclaimed = (unclaimed.checked_sub(header.saturating_add(file.compressed_size())))
            .ok_or_else(|| UnpackError::malformed("its entries overlap"))?;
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

/// The reader indexes every entry before it shows one, so what that would take is estimated first.
fn check_index(archive: &Archive<'_>) -> Result<(), UnpackError> {
    let (bytes, limit) = (archive.bytes, archive.limits.entries);
    // The margin is for zips inside this one.
    let most = limit.saturating_add(Limits::default().entries);
    let (mut records, mut extra_fields) = (0, 0);
    for length in fields(bytes, b"PK\x01\x02", 30).map(u16::from_le_bytes) {
        records += 1;
        extra_fields += u64::from(length);
    }
    // It reserves room for the count that a large zip declares, unless that is plainly impossible.
    let mut declared = fields(bytes, b"PK\x06\x06", 32).map(u64::from_le_bytes);
    if records > most || declared.any(|count| count > most && count <= bytes.len() as u64) {
        return Err(UnpackError::TooManyEntries { limit });
    }
    let limit = archive.limits.scaled(limits::ARCHIVE_EXTRA_FIELDS);
    if extra_fields > limit {
        let what = "extra fields";
        return Err(UnpackError::TooMuch { what, limit });
    }
    Ok(())
}

/// The field at `offset` of whatever looks like a record with this signature.
fn fields<const N: usize>(
    bytes: &[u8],
    signature: &[u8; 4],
    offset: usize,
) -> impl Iterator<Item = [u8; N]> {
    let starts = memmem::find_iter(bytes, signature);
    starts.filter_map(move |start| bytes.get(start + offset..)?.first_chunk().copied())
}
