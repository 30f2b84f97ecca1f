//! What all builds share.

use std::{io, sync::Arc, time::Duration};

use super::engine::Versions;
use crate::{
    cache::Cache,
    command::{BuildLogs, Rules},
    fs,
    install::{self, Engines},
    process::Allowance,
    sandbox::Sandbox,
    telemetry::Metrics,
    template,
    terraform::{cli::Locking, environment::Environment},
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
    /// For each session.
    pub allowance: Allowance,
    pub sandbox: Option<Arc<Sandbox>>,
    pub locking: Locking,
    /// Whether to use the caches, supervise providers and read the state file directly.
    pub shortcuts: bool,
    pub supervised_providers: bool,
    /// How long a version that nothing pins counts as resolved.
    pub resolve_interval: Duration,
    pub build_logs: Option<BuildLogs>,
}

pub struct BuildContext {
    pub settings: Settings,
    pub data: DataDir,
    pub cache: Cache,
    pub metrics: Metrics,
    pub(super) engines: Engines,
    pub(super) versions: Versions,
    /// The daemon's, from which each build's starts.
    pub(super) environment: Environment,
}

impl BuildContext {
    pub fn new(settings: Settings, data: DataDir, metrics: Metrics) -> io::Result<Self> {
        let mut environment = Environment::inherited();
        if let Some(sandbox) = &settings.sandbox {
            let withheld = environment
                .keep_only(|name| sandbox.inherits(name))
                .join(" ");
            tracing::info!(withheld, "builds run in a sandbox");
            for guard in sandbox.absent_guards() {
                tracing::warn!(%guard, "the sandbox lacks a guard, so a template can {}", guard.risk());
            }
        }
        if let Some(path) = environment.get("TF_PLUGIN_CACHE_DIR") {
            tracing::warn!(
                path,
                "TF_PLUGIN_CACHE_DIR is set, so inits run one at a time and builds take no shortcuts; \
                 that cache is unsafe to share between running builds, and the provider store makes it needless"
            );
        }
        if let Some(logs) = &settings.build_logs {
            fs::create_private_dir(&logs.dir)?;
        }
        Ok(Self {
            cache: Cache::open(&data)?,
            engines: Engines::new(settings.engines.clone(), data.engines()),
            versions: Versions::default(),
            environment,
            settings,
            data,
            metrics,
        })
    }

    pub(super) fn rules(&self) -> Rules {
        Rules {
            cancel_grace: self.settings.cancel_grace,
            liveness_timeout: self.settings.liveness_timeout,
            keep_orphans: self.settings.keep_orphans,
            allowance: self.settings.allowance.clone(),
            sandbox: self.settings.sandbox.clone(),
        }
    }
}
