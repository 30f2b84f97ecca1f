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

/// Writing it may fail: whoever settles from the file alone also names what it does not list.
#[derive(Debug)]
pub struct CreationLog {
    file: Option<File>,
    /// All that was noted through this value, even if the file could not be written.
    pub noted: Creations,
}

impl Creations {
    pub(super) fn parse(text: &[u8]) -> Self {
        let mut creations = Self::default();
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
        creations
    }

    pub fn add(&mut self, more: &Self) {
        self.begun.extend(more.begun.iter().cloned());
        self.finished.extend(more.finished.iter().cloned());
    }
}

impl CreationLog {
    /// Sets disk space aside, so that the list can be written when the disk has become full.
    pub(super) fn reserve(path: &Path, bytes: u64) -> io::Result<()> {
        let file = fs::private_file().open(path)?;
        match fallocate(&file, FallocateFlags::KEEP_SIZE, 0, bytes.max(1)) {
            Err(rustix::io::Errno::OPNOTSUPP) => Ok(()),
            other => Ok(other?),
        }
    }

    pub(super) fn open(path: &Path) -> Self {
        Self {
            file: fs::private_file().append(true).open(path).ok(),
            noted: Creations::default(),
        }
    }

    pub fn begin(&mut self, address: String) {
        self.append('+', &address);
        self.noted.begun.insert(address);
    }

    pub fn finish(&mut self, address: String) {
        self.append('=', &address);
        self.noted.finished.insert(address);
    }

    fn append(&mut self, sign: char, address: &str) {
        if let Some(file) = &mut self.file {
            let _ =
                file.write_all(format!("{sign}{}\n", serde_json::Value::from(address)).as_bytes());
        }
    }
}
