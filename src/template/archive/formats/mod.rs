//! Tells an archive's format, and reads its entries.

mod gzip;
mod tar;
mod zip;

use self::gzip::Gzip;
use super::{
    entries::{Archive, Visit},
    error::UnpackError,
};

impl Archive<'_> {
    pub fn for_each(&self, visit: Visit<'_>) -> Result<(), UnpackError> {
        let unsupported = |format| Err(UnpackError::malformed(format!("it is {format}")));
        let result = match self.bytes {
            plain if plain.get(257..262) == Some(b"ustar") => tar::read(self, plain, visit),
            [0x1f, 0x8b, ..] => tar::read(self, Gzip::new(self), visit),
            // A zip begins with an entry, with its end, or with the mark of one that might be split.
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] | [b'P', b'K', 7, 8, ..] => {
                zip::read(self, visit)
            }
            [0xfd, b'7', b'z', b'X', b'Z', ..] => unsupported("compressed with xz"),
            [0x28, 0xb5, 0x2f, 0xfd, ..] => unsupported("compressed with zstd"),
            [b'B', b'Z', b'h', ..] => unsupported("compressed with bzip2"),
            plain => tar::read(self, plain, visit),
        };
        self.go_on().and(result)
    }
}
