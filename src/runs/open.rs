//! A run in the hands of this daemon.

use std::{io, sync::Arc, time::SystemTime};

use parking_lot::{Mutex, MutexGuard};
use tokio::sync::Notify;

use super::{
    dir::RunDir,
    fleet::Upload,
    run::{Ended, Run, Verdict},
};
use crate::{
    events::{End, EventLog},
    fs,
    segments::Segments,
    workdir::Lock,
};

pub struct OpenRun {
    pub dir: RunDir,
    events: Arc<EventLog>,
    run: Mutex<Run>,
    /// Locked before `run`. `None` once the run has been let go.
    held: Mutex<Option<Held>>,
    /// Only in a fleet. Locked first.
    upload: Option<Mutex<Upload>>,
    changed: Notify,
}

struct Held {
    saved: Run,
    _lock: Lock,
}

impl OpenRun {
    /// From now on `events`, which must be empty, goes on from the run's stored events.
    pub(super) fn new(
        dir: RunDir,
        lock: Lock,
        run: Run,
        events: Arc<EventLog>,
        upload: Option<Upload>,
    ) -> io::Result<Self> {
        events.continue_in(dir.events(), dir.events().last()?.as_ref());
        let held = Held {
            saved: run.clone(),
            _lock: lock,
        };
        Ok(Self {
            dir,
            events,
            run: Mutex::new(run),
            held: Mutex::new(Some(held)),
            upload: upload.map(Mutex::new),
            changed: Notify::new(),
        })
    }

    /// A change reaches the disk with the next [`Self::save`].
    pub fn run(&self) -> MutexGuard<'_, Run> {
        self.run.lock()
    }

    /// Stores the events and then the run, which thus never speaks of events that are not there.
    pub fn save(&self) -> io::Result<()> {
        let mut held = self.held.lock();
        let Some(held) = held.as_mut() else {
            return Ok(());
        };
        let run = self.run().clone();
        self.events.store()?;
        if run != held.saved {
            self.dir.write(&run)?;
            held.saved = run;
            self.changed.notify_one();
        }
        Ok(())
    }

    pub fn is_in_fleet(&self) -> bool {
        self.upload.is_some()
    }

    /// Waits until more than its events has been saved.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }

    /// Uploads what has been saved. Returns false if another replica has taken the run over.
    pub fn share(&self) -> io::Result<bool> {
        let Some(mut upload) = self.upload.as_ref().map(Mutex::lock) else {
            return Ok(true);
        };
        if !upload.has(&self.run(), self.events.last()) {
            upload.catch_up()?;
        }
        Ok(!upload.is_refused())
    }

    /// Notes that an engine is about to apply, and returns an empty journal for its output.
    pub fn begin_apply(&self, entry: &str) -> io::Result<Segments> {
        fs::remove_all(&self.dir.journal().0)?;
        if let Some(working) = &mut self.run().working {
            working.entry = Some(entry.into());
        }
        self.save()?;
        match self.share()? {
            true => Ok(self.dir.journal()),
            false => Err(io::Error::other("another replica has taken the run over")),
        }
    }

    /// Stores the end, and lets the run go. After an error it is left for a daemon to adopt.
    pub fn end(&self, verdict: Verdict, end: &End) -> io::Result<()> {
        let status = end.as_ref().err();
        let saved = self.save().and_then(|()| {
            fs::remove_all(&self.dir.journal().0)?;
            let ended = Ended {
                at: SystemTime::now(),
                verdict,
                code: status.map_or(0, |status| status.code().into()),
                message: status.map(|it| it.message().into()).unwrap_or_default(),
                last_sequence: self.events.last(),
                bytes: self.dir.bytes(),
            };
            self.run().ended = Some(ended);
            self.save()?;
            self.dir.tidy()
        });
        // Upkeep uploads what is left, and removes the directory once no call can be reading it.
        let _ = self.share();
        if saved.is_err() || !self.is_in_fleet() {
            *self.held.lock() = None;
        }
        saved
    }
}
