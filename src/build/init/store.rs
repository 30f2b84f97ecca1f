//! Runs init so that it fetches only what the provider store lacks, and stores that.
//!
//! The engine gets a plugin cache of its own with links into the store. A package is linked only
//! where the engine will accept it as it is; otherwise it would unpack over the link.

use std::{
    collections::BTreeSet,
    io,
    path::{Path, PathBuf},
};

use super::{
    command::{invocation, locked, private_cache, take_turn},
    provenance, text_file_busy,
};
use crate::{
    build::{error::BuildError, stand_ins, step::Step},
    cache::{Origin, Provider},
    command::{Finished, Invocation, Output},
    fs,
    task::blocking,
    template,
    terraform::{
        busy::unwrap_lines,
        layout::{self, provider_type},
        lock_file::LockedProvider,
        version::Constraints,
    },
    workdir::NamedLock,
};

/// Without it, the engine uses no cached provider that the lock file does not list.
const TRUST_CACHE: &str = "TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE";

/// How engines say that a registry or network mirror is down, as opposed to lacking a provider.
const OUTAGE: [&str; 10] = [
    "could not connect",
    "connection refused",
    "connection reset",
    "deadline exceeded",
    "failed to request discovery",
    "giving up after",
    "no such host",
    "request failed",
    "timeout",
    "unsuccessful status 5",
];

/// Returns init's output, and the stored providers that the directory now links to.
pub async fn init(step: Step<'_>) -> Result<(Output, Vec<Provider>), BuildError> {
    let pinned = locked(step)?;
    let _fetching = claim_missing(step, &pinned).await?;
    let cache = private_cache(step)?;
    let audience = blocking(|| provenance::audience(step));
    let offered = blocking(|| offer(step, &pinned, &audience, &cache))?;

    blocking(|| spare_hashing(step, &pinned, &offered))?;

    let trusting = || {
        let mut init = invocation(step, &cache);
        init.env.push((TRUST_CACHE.into(), "1".into()));
        init
    };
    let mut finished = text_file_busy::run_and_cure(step, &cache, trusting).await?;
    if is_outage(&finished)
        && !offered.is_empty()
        && let Some(retried) = retry_offline(step, &cache).await?
    {
        step.commands.forget_errors();
        finished = retried;
    }
    blocking(|| stand_ins::withdraw(step))?;
    step.commands.check(&finished, "")?;

    let wanted = locked(step)?;
    let adopted = wanted.iter().map(|it| adopt(step, it, &offered, &audience));
    let providers: Vec<_> = blocking(|| {
        adopted
            .filter_map(Result::transpose)
            .collect::<io::Result<_>>()
    })?;
    if providers.len() == wanted.len() {
        blocking(|| fs::remove_all(&cache))?;
    }
    Ok((finished.output, providers))
}

/// Locks the name of each provider that this init will probably fetch, so that other sessions wait
/// for the download rather than repeat it.
async fn claim_missing(
    step: Step<'_>,
    pinned: &[LockedProvider],
) -> Result<Vec<NamedLock>, BuildError> {
    let missing = || blocking(|| missing_types(step, pinned));
    let mut claims = Vec::new();
    // Every session claims in the same order, so none can wait for one that waits for it.
    for name in missing() {
        let purpose = format!("another build to fetch the provider {name}");
        let claim = take_turn(step, &format!("provider-{}", hex::encode(&name)), &purpose).await?;
        if missing().contains(&name) {
            claims.push(claim);
        }
    }
    Ok(claims)
}

fn missing_types(step: Step, pinned: &[LockedProvider]) -> BTreeSet<String> {
    let cache = &step.context.cache;
    let stored = cache.providers().unwrap_or_default();
    let mut missing: BTreeSet<_> = pinned
        .iter()
        .filter(|it| cache.provider(it).is_none())
        .map(|it| provider_type(&it.address))
        .collect();
    let children = template::local_modules(
        &step.spec.source.dir,
        &step.spec.root,
        step.outline,
        step.spec.engine.dialect(),
    );
    for module in [step.outline].into_iter().chain(children.values()) {
        for (name, used) in &module.providers {
            let name = provider_type(used.source.as_ref().unwrap_or(name));
            let constraints: Vec<Constraints> = used
                .constraints
                .iter()
                .filter_map(|text| text.parse().ok())
                .collect();
            let mut versions = stored
                .iter()
                .filter(|it| provider_type(&it.address) == name)
                .filter_map(|it| it.version.parse().ok());
            if !versions.any(|version| constraints.iter().all(|wanted| wanted.allows(&version))) {
                missing.insert(name);
            }
        }
    }
    missing.retain(|name| name != "terraform" && name.len() <= 64);
    missing
}

fn offer(
    step: Step,
    pinned: &[LockedProvider],
    audience: &Option<String>,
    cache: &Path,
) -> Result<Vec<Provider>, BuildError> {
    let mut providers = step.context.cache.providers()?;
    providers.retain(|stored| {
        let pin = pinned
            .iter()
            .find(|pin| pin.address == stored.address && !pin.hashes.is_empty());
        let is_wanted = match pin {
            Some(pin) => pin.version == stored.version && pin.hashes.contains(&stored.hash),
            None => stored.origin.is_for(audience),
        };
        !stored.origin.from_mirror && step.spec.may_use(stored) && is_wanted
    });
    providers
        .iter()
        .try_for_each(|provider| provider.link_into(cache))?;
    Ok(providers)
}

/// Init hashes a cached package several times, which for a large one is most of its work. It leaves
/// alone what is installed and matches the lock file.
fn spare_hashing(step: Step, pinned: &[LockedProvider], offered: &[Provider]) -> io::Result<()> {
    let is_pinned = |stored: &&Provider| {
        (pinned.iter())
            .any(|pin| pin.address == stored.address && pin.hashes.contains(&stored.hash))
    };
    if stand_ins::are_allowed(step) {
        for provider in offered.iter().filter(is_pinned) {
            if stand_ins::place(step, provider).is_err() {
                return stand_ins::withdraw(step);
            }
        }
    }
    Ok(())
}

fn is_outage(finished: &Finished) -> bool {
    let output = &finished.output;
    let about_providers = output.headlines.iter().any(|it| it.contains("provider"));
    let errors = unwrap_lines(&output.errors).to_lowercase();
    !finished.outcome.succeeded()
        && finished.outcome.stop.is_none()
        && about_providers
        && OUTAGE.iter().any(|sign| errors.contains(sign))
}

/// Tries again with the stored providers as the only source. `None` if they are not enough.
async fn retry_offline(step: Step<'_>, cache: &Path) -> Result<Option<Finished>, BuildError> {
    step.reporter().warn(
        "The provider registry cannot be reached; trying the providers that are already cached",
    );
    let empty = step.commands.dir.scratch.join("no-plugins");
    fs::create_private_dir(&empty)?;
    let args = step.spec.engine.cli.init(Some(cache));
    let finished = step
        .run(Invocation {
            args,
            ..invocation(step, &empty)
        })
        .await?;
    // The engine remembers `-plugin-dir` here, for later inits to use.
    fs::remove_all(&step.path(".terraform/plugin_path"))?;
    Ok(Some(finished).filter(|finished| finished.outcome.succeeded()))
}

/// Points the directory at the store's copy of a provider. If there can be none, the build goes on
/// with its own.
fn adopt(
    step: Step,
    wanted: &LockedProvider,
    offered: &[Provider],
    audience: &Option<String>,
) -> io::Result<Option<Provider>> {
    let (context, root) = (&step.context, step.path(layout::PROVIDERS));
    let stored = context.cache.provider(wanted);
    context.metrics.cache_lookup("provider", stored.is_some());
    let installed = Provider::place(&root, &wanted.address, &wanted.version);
    let is_elsewhere = |file: &PathBuf| {
        (file.canonicalize()).is_ok_and(|real| !real.starts_with(&step.commands.dir.scratch))
    };
    let origin = Origin {
        from_mirror: fs::children(&installed).is_ok_and(|all| all.iter().any(is_elsewhere)),
        fetched_with: step.spec.provider_access(&wanted.address),
        audience: audience.clone(),
    };
    // A package that had to be fetched although it is here is stored again, with its new origin.
    let serves = |stored: &Provider| {
        origin.from_mirror
            || stored.origin.is_for(audience)
            || offered.iter().any(|it| it.hash == stored.hash)
    };
    let stored = stored.filter(serves);
    let add = || context.cache.add_provider(wanted, &installed, origin);
    match stored.map_or_else(add, Ok) {
        Ok(provider) => {
            let _ = provider.lock.touch();
            provider.link_into(&root)?;
            Ok(Some(provider))
        }
        Err(error) => {
            tracing::warn!(provider = wanted.address, %error, "cannot store a provider");
            Ok(None)
        }
    }
}
