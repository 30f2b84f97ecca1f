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
    fleet::{RunTable, Upload},
    index::{Filter, Index},
    kept::KeptRun,
    open::OpenRun,
    run::Run,
};
use crate::{
    database::Replica,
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
    fleet: Option<RunTable>,
}

impl Runs {
    pub fn new(data: &DataDir, replica: Option<Arc<Replica>>) -> Self {
        Self {
            parent: data.runs(),
            index: Mutex::default(),
            fleet: replica.map(RunTable::new),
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

    /// Where a run is read by all but its own session.
    pub fn kept(&self, dir: &RunDir) -> Box<dyn KeptRun> {
        match &self.fleet {
            Some(table) => Box::new(table.row(dir)),
            None => Box::new(dir.clone()),
        }
    }

    pub fn find(&self, tenant: &str, id: &str) -> Result<(RunDir, Run), RunError> {
        let dir = self.dir(tenant, id)?;
        let run = match &self.fleet {
            Some(table) => table.newest(&dir)?,
            None => dir.read()?,
        };
        Ok((dir, run.ok_or_else(|| RunError::Unknown(id.into()))?))
    }

    /// `state` is the one that its client sent.
    pub fn create(
        &self,
        mut run: Run,
        state: &[u8],
        events: Arc<EventLog>,
    ) -> Result<OpenRun, RunError> {
        let (dir, staged) = (self.dir(&run.tenant, &run.id)?, RunDir(self.scratch()));
        let lock = Lock::new_dir(&staged.0)?;
        run.owner = self.fleet.as_ref().map(RunTable::new_owner);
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
        let upload = self.upload(&dir);
        let inserted = upload
            .as_ref()
            .map_or(Ok(true), |it| it.insert(&run, state));
        if !matches!(inserted, Ok(true)) {
            self.discard(&dir)?;
            return Err(inserted.map_or_else(RunError::Io, |_| RunError::Exists(run.id)));
        }
        Ok(OpenRun::new(dir, lock, run, events, upload)?)
    }

    /// Takes over a run that has not ended and whose daemon is gone.
    pub fn take(&self, dir: &RunDir, events: Arc<EventLog>) -> io::Result<Option<OpenRun>> {
        self.fetch_if_lost(dir)?;
        let Some(lock) = dir.lock()? else {
            return Ok(None);
        };
        if let Some(table) = &self.fleet {
            table.bring(dir)?;
        }
        let Some(run) = dir.read()?.filter(|run| run.ended.is_none()) else {
            return Ok(None);
        };
        let open = OpenRun::new(dir.clone(), lock, run, events, self.upload(dir))?;
        match open.share()? {
            true => Ok(Some(open)),
            false => self.discard(dir).map(|()| None),
        }
    }

    /// Newest first.
    pub fn page(&self, filter: &Filter, size: usize) -> io::Result<Vec<Run>> {
        match &self.fleet {
            Some(table) => table.page(filter, size),
            None => Ok(self.index()?.page(filter, size)),
        }
    }

    pub fn unended(&self) -> io::Result<Vec<RunDir>> {
        let mut dirs = self.dirs(|run| run.ended.is_none())?;
        if let Some(table) = &self.fleet {
            dirs.extend(
                table
                    .unended()?
                    .iter()
                    .map(|it| RunDir(self.parent.join(it))),
            );
        }
        dirs.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        dirs.dedup();
        Ok(dirs)
    }

    fn dirs(&self, is_wanted: impl Fn(&Run) -> bool) -> io::Result<Vec<RunDir>> {
        let index = self.index()?;
        let wanted = (index.runs.iter()).filter(|(_, run)| run.as_deref().is_some_and(&is_wanted));
        Ok(Vec::from_iter(
            wanted.map(|(name, _)| RunDir(self.parent.join(name))),
        ))
    }

    /// A name for a directory that is removed once nobody holds its lock.
    pub fn scratch(&self) -> PathBuf {
        self.parent.join("tmp").join(Uuid::new_v4().to_string())
    }

    /// Removes a run, unless a daemon has it.
    pub fn remove(&self, dir: &RunDir) -> io::Result<()> {
        self.remove_if(dir, || true)?;
        (self.fleet.as_ref()).map_or(Ok(()), |table| table.row(dir).remove())
    }

    /// Removes the [`Self::scratch`] directories that crashes left.
    pub fn clear_scratch(&self) -> io::Result<()> {
        Lock::remove_unheld(&self.parent.join("tmp"))
    }

    /// Removes the runs that have been kept long enough, and the oldest of those that do not fit.
    pub fn prune(&self, retention: Retention, now: SystemTime) -> io::Result<()> {
        if let Some(table) = &self.fleet {
            self.move_ended_to(table)?;
            table.prune(retention.age, retention.bytes)?;
        }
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

    /// Passes on the orders that other replicas have left in the database.
    pub fn fetch_orders(&self) -> io::Result<()> {
        for (name, order) in self
            .fleet
            .as_ref()
            .map_or(Ok(Vec::new()), RunTable::ordered)?
        {
            match RunDir(self.parent.join(name)).order(order) {
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                ordered => ordered?,
            }
        }
        Ok(())
    }

    fn upload(&self, dir: &RunDir) -> Option<Upload> {
        self.fleet.as_ref().map(|table| table.upload(dir))
    }

    /// Gives a fleet's run a directory here, if its replica is lost and had it elsewhere.
    fn fetch_if_lost(&self, dir: &RunDir) -> io::Result<()> {
        let Some(table) = &self.fleet else {
            return Ok(());
        };
        let (_alone, row) = (table.taking_over.lock(), table.row(dir));
        let Some(lost) = row.unattended()? else {
            return Ok(());
        };
        // One that is here may be from before the run was last taken over.
        self.remove_if(dir, || {
            dir.read()
                .is_ok_and(|it| it.is_some_and(|it| it.copy() != lost.copy()))
        })?;
        if !dir.0.try_exists()? {
            let staged = RunDir(self.scratch());
            let _filling = Lock::new_dir(&staged.0)?;
            if row.take_over(&lost, &staged)? {
                fs_err::rename(&staged.0, &dir.0)?;
            }
        }
        Ok(())
    }

    fn move_ended_to(&self, table: &RunTable) -> io::Result<()> {
        for dir in self.dirs(|run| run.ended.is_some())? {
            let unused = dir.lock()?;
            if unused.is_some() {
                table.bring(&dir)?;
            }
            if dir
                .read()?
                .is_some_and(|run| run.ended.is_some() && run.owner.is_some())
            {
                table.upload(&dir).catch_up()?;
                if unused.is_some() {
                    self.discard(&dir)?;
                }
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
            return self.discard(dir);
        }
        self.index.lock().forget(dir);
        Ok(())
    }

    /// The directory's lock must be held.
    fn discard(&self, dir: &RunDir) -> io::Result<()> {
        let removed = self.scratch();
        fs::create_private_dir(&self.parent.join("tmp"))?;
        fs_err::rename(&dir.0, &removed)?;
        self.index.lock().forget(dir);
        fs::remove_all(&removed)
    }

    fn index(&self) -> io::Result<MutexGuard<'_, Index>> {
        let mut index = self.index.lock();
        index.refresh(&self.parent)?;
        Ok(index)
    }
}
