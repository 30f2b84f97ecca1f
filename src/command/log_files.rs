//! The files that keep each build's whole output.

use std::{
    io,
    path::PathBuf,
    time::{Duration, SystemTime},
};

use crate::{fs, process::Transcript};

/// The directory as a whole may hold this many times the limit for one build.
const BUILDS_AT_LIMIT: u64 = 10;

#[derive(Clone, Debug)]
pub struct BuildLogs {
    pub dir: PathBuf,
    /// For one build.
    pub max_bytes: u64,
    pub max_age: Duration,
}

impl BuildLogs {
    pub fn transcript(&self, session_id: &str) -> Transcript {
        let path = self.dir.join(format!("build-{session_id}.log"));
        Transcript {
            path,
            max_bytes: self.max_bytes,
        }
    }

    /// Removes logs that are too old, and the oldest of the rest until they fit.
    pub fn prune(&self) -> io::Result<()> {
        let mut logs: Vec<(SystemTime, u64, PathBuf)> = Vec::new();
        for path in fs::children(&self.dir)? {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let ours =
                name.starts_with("build-") && (name.ends_with(".log") || name.ends_with(".log.1"));
            if ours && let Ok(file) = path.metadata() {
                logs.push((file.modified()?, file.len(), path));
            }
        }
        logs.sort();
        let mut kept = 0;
        for (written, bytes, path) in logs.into_iter().rev() {
            kept += bytes;
            let expired = written.elapsed().is_ok_and(|age| age > self.max_age);
            if expired || kept > self.max_bytes.saturating_mul(BUILDS_AT_LIMIT) {
                fs::remove_all(&path)?;
            }
        }
        Ok(())
    }
}
