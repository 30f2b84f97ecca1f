//! How sessions are limited and what is kept of them.

use std::{path::PathBuf, time::Duration};

use super::healing::Healing;
use crate::build;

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
    /// How long a result is kept that was sent but never confirmed.
    pub unconfirmed_ttl: Duration,
    pub cache_max_bytes: u64,
    pub cache_max_age: Duration,
    pub engine: build::Settings,
}
