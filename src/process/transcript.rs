//! The file that keeps a session's whole output. Its monitors and the daemon all append to it.

use std::{io::Write, path::PathBuf};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::fs;

/// Keeps two threads from each putting a full file aside.
static APPENDING: Mutex<()> = Mutex::new(());

#[derive(Clone, Serialize, Deserialize)]
pub struct Transcript {
    pub path: PathBuf,
    pub max_bytes: u64,
}

impl Transcript {
    /// A full file is renamed to end in `.1` and begun anew, so the end of the output, which says
    /// how a build died, is always kept. Failures are ignored: no log is worth a build.
    pub fn append(&self, masked: &[u8]) {
        let _one_at_a_time = APPENDING.lock();
        let length = self.path.metadata().map_or(0, |file| file.len());
        if length + masked.len() as u64 > self.max_bytes / 2 {
            let _ = fs_err::rename(&self.path, self.path.with_added_extension("1"));
        }
        if let Ok(mut file) = fs::private_file().append(true).open(&self.path) {
            let _ = file.write_all(masked);
        }
    }
}
