//! The directory of one run. Whichever daemon runs it holds a lock on the directory.

use std::{collections::VecDeque, io, path::PathBuf, time::Duration};

use bytes::Bytes;

use super::{
    kept::{KeptRun, Order},
    run::Run,
};
use crate::{
    events::{Event, StoredEvents},
    fs,
    proto::response,
    segments::{Record, Segments},
    workdir::Lock,
};

const RUN: &str = "run.json";
const STATE: &str = "state";

#[derive(Clone, Debug, PartialEq)]
pub struct RunDir(pub(super) PathBuf);

impl KeptRun for RunDir {
    fn read(&self) -> io::Result<Option<Run>> {
        let path = self.0.join(RUN);
        let parse = |json: Vec<u8>| {
            serde_json::from_slice(&json).map_err(|error| {
                let problem = format!("`{}` is damaged: {error}", path.display());
                io::Error::new(io::ErrorKind::InvalidData, problem)
            })
        };
        fs::read_optional(&path)?.map(parse).transpose()
    }

    fn events_after(&self, number: u64) -> io::Result<VecDeque<Record>> {
        self.events().0.after(number)
    }

    fn last_sequence(&self) -> io::Result<u64> {
        Ok(self.events().0.last()?.map_or(0, |last| last.number))
    }

    fn last_result(&self, up_to: u64) -> io::Result<Option<Event>> {
        self.events().last_result(up_to)
    }

    /// An order is an empty file.
    fn order(&self, order: Order) -> io::Result<()> {
        fs::private_file().open(self.0.join(order.name())).map(drop)
    }

    fn poll_interval(&self) -> Duration {
        Duration::from_millis(100)
    }
}

impl RunDir {
    pub fn events(&self) -> StoredEvents {
        StoredEvents(Segments(self.0.join("events")))
    }

    /// Where a monitor keeps the running apply's output, in case its daemon dies.
    pub fn journal(&self) -> Segments {
        Segments(self.0.join("journal"))
    }

    /// The state that the run's client holds if it has read every reply.
    pub fn client_state(&self) -> io::Result<Bytes> {
        let result = self.events().last_result(u64::MAX)?;
        match result.and_then(|event| event.response.r#type) {
            Some(response::Type::Apply(applied)) => Ok(applied.state),
            _ => Ok(fs_err::read(self.0.join(STATE))?.into()),
        }
    }

    pub fn has_order(&self, order: Order) -> bool {
        self.0.join(order.name()).exists()
    }

    /// `None` if a daemon has it, or it is gone.
    pub(super) fn lock(&self) -> io::Result<Option<Lock>> {
        Lock::exclusive(&self.0)
    }

    pub(super) fn write(&self, run: &Run) -> io::Result<()> {
        fs::write_durably(&self.0.join(RUN), &serde_json::to_vec(run)?)
    }

    pub(super) fn write_state(&self, state: &[u8]) -> io::Result<()> {
        fs::write_durably(&self.0.join(STATE), state)
    }

    /// Removes what only a running run needs.
    pub(super) fn tidy(&self) -> io::Result<()> {
        fs::remove_all(&self.journal().0)?;
        fs::remove_all(&self.0.join(STATE))
    }

    pub(super) fn bytes(&self) -> u64 {
        let files = walkdir::WalkDir::new(&self.0).into_iter();
        let sizes = files.filter_map(|file| Some(file.ok()?.metadata().ok()?.len()));
        sizes.sum()
    }
}
