//! The steps of a build: init, plan, graph and apply, and what their output means.
//!
//! A [`Runner`] is what all sessions share, and a [`Build`] belongs to one.

mod apply;
mod build_log;
mod collector;
mod directory;
mod failure;
mod init;
mod plan;
mod reporter;
mod select_engine;
mod site;
mod step;
mod supervised_providers;
mod unlock;

use std::{ffi::OsString, io, time::Duration};

pub use apply::{Applied, Origin};
pub use build_log::BuildLogs;
pub use directory::Build;
pub use failure::Failure;
pub use reporter::Reporter;
pub use select_engine::identify;

use crate::{
    cache::Cache,
    install::{self, Engines},
    telemetry::Metrics,
    template,
    terraform::{cli::Locking, environment},
    workdir::DataDir,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub engines: install::Settings,
    pub archive: template::Limits,
    pub init_timeout: Duration,
    pub plan_timeout: Duration,
    pub apply_timeout: Duration,
    pub cancel_grace: Duration,
    pub liveness_timeout: Duration,
    pub keep_orphans: bool,
    pub locking: Locking,
    /// Whether to use the caches, supervise providers and read the state file directly.
    pub shortcuts: bool,
    pub supervised_providers: bool,
    /// How long a version that nothing pins counts as resolved.
    pub resolve_interval: Duration,
    pub build_logs: Option<BuildLogs>,
}

pub struct Runner {
    pub settings: Settings,
    pub data: DataDir,
    pub cache: Cache,
    pub metrics: Metrics,
    engines: Engines,
    versions: select_engine::Versions,
    environment: Vec<(OsString, OsString)>,
}

impl Runner {
    pub fn new(settings: Settings, data: DataDir, metrics: Metrics) -> io::Result<Self> {
        if let Some(path) = init::operator_cache() {
            tracing::warn!(
                path = %path.display(),
                "TF_PLUGIN_CACHE_DIR is set, so inits run one at a time and builds take no shortcuts; \
                 that cache is unsafe to share between running builds, and the provider store makes it needless"
            );
        }
        if let Some(logs) = &settings.build_logs {
            crate::fs::create_private_dir(&logs.dir)?;
        }
        Ok(Self {
            cache: Cache::open(&data)?,
            engines: Engines::new(settings.engines.clone(), data.engines()),
            versions: select_engine::Versions::default(),
            environment: environment::inherited(),
            settings,
            data,
            metrics,
        })
    }
}

/// Runs file or CPU work after handing this thread's other tasks to another thread.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    tokio::task::block_in_place(work)
}
