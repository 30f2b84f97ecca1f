//! Skips init where the cache holds its result.

use super::{
    command::{locked, state_home, take_turn},
    fresh, provenance,
};
use crate::{
    build::{error::BuildError, initialized::Initialized, step::Step},
    cache::Prepared,
    proto::{Log, LogLevel, PlanRequest, Stage},
    task::blocking,
    terraform::{
        layout,
        lock_file::LockedProvider,
        modules::{self, ManifestEntry},
    },
    workdir::NamedLock,
};

/// Where downloaded modules may come from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Modules {
    Cached,
    /// From their sources, unless those cannot be reached.
    Afresh,
}

impl Modules {
    /// A Plan for no workspace that asks for the modules' files is the import of a template, and
    /// its client may keep those files for good.
    pub fn for_plan(request: &PlanRequest) -> Self {
        let has_workspace = request
            .metadata
            .iter()
            .any(|it| !it.workspace_id.is_empty());
        if has_workspace || request.omit_module_files {
            Self::Cached
        } else {
            Self::Afresh
        }
    }
}

pub async fn restore_or_run(step: Step<'_>, modules: Modules) -> Result<Initialized, BuildError> {
    let key = blocking(|| step.spec.init_key());
    let (context, turn) = (&step.context, format!("template-{key}"));
    let look = || blocking(|| context.cache.prepared(&key));
    let is_fresh = |prepared: &Prepared| !prepared.is_stale(step.settings().resolve_interval);

    // One session prepares a template. The others wait for it, unless they have a stale result.
    let turn = match look() {
        Some(prepared) if modules == Modules::Afresh && prepared.has_downloaded_modules() => None,
        Some(prepared) if is_fresh(&prepared) => return restore(step, &key, prepared),
        Some(stale) => match NamedLock::try_acquire(&context.data.locks().join(&turn))? {
            Some(turn) => Some(turn),
            None => return restore(step, &key, stale),
        },
        None => {
            Some(take_turn(step, &turn, "another build to initialise the same template").await?)
        }
    };
    if turn.is_some()
        && let Some(prepared) = look().filter(is_fresh)
    {
        return restore(step, &key, prepared);
    }

    context.metrics.cache_lookup("template", false);
    let pinned = locked(step)?;
    match fresh::run(step).await {
        Ok(mut ready) => {
            ready.graph_key = blocking(|| keep(step, &key, &ready, &pinned));
            Ok(ready)
        }
        Err(failure) => {
            // The same input worked before, so it is the world that has changed.
            let Some(stale) = look().filter(|_| !step.cancel.is_cancelled()) else {
                return Err(failure);
            };
            step.reporter().warn(format!("Using the cached providers and modules, as they could not be resolved again: {failure}"));
            step.commands.forget_errors();
            restore(step, &key, stale)
        }
    }
}

fn restore(step: Step, key: &str, prepared: Prepared) -> Result<Initialized, BuildError> {
    step.context.metrics.cache_lookup("template", true);
    let (providers, graph_key) = blocking(|| prepared.restore(key, &step.spec.root))?;
    step.commands.check_files()?;
    let log = Log::new(LogLevel::Info, "Initialised from the cache");
    step.reporter().log(Log {
        stage: Stage::Init.into(),
        ..log
    });
    Ok(Initialized {
        graph_key: Some(graph_key),
        ..Initialized::new(state_home(step)?, providers, true)
    })
}

/// Caches init's result, if it can be reused, and returns the key for the graph.
fn keep(step: Step, key: &str, ready: &Initialized, pinned: &[LockedProvider]) -> Option<String> {
    let dir = &step.spec.root;
    let manifest = modules::manifest(dir);
    // A module from elsewhere on this machine can change at any moment, and is cheap to fetch.
    let self_contained = manifest.iter().all(|module| {
        !module.source.contains("file://")
            && dir
                .join(&module.dir)
                .canonicalize()
                .is_ok_and(|it| it.starts_with(&step.spec.source.dir))
    });
    if !ready.all_stored
        || ready.follows_variables
        || !self_contained
        || !provenance::follows_from_init_key(step)
        || dir.join(layout::BACKEND).exists()
    {
        return None;
    }
    let is_pinned = ready.providers.iter().all(|used| {
        pinned
            .iter()
            .any(|pin| pin.address == used.address && pin.version == used.version)
    }) && manifest.iter().all(ManifestEntry::is_local);
    let kept = step.context.cache.add_prepared(key, dir, is_pinned);
    kept.inspect_err(|error| tracing::warn!(%error, "cannot cache a prepared template"))
        .ok()
}
