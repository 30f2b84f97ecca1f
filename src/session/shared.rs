//! What all sessions of a daemon share.

use std::{io, sync::Arc};

use parking_lot::Mutex;

use super::{admission::Admission, places::Places, settings::Settings};
use crate::{
    build::BuildContext,
    process::Monitor,
    recovery::{Ledgers, Upkeep},
    runs::Runs,
    workdir::SessionDir,
};

pub struct Shared {
    pub settings: Settings,
    pub context: Arc<BuildContext>,
    pub ledgers: Ledgers,
    pub upkeep: Mutex<Upkeep>,
    pub runs: Runs,
    /// The places for calls that attach to runs.
    pub attached: Places,
    pub admission: Admission,
}

impl Shared {
    /// The monitors of this data directory that have outlived their daemon, by their session's id.
    pub fn orphans(&self) -> io::Result<Vec<(String, Monitor)>> {
        let mut others = SessionDir::ids(&self.context.data)?;
        others.retain(|id| self.admission.session(id).is_none());
        if others.is_empty() {
            return Ok(Vec::new());
        }
        let with_session = |monitor: Monitor| {
            let (session, _) = monitor.mark.split_once('/')?;
            Some((others.iter().find(|id| *id == session)?.clone(), monitor))
        };
        let orphans = Monitor::all()?
            .into_iter()
            .filter(|monitor| monitor.is_orphan);
        Ok(orphans.filter_map(with_session).collect())
    }
}
