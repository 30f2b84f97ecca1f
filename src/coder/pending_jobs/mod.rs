//! The jobs that this daemon has taken and not yet reported, on disk.
//!
//! No call lists a daemon's jobs, so this is all that a restart has to go by. Each job has a
//! directory with a `job.json`. Whoever works on the job holds a lock on the directory, which lets
//! daemons share a data directory.

mod shared;
mod stored;

use std::{
    io,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use parking_lot::{Mutex, MutexGuard};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

pub use shared::SharedJobs;
pub use stored::{Owner, Progress, StoredJob};

use crate::{fs, task::blocking, workdir::Lock};

const FILE: &str = "job.json";
/// The number of the last response that the server has, in 8 big-endian bytes.
const LOGGED: &str = "logged-v1";
/// Says that a fleet has had the job, so that one which it no longer has is over.
const SHARED: &str = "shared";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-');

/// A directory without that file is another daemon's newest job, or at this age a crash's leftover.
const ABANDONED_AFTER: Duration = Duration::from_secs(3600);

pub struct PendingJobs {
    dir: PathBuf,
    shared: Option<SharedJobs>,
}

impl PendingJobs {
    pub fn open(data_dir: &Path, shared: Option<SharedJobs>) -> io::Result<Self> {
        let dir = data_dir.join("coder");
        fs::create_private_dir(&dir)?;
        Ok(Self { dir, shared })
    }

    /// An entry for a job that was just acquired. It reaches the disk with its first `save`.
    pub fn entry(&self, stored: StoredJob) -> Entry {
        let name = utf8_percent_encode(&stored.job_id, ESCAPED).to_string();
        Entry::new(self.place(self.dir.join(name), None), stored)
    }

    /// Takes over the entries that no running daemon holds. Unreadable ones stay where they are.
    pub fn unfinished(&self) -> io::Result<Vec<Entry>> {
        let claim = |dir: PathBuf| {
            self.claim(&dir).unwrap_or_else(|error| {
                tracing::warn!(path = %dir.display(), %error, "cannot read the record of a job");
                None
            })
        };
        let dirs = fs::children(&self.dir)?;
        Ok(dirs.into_iter().filter_map(claim).collect())
    }

    /// Takes over the jobs of a fleet's lost replicas, and forgets there what is over here.
    pub fn of_lost_replicas(&self) -> io::Result<Vec<Entry>> {
        let Some(shared) = &self.shared else {
            return Ok(Vec::new());
        };
        for name in shared.own()? {
            if !self.dir.join(&name).try_exists()? {
                shared.remove(&name)?;
            }
        }
        let adopt = |name: String| {
            self.adopt(shared, &name).unwrap_or_else(|error| {
                tracing::warn!(name, %error, "cannot take over a lost replica's job");
                None
            })
        };
        Ok(shared.orphans()?.into_iter().filter_map(adopt).collect())
    }

    fn adopt(&self, shared: &SharedJobs, name: &str) -> io::Result<Option<Entry>> {
        let dir = self.dir.join(name);
        if dir.join(FILE).try_exists()? {
            return self.claim(&dir);
        }
        fs::create_private_dir(&dir)?;
        let Some(lock) = Lock::exclusive(&dir)? else {
            return Ok(None);
        };
        let Some((stored, logged)) = shared.take(name)? else {
            return fs::remove_all(&dir).map(|()| None);
        };
        fs::write_private(&dir.join(SHARED), b"")?;
        fs::write_private(&dir.join(LOGGED), &logged.to_be_bytes())?;
        fs::write_durably(&dir.join(FILE), &serde_json::to_vec(&stored)?)?;
        Ok(Some(Entry::new(self.place(dir, Some(lock)), stored)))
    }

    fn place(&self, dir: PathBuf, lock: Option<Lock>) -> Place {
        Place {
            dir,
            lock,
            shared: self.shared.clone(),
            is_uploaded: false,
        }
    }

    fn claim(&self, dir: &Path) -> io::Result<Option<Entry>> {
        if !dir.join(FILE).exists() {
            let age = fs_err::metadata(dir)?.modified()?.elapsed();
            if age.is_ok_and(|age| age > ABANDONED_AFTER) {
                fs::remove_all(dir)?;
            }
            return Ok(None);
        }
        let Some(lock) = Lock::exclusive(dir)? else {
            return Ok(None);
        };
        let stored = StoredJob::parse(&fs_err::read(dir.join(FILE))?)?;
        let mut place = self.place(dir.to_owned(), Some(lock));
        if !place.share(&stored)? {
            tracing::info!(
                job_id = stored.job_id,
                "another replica has taken a job over"
            );
            return place.remove().map(|()| None);
        }
        Ok(Some(Entry::new(place, stored)))
    }
}

/// One pending job, in memory and on disk.
pub struct Entry {
    stored: Mutex<StoredJob>,
    /// A write keeps this locked to its end, even if its caller stops waiting.
    place: Arc<tokio::sync::Mutex<Place>>,
}

struct Place {
    dir: PathBuf,
    lock: Option<Lock>,
    shared: Option<SharedJobs>,
    /// Whether the fleet has the job's latest progress.
    is_uploaded: bool,
}

impl Entry {
    fn new(place: Place, stored: StoredJob) -> Self {
        Self {
            stored: Mutex::new(stored),
            place: Arc::new(place.into()),
        }
    }

    /// The job in memory. A change reaches the disk with the next `save`.
    pub fn stored(&self) -> MutexGuard<'_, StoredJob> {
        self.stored.lock()
    }

    pub async fn advance(&self, progress: Progress) -> io::Result<()> {
        {
            let mut place = self.place.lock().await;
            (self.stored().progress, place.is_uploaded) = (progress, false);
        }
        self.save().await
    }

    pub async fn save(&self) -> io::Result<()> {
        let mut place = self.place.clone().lock_owned().await;
        let stored = self.stored().clone();
        tokio::task::spawn_blocking(move || place.write(&stored)).await?
    }

    /// Notes how far the server has the log of the job's run.
    pub async fn note_logged(&self, sequence: i64) -> io::Result<()> {
        let path = self.place.lock().await.dir.join(LOGGED);
        blocking(|| {
            fs::private_file()
                .open(path)?
                .file()
                .write_all_at(&sequence.to_be_bytes(), 0)
        })
    }

    /// 0 if that is not known.
    pub async fn logged(&self) -> i64 {
        let place = self.place.lock().await;
        blocking(|| place.logged())
    }

    pub async fn remove(&self) -> io::Result<()> {
        let place = self.place.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || place.remove()).await?
    }
}

impl Place {
    fn logged(&self) -> i64 {
        let bytes = fs_err::read(self.dir.join(LOGGED)).unwrap_or_default();
        bytes.try_into().map_or(0, i64::from_be_bytes)
    }

    fn write(&mut self, stored: &StoredJob) -> io::Result<()> {
        if self.lock.is_none() {
            fs::create_private_dir(&self.dir)?;
            let taken = || io::Error::other(format!("`{}` is in use", self.dir.display()));
            self.lock = Some(Lock::exclusive(&self.dir)?.ok_or_else(taken)?);
            self.sync_name()?;
        }
        fs::write_durably(&self.dir.join(FILE), &serde_json::to_vec(stored)?)?;
        match self.share(stored)? {
            true => Ok(()),
            false => Err(io::Error::other("another replica has taken the job over")),
        }
    }

    /// Returns whether the job is still this daemon's.
    fn share(&mut self, stored: &StoredJob) -> io::Result<bool> {
        let Some(shared) = &self.shared else {
            return Ok(true);
        };
        let (name, mark) = (fs::file_name(&self.dir), self.dir.join(SHARED));
        if self.is_uploaded {
            return shared.save_contact(&name, stored, self.logged());
        }
        self.is_uploaded = shared.save(&name, stored, !mark.try_exists()?)?;
        fs::write_private(&mark, b"")?;
        Ok(self.is_uploaded)
    }

    /// The removal is durable too, or a power cut would have the result sent twice.
    fn remove(&self) -> io::Result<()> {
        if self.lock.is_some() {
            fs::remove_all(&self.dir)?;
            self.sync_name()?;
            if let Some(shared) = &self.shared {
                // The next search for lost replicas' jobs tries again.
                let _ = shared.remove(&fs::file_name(&self.dir));
            }
        }
        Ok(())
    }

    fn sync_name(&self) -> io::Result<()> {
        self.dir.parent().map_or(Ok(()), fs::sync_dir)
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::PermissionsExt;

    use super::*;
    use crate::coder::outcome::Kind;

    fn stored(job_id: &str) -> StoredJob {
        let owner = Owner {
            server: "https://coder.example.com".into(),
            daemon: "one".into(),
        };
        StoredJob::new(owner, job_id.into(), Kind::WorkspaceBuild, "build".into())
    }

    #[tokio::test]
    async fn an_entry_is_private_and_passes_on_only_when_its_holder_is_gone() {
        let data = tempfile::tempdir().unwrap();
        let pending = PendingJobs::open(data.path(), None).unwrap();
        let (stored, file) = (stored("../a b"), "coder/%2E%2E%2Fa%20b/job.json");
        let entry = pending.entry(stored.clone());
        entry.save().await.unwrap();
        let metadata = fs_err::metadata(data.path().join(file)).unwrap();
        assert_eq!(metadata.permissions().mode() & 0o777, 0o600);
        assert!(pending.unfinished().unwrap().is_empty());

        drop(entry);
        // A child that another test forks at this moment holds the lock until it executes.
        let mut attempts = (0..1000).filter_map(|pause| {
            std::thread::sleep(Duration::from_micros(pause * 10));
            pending.unfinished().unwrap().pop()
        });
        let entry = attempts.next().unwrap();
        assert_eq!(*entry.stored(), stored);
        entry.remove().await.unwrap();
        assert!(fs::children(&pending.dir).unwrap().is_empty());
    }

    #[test]
    fn an_unreadable_record_is_left_alone() {
        let data = tempfile::tempdir().unwrap();
        let pending = PendingJobs::open(data.path(), None).unwrap();
        let file = pending.dir.join("job").join(FILE);
        fs::create_private_dir(&pending.dir.join("job")).unwrap();
        fs_err::write(&file, r#"{"version":2}"#).unwrap();
        assert!(pending.unfinished().unwrap().is_empty());
        assert!(file.exists());
    }
}
