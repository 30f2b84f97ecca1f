//! How sessions are limited and what is kept of them.

use std::{path::PathBuf, time::Duration};

use crate::{
    build, database,
    recovery::{Healing, Retention},
    runs,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub data_dir: PathBuf,
    pub max_sessions: usize,
    pub max_queued: usize,
    /// For the messages of all queued sessions together.
    pub max_queued_bytes: u64,
    pub idle_timeout: Duration,
    pub lock_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub healing: Healing,
    pub retention: Retention,
    /// `None` if runs are left to the other daemons of the directory: none is adopted or removed.
    pub runs: Option<runs::Retention>,
    pub cache_max_bytes: u64,
    pub cache_max_age: Duration,
    pub fleet: Option<database::Settings>,
    pub engine: build::Settings,
}
