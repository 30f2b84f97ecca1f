//! Appends a command's whole output to a file, masked and capped.

use std::{io::Write, path::PathBuf};

use fs_err::File;

use parking_lot::Mutex;

use crate::{fs, process::job::Job, secret::Masker};

/// A full file is renamed to end in `.1` and begun anew, so the end of the output, which says how a
/// build died, is always kept. Failures are ignored: no log is worth a build.
pub struct TranscriptFile {
    path: PathBuf,
    max_bytes: u64,
    masker: Masker,
    file: Mutex<File>,
}

impl TranscriptFile {
    pub fn open(job: &Job) -> Option<Self> {
        let settings = job.transcript.as_ref()?;
        let transcript = Self {
            file: Mutex::new(fs::private_file().append(true).open(&settings.path).ok()?),
            path: settings.path.clone(),
            max_bytes: settings.max_bytes,
            masker: Masker::new(&settings.secrets),
        };
        transcript.append(format!("$ {} {}\n", job.program_name(), job.args.join(" ")).as_bytes());
        Some(transcript)
    }

    pub fn append(&self, text: &[u8]) {
        let text = self.masker.mask_bytes(text);
        let mut file = self.file.lock();
        let length = file.metadata().map_or(0, |file| file.len());
        if length + text.len() as u64 > self.max_bytes / 2
            && fs_err::rename(&self.path, self.path.with_added_extension("1")).is_ok()
            && let Ok(fresh) = fs::private_file().append(true).open(&self.path)
        {
            *file = fresh;
        }
        let _ = file.write_all(&text);
    }
}
