//! The files that `plan` writes, and the saved plan that `apply` reads.

use std::{
    io::Read,
    path::{Path, PathBuf},
};

use bytes::Bytes;

use super::state_file;
use crate::{cli::failure::Failure, fs, saved_plan};

pub fn read(path: &Path) -> Result<Bytes, Failure> {
    let content = fs_err::read(path).map_err(Failure::usage)?;
    if !content.starts_with(saved_plan::NAME.as_bytes()) {
        let failure = Failure::usage(format!("`{}` is not a saved plan", path.display()));
        return Err(failure.hint("make one with `provisionerd plan --out`"));
    }
    Ok(content.into())
}

pub fn is_one(path: &Path) -> bool {
    let mut start = [0; saved_plan::NAME.len()];
    // Opening a pipe would wait for a writer.
    path.is_file()
        && std::fs::File::open(path).is_ok_and(|mut file| file.read_exact(&mut start).is_ok())
        && start == saved_plan::NAME.as_bytes()
}

/// Where a part of a plan is to go. It is checked before the plan is made.
pub struct Destination(PathBuf);

impl Destination {
    pub fn new(given: &Path, state: &Path) -> Result<Self, Failure> {
        let refuse =
            |why: &str| Failure::usage(format!("cannot write `{}`: {why}", given.display()));
        let path = state_file::resolve(given).map_err(|error| refuse(&error.to_string()))?;
        if path == state {
            Err(refuse("it is the state file"))
        } else if given.exists() && !given.is_file() {
            Err(refuse("it is not a regular file"))
        } else if !path.parent().is_some_and(Path::is_dir) {
            Err(refuse("its directory does not exist"))
        } else {
            Ok(Self(path))
        }
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Atomically, and with mode 0600.
    pub fn write(&self, content: &[u8]) -> std::io::Result<()> {
        fs::write_durably(&self.0, content)
    }
}
