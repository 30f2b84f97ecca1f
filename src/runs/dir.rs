//! The directory of one run. Whichever daemon runs it holds a lock on the directory.

use std::{io, path::PathBuf};

use bytes::Bytes;

use super::run::Run;
use crate::{events::StoredEvents, fs, proto::response, segments::Segments, workdir::Lock};

const RUN: &str = "run.json";
const STATE: &str = "state";

#[derive(Clone, Debug, PartialEq)]
pub struct RunDir(pub(super) PathBuf);

/// What any daemon can ask of the one that has the run. It is an empty file of that name.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Interrupt the running request, and end.
    Cancel,
    /// End once the requests so far are done.
    Close,
}

impl RunDir {
    /// `None` if there is no such run.
    pub fn read(&self) -> io::Result<Option<Run>> {
        let path = self.0.join(RUN);
        let parse = |json: Vec<u8>| {
            serde_json::from_slice(&json).map_err(|error| {
                let problem = format!("`{}` is damaged: {error}", path.display());
                io::Error::new(io::ErrorKind::InvalidData, problem)
            })
        };
        fs::read_optional(&path)?.map(parse).transpose()
    }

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

    pub fn order(&self, order: Order) -> io::Result<()> {
        fs::private_file().open(self.path_of(order)).map(drop)
    }

    pub fn has_order(&self, order: Order) -> bool {
        self.path_of(order).exists()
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

    fn path_of(&self, order: Order) -> PathBuf {
        self.0.join(format!("{order:?}").to_lowercase())
    }
}
