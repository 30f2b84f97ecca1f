//! Template archives: tar, gzipped tar and zip.
//!
//! An archive is read twice. The first reading builds its tree in memory, where names, links and
//! limits are checked, so a refused archive has written nothing. The second writes that tree.

mod entries;
mod pack;
mod tree;
mod write;

use std::{io, path::Path};

use bytesize::ByteSize;
pub use pack::pack;
use tree::Tree;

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

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unpacked {
    /// Covers names, modes, link targets and contents; not order, format, times or owners.
    pub digest: [u8; 32],
    pub warnings: Vec<String>,
}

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
    #[error("could not unpack the archive: {0}")]
    Io(#[from] io::Error),
    #[error("unpacking was canceled")]
    Cancelled,
}

impl UnpackError {
    /// The archive exceeds one of the `Limits`.
    pub fn is_limit(&self) -> bool {
        matches!(
            self,
            Self::TooLarge { .. } | Self::TooManyEntries { .. } | Self::TooDeep { .. }
        )
    }

    /// Our disk is at fault, not the archive.
    pub fn is_io(&self) -> bool {
        matches!(self, Self::Io(_))
    }

    fn malformed(cause: impl ToString) -> Self {
        Self::Malformed(crate::secret::printable(&cause.to_string()).into_owned())
    }

    fn refused(name: &[u8], reason: &'static str) -> Self {
        let name = shown(name);
        Self::Refused { name, reason }
    }
}

/// Unpacks a template into an empty directory.
pub fn unpack(
    archive: &[u8],
    into: &Path,
    limits: &Limits,
    cancelled: &dyn Fn() -> bool,
) -> Result<Unpacked, UnpackError> {
    let archive = entries::Archive::new(archive, limits, cancelled);
    let mut tree = Tree::read(&archive)?;
    tree.strip_top_folder();
    tree.leave_out("state comes from the request", is_state);
    tree.leave_out("init makes it anew", |name| {
        is_within(name, b".terraform") && !is_module_file(name)
    });
    tree.drop_escaping_links(cancelled)?;
    write::write(&archive, tree, into)
}

/// Lays the `module_files` of an earlier Plan over an unpacked template.
pub fn unpack_modules(
    archive: &[u8],
    into: &Path,
    limits: &Limits,
    cancelled: &dyn Fn() -> bool,
) -> Result<Unpacked, UnpackError> {
    let archive = entries::Archive::new(archive, limits, cancelled);
    let mut tree = Tree::read(&archive)?;
    tree.leave_out("it is not under .terraform/modules", |name| {
        !is_module_file(name)
    });
    tree.drop_all_links();
    write::write(&archive, tree, into)
}

/// Whether a name relative to a template's root is one of the engine's state files.
fn is_state(name: &[u8]) -> bool {
    let state: [&[u8]; 5] = [
        b"terraform.tfstate",
        b"terraform.tfstate.backup",
        b"terraform.tfstate.d",
        b".terraform.tfstate.lock.info",
        b"errored.tfstate",
    ];
    state.iter().any(|state| is_within(name, state))
}

fn is_module_file(name: &[u8]) -> bool {
    is_within(name, b".terraform/modules")
}

/// Whether `name` is `top` or lies below it.
fn is_within(name: &[u8], top: &[u8]) -> bool {
    matches!(name.strip_prefix(top), Some([] | [b'/', ..]))
}

/// A name as messages give it.
fn shown(name: &[u8]) -> String {
    const LONGEST: usize = 300;
    let more = if name.len() > LONGEST { "..." } else { "" };
    String::from_utf8_lossy(&name[..name.len().min(LONGEST)]).into_owned() + more
}

#[cfg(test)]
mod tests;
