//! The list of resources whose creation began, written as it happens.
//!
//! A line is `+` or `=` (begun, finished) and an address as a JSON string.

use std::{
    collections::BTreeSet,
    io::{self, Write},
    path::Path,
};

use fs_err::File;
use rustix::fs::{FallocateFlags, fallocate};

use crate::fs;

#[derive(Clone, Debug, Default)]
pub struct Creations {
    pub begun: BTreeSet<String>,
    pub finished: BTreeSet<String>,
}

#[derive(Debug)]
pub struct Journal {
    file: Option<File>,
    /// Complete even if the file could not be written.
    pub creations: Creations,
}

impl Journal {
    /// Sets disk space aside, so that the journal can be written when the disk has become full.
    pub(super) fn reserve(path: &Path, bytes: u64) -> io::Result<()> {
        let file = fs::private_file().open(path)?;
        match fallocate(&file, FallocateFlags::KEEP_SIZE, 0, bytes.max(1)) {
            Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            other => Ok(other?),
        }
    }

    /// Reads what is there, and appends from then on.
    pub(super) fn open(path: &Path) -> Self {
        let mut creations = Creations::default();
        let text = fs_err::read(path).unwrap_or_default();
        for (sign, quoted) in text
            .split(|&byte| byte == b'\n')
            .filter_map(<[u8]>::split_first)
        {
            let set = if *sign == b'+' {
                &mut creations.begun
            } else {
                &mut creations.finished
            };
            set.extend(serde_json::from_slice::<String>(quoted));
        }
        Self {
            file: fs::private_file().append(true).open(path).ok(),
            creations,
        }
    }

    pub fn begin(&mut self, address: String) {
        self.append('+', &address);
        self.creations.begun.insert(address);
    }

    pub fn finish(&mut self, address: String) {
        self.append('=', &address);
        self.creations.finished.insert(address);
    }

    fn append(&mut self, sign: char, address: &str) {
        if let Some(file) = &mut self.file {
            let _ =
                file.write_all(format!("{sign}{}\n", serde_json::Value::from(address)).as_bytes());
        }
    }
}
