//! Skips init where the cache holds its result.

use std::{collections::BTreeSet, path::Path};

use sha2::{Digest, Sha256};

use super::{Initialized, locked, run, state_home, take_turn};
use crate::{
    build::{blocking, failure::Failure, step::Step},
    cache::Prepared,
    coder_provider::module_archive,
    proto::{Log, LogLevel, Stage},
    terraform::{environment, layout, lock_file::LockedProvider},
    workdir::NamedLock,
};

pub async fn restore_or_run(step: Step<'_>, digest: &str) -> Result<Initialized, Failure> {
    let key = key(step, digest);
    let (runner, turn) = (&step.site.runner, format!("template-{key}"));
    let look = || blocking(|| runner.cache.prepared(&key));
    let is_fresh = |prepared: &Prepared| !prepared.is_stale(step.settings().resolve_interval);

    // One session prepares a template. The others wait for it, unless they have a stale result.
    let _turn = match look() {
        Some(prepared) if is_fresh(&prepared) => return restore(step, &key, prepared),
        Some(stale) => match NamedLock::try_acquire(&runner.data.locks().join(&turn))? {
            Some(turn) => turn,
            None => return restore(step, &key, stale),
        },
        None => take_turn(step, &turn, "another build to initialise the same template").await?,
    };
    if let Some(prepared) = look().filter(is_fresh) {
        return restore(step, &key, prepared);
    }

    runner.metrics.cache_lookup("template", false);
    let pinned = locked(step);
    match run(step).await {
        Ok(mut ready) => {
            ready.graph_key = blocking(|| keep(step, &key, &ready, &pinned));
            Ok(ready)
        }
        Err(failure) => {
            // The same input worked before, so it is the world that has changed.
            let Some(stale) = look().filter(|_| !step.cancel.is_cancelled()) else {
                return Err(failure);
            };
            step.site.reporter.warn(format!("Using the cached providers and modules, as they could not be resolved again: {failure}"));
            restore(step, &key, stale)
        }
    }
}

/// A digest of everything that can change what init makes, except for the registries' answers.
fn key(step: Step, digest: &str) -> String {
    let mut key = Sha256::new();
    key.update(format!(
        "{digest} {} {:?}",
        step.engine.fingerprint,
        environment::engine_settings()
    ));
    let home = std::env::home_dir().unwrap_or_default();
    let named = environment::setting("TF_CLI_CONFIG_FILE").map(Into::into);
    let usual = [".terraformrc", ".tofurc", ".config/opentofu/tofurc"].map(|name| home.join(name));
    for configuration in named.into_iter().chain(usual) {
        key.update(Sha256::digest(
            fs_err::read::<&Path>(&configuration).unwrap_or_default(),
        ));
    }
    hex::encode(&key.finalize()[..16])
}

fn restore(step: Step, key: &str, prepared: Prepared) -> Result<Initialized, Failure> {
    step.site.runner.metrics.cache_lookup("template", true);
    let (providers, graph_key) = blocking(|| prepared.restore(key, &step.site.dir.template))?;
    let log = Log::new(LogLevel::Info, "Initialised from the cache");
    step.site.reporter.log(Log {
        stage: Stage::Init.into(),
        ..log
    });
    Ok(Initialized {
        home: state_home(step)?,
        providers,
        supervised: BTreeSet::new(),
        graph_key: Some(graph_key),
        all_stored: true,
    })
}

/// Caches init's result, if it can be reused, and returns the key for the graph.
fn keep(step: Step, key: &str, ready: &Initialized, pinned: &[LockedProvider]) -> Option<String> {
    let dir = &step.site.dir.template;
    let manifest = module_archive::manifest(dir);
    // A module from elsewhere on this machine can change at any moment, and is cheap to fetch.
    let self_contained = manifest.iter().all(|module| {
        !module.source.contains("file://")
            && dir
                .join(&module.dir)
                .canonicalize()
                .is_ok_and(|it| it.starts_with(dir))
    });
    if !ready.all_stored || !self_contained || dir.join(layout::BACKEND).exists() {
        return None;
    }
    let is_pinned = ready.providers.iter().all(|used| {
        pinned
            .iter()
            .any(|pin| pin.address == used.address && pin.version == used.version)
    }) && manifest.iter().all(|module| module.source.starts_with('.'));
    let kept = step.site.runner.cache.add_prepared(key, dir, is_pinned);
    kept.inspect_err(|error| tracing::warn!(%error, "cannot cache a prepared template"))
        .ok()
}
