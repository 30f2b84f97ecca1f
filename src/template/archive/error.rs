//! Why an archive was not unpacked.

use std::io;

use bytesize::ByteSize;

#[derive(Debug, thiserror::Error)]
pub enum UnpackError {
    #[error("the archive is not a readable tar, gzipped tar or zip: {0}")]
    Malformed(String),
    #[error("the archive's entry {name:?} is refused: {reason}")]
    Refused { name: String, reason: &'static str },
    #[error("with {name:?} the archive expands to more than the limit of {}", ByteSize(*limit))]
    TooLarge { name: String, limit: u64 },
    #[error("the archive has more than the limit of {limit} entries")]
    TooManyEntries { limit: u64 },
    #[error("the archive's entry {name:?} lies deeper than the limit of {limit} levels")]
    TooDeep { name: String, limit: usize },
    #[error("the archive's {what} take more than the limit of {}", ByteSize(*limit))]
    TooMuch { what: &'static str, limit: u64 },
    #[error(
        "the template has no configuration at its top, but {folder:?} has; send that folder alone, or name it as root_directory"
    )]
    Misplaced { folder: String },
    #[error(
        "root_directory is {folder:?}, but the archive has no such folder with configuration files in it"
    )]
    NoRoot { folder: String },
    #[error("could not unpack the archive: {0}")]
    Io(#[from] io::Error),
    #[error("unpacking was canceled")]
    Cancelled,
}

impl UnpackError {
    /// The archive exceeds one of the `Limits`.
    #[cfg(test)]
    pub fn is_limit(&self) -> bool {
        matches!(
            self,
            Self::TooLarge { .. }
                | Self::TooManyEntries { .. }
                | Self::TooDeep { .. }
                | Self::TooMuch { .. }
        )
    }

    /// Our disk is at fault, not the archive.
    pub fn is_io(&self) -> bool {
        matches!(self, Self::Io(_))
    }

    pub(super) fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(crate::secret::printable(&cause.to_string()).into_owned())
    }

    pub(super) fn refused(name: &[u8], reason: &'static str) -> Self {
        let name = shown(name);
        Self::Refused { name, reason }
    }
}

/// A name as messages give it.
pub fn shown(name: &[u8]) -> String {
    const LONGEST: usize = 300;
    let more = if name.len() > LONGEST { "..." } else { "" };
    String::from_utf8_lossy(&name[..name.len().min(LONGEST)]).into_owned() + more
}
