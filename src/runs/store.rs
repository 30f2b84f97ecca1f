//! The runs of a data directory: making, finding, taking over and removing them.
//!
//! A run's directory is named by the digest of its tenant and its id. It is made and removed under
//! another name, so it is whole whenever it exists, and of two daemons that make one, one fails.

use std::{
    cmp::Reverse,
    io,
    path::PathBuf,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::{Mutex, MutexGuard};
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{
    dir::RunDir,
    index::{Filter, Index},
    open::OpenRun,
    run::Run,
};
use crate::{
    events::EventLog,
    fs, limits,
    workdir::{DataDir, Lock},
};

/// How long ended runs are kept, and how much of them.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: Duration,
    pub bytes: u64,
}

#[derive(Debug, thiserror::Error)]
pub enum RunError {
    #[error(
        "a run's id must have 1 to {} bytes, and no control character",
        limits::RUN_ID
    )]
    BadId,
    #[error("there is no run {0:?}")]
    Unknown(String),
    #[error("the run {0:?} exists already; attach to it")]
    Exists(String),
    #[error("cannot use the store of runs: {0}")]
    Io(#[from] io::Error),
}

pub struct Runs {
    parent: PathBuf,
    index: Mutex<Index>,
}

impl Runs {
    pub fn new(data: &DataDir) -> Self {
        Self {
            parent: data.runs(),
            index: Mutex::default(),
        }
    }

    pub fn dir(&self, tenant: &str, id: &str) -> Result<RunDir, RunError> {
        if id.is_empty() || id.len() > limits::RUN_ID || id.contains(char::is_control) {
            return Err(RunError::BadId);
        }
        let digest = match tenant {
            "" => Sha256::digest(id),
            _ => Sha256::digest(format!("{tenant}\0{id}")),
        };
        let name = hex::encode(&digest[..16]);
        Ok(RunDir(self.parent.join(name)))
    }

    pub fn find(&self, tenant: &str, id: &str) -> Result<(RunDir, Run), RunError> {
        let dir = self.dir(tenant, id)?;
        let run = dir.read()?.ok_or_else(|| RunError::Unknown(id.into()))?;
        Ok((dir, run))
    }

    /// `state` is the one that its client sent.
    pub fn create(
        &self,
        run: Run,
        state: &[u8],
        events: Arc<EventLog>,
    ) -> Result<OpenRun, RunError> {
        let (dir, staged) = (self.dir(&run.tenant, &run.id)?, RunDir(self.scratch()));
        let lock = Lock::new_dir(&staged.0)?;
        staged.write_state(state)?;
        staged.write(&run)?;
        if let Err(error) = fs_err::rename(&staged.0, &dir.0) {
            fs::remove_all(&staged.0)?;
            return Err(match error.kind() {
                io::ErrorKind::DirectoryNotEmpty | io::ErrorKind::AlreadyExists => {
                    RunError::Exists(run.id)
                }
                _ => error.into(),
            });
        }
        fs::sync_dir(&self.parent)?;
        Ok(OpenRun::new(dir, lock, run, events)?)
    }

    /// Takes over a run that has not ended and whose daemon is gone.
    pub fn take(&self, dir: &RunDir, events: Arc<EventLog>) -> io::Result<Option<OpenRun>> {
        let Some(lock) = dir.lock()? else {
            return Ok(None);
        };
        let run = dir.read()?.filter(|run| run.ended.is_none());
        let open = |run| OpenRun::new(dir.clone(), lock, run, events);
        run.map(open).transpose()
    }

    /// Newest first.
    pub fn page(&self, filter: &Filter, size: usize) -> io::Result<Vec<Run>> {
        Ok(self.index()?.page(filter, size))
    }

    pub fn unended(&self) -> io::Result<Vec<RunDir>> {
        let index = self.index()?;
        let unended = (index.runs.iter())
            .filter(|(_, run)| run.as_ref().is_some_and(|run| run.ended.is_none()));
        Ok(Vec::from_iter(
            unended.map(|(name, _)| RunDir(self.parent.join(name))),
        ))
    }

    /// A name for a directory that is removed once nobody holds its lock.
    pub fn scratch(&self) -> PathBuf {
        self.parent.join("tmp").join(Uuid::new_v4().to_string())
    }

    /// Removes a run, unless a daemon has it.
    pub fn remove(&self, dir: &RunDir) -> io::Result<()> {
        self.remove_if(dir, || true)
    }

    /// Removes the [`Self::scratch`] directories that crashes left.
    pub fn clear_scratch(&self) -> io::Result<()> {
        for dir in fs::children(&self.parent.join("tmp"))? {
            if let Some(_unused) = Lock::exclusive(&dir)? {
                fs::remove_all(&dir)?;
            }
        }
        Ok(())
    }

    /// Removes the runs that have been kept long enough, and the oldest of those that do not fit.
    pub fn prune(&self, retention: Retention, now: SystemTime) -> io::Result<()> {
        let mut kept = 0;
        for (ended, bytes, dir) in self.ended()? {
            kept += bytes;
            let is_old = now.duration_since(ended).is_ok_and(|it| it > retention.age);
            // The newest stays whatever its size, as its client may be on its way back.
            if is_old || (kept > retention.bytes && kept > bytes) {
                // Another daemon may have removed it, and a client used its id again.
                let is_same = |run: Run| run.ended.is_some_and(|it| it.at == ended);
                self.remove_if(&dir, || dir.read().ok().flatten().is_none_or(is_same))?;
            }
        }
        Ok(())
    }

    /// When each has ended, and its size, newest first. A damaged one ended with its last change.
    fn ended(&self) -> io::Result<Vec<(SystemTime, u64, RunDir)>> {
        let mut all = Vec::new();
        for (name, run) in &self.index()?.runs {
            let dir = RunDir(self.parent.join(name));
            match run {
                Some(run) => all.extend(run.ended.as_ref().map(|it| (it.at, it.bytes, dir))),
                None => {
                    let changed = dir.0.metadata().and_then(|it| it.modified());
                    all.extend(changed.ok().map(|changed| (changed, 0, dir)));
                }
            }
        }
        all.sort_unstable_by_key(|(ended, ..)| Reverse(*ended));
        Ok(all)
    }

    fn remove_if(&self, dir: &RunDir, holds: impl FnOnce() -> bool) -> io::Result<()> {
        let Some(_held) = dir.lock()? else {
            return Ok(());
        };
        if holds() {
            let removed = self.scratch();
            fs::create_private_dir(&self.parent.join("tmp"))?;
            fs_err::rename(&dir.0, &removed)?;
            fs::remove_all(&removed)?;
        }
        self.index.lock().forget(dir);
        Ok(())
    }

    fn index(&self) -> io::Result<MutexGuard<'_, Index>> {
        let mut index = self.index.lock();
        index.refresh(&self.parent)?;
        Ok(index)
    }
}
