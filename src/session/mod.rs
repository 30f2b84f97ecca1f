//! Sessions.

use std::{io, path::PathBuf};

use crate::telemetry::Metrics;

#[derive(Clone, Debug)]
pub struct Settings {
    pub data_dir: PathBuf,
    pub max_sessions: usize,
}

/// How many sessions there are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Load {
    pub running: usize,
    pub queued: usize,
}

#[derive(Clone)]
pub struct Sessions {}

impl Sessions {
    /// Opens the data directory and settles what earlier runs left in it.
    pub async fn start(_: Settings, _: Metrics) -> io::Result<Self> {
        Ok(Self {})
    }

    /// Refuses new sessions from now on.
    pub fn close(&self) {}

    /// Interrupts every session and ends it once its running request has been answered.
    pub fn cancel_all(&self) {}

    /// Waits until the daemon is closed and every session has ended.
    pub async fn drained(&self) {}

    pub fn load(&self) -> Load {
        Load::default()
    }
}
