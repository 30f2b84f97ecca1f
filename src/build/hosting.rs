//! Decides whether a request's providers are hosted, and which of their types the engine needs.

use std::{collections::BTreeSet, io, num::NonZero, thread};

use bytes::Bytes;

use super::{error::BuildError, initialized::Initialized, installed, stand_ins, step::Step};
use crate::{
    cache::Provider,
    fs,
    provider_host::{Launch, Types},
    task::blocking,
    template::Outline,
    terraform::{
        layout::{self, provider_type},
        state,
    },
};

/// Hosts all of the providers, or none. The engine gets whole schemas until [`survey`] has run.
pub fn arrange(step: Step, ready: &mut Initialized) -> io::Result<()> {
    if !ready.all_stored || !stand_ins::are_allowed(step) {
        return give_up(step, ready);
    }
    let hashes: Vec<_> = ready.providers.iter().map(|it| &it.hash).collect();
    let launch = |provider: &Provider| {
        stand_ins::place(step, provider)
            .inspect_err(|error| tracing::warn!(%error, "cannot host a provider"))
            .ok()?;
        Some(Launch {
            address: provider.address.clone(),
            program: provider.executable()?,
            schema_key: step.spec.schema_key(&provider.address, &hashes),
            keeps_schema: false,
            types: None,
            ahead: 0,
        })
    };
    match ready.providers.iter().map(launch).collect() {
        Some(launches) => ready.launches = launches,
        None => return link_packages(step, ready),
    }
    check(step, ready)
}

/// Stops hosting if a package has been tampered with, which the engine's own check then names, or if
/// the lock file is that of a plan that was made without stand-ins.
pub fn check(step: Step, ready: &mut Initialized) -> io::Result<()> {
    let is_fit = |it: &Provider| it.is_intact() && stand_ins::is_in_place(step, it);
    if stand_ins::are_allowed(step) && ready.providers.iter().all(is_fit) {
        return Ok(());
    }
    give_up(step, ready)
}

fn give_up(step: Step, ready: &mut Initialized) -> io::Result<()> {
    match ready.launches.is_empty() {
        true => Ok(()),
        false => link_packages(step, ready),
    }
}

fn link_packages(step: Step, ready: &mut Initialized) -> io::Result<()> {
    ready.launches.clear();
    let root = step.path(layout::PROVIDERS);
    (ready.providers.iter()).try_for_each(|provider| provider.link_into(&root))
}

/// Finds the types that the modules and the state use.
pub async fn survey(step: Step<'_>, ready: &mut Initialized) -> Result<(), BuildError> {
    if ready.launches.is_empty() {
        return Ok(());
    }
    let state = read_state(step, ready).await?;
    ready.surveyed_state_bytes = state.as_ref().map_or(0, Bytes::len) as u64;
    let in_state = types_in(state);
    let children = blocking(|| child_outlines(step));
    let modules: Vec<_> = [step.outline].into_iter().chain(&children).collect();
    let named = in_state.filter(|_| modules.iter().all(|module| module.complete));
    let named = named.map(|mut named| {
        named.extend(modules.iter().flat_map(|module| module.types.clone()));
        named
    });
    let cores = thread::available_parallelism().map_or(1, NonZero::get);
    for launch in &mut ready.launches {
        let wanted = provider_type(&launch.address);
        let uses = (modules.iter().flat_map(|module| &module.providers))
            .filter(|(name, used)| provider_type(used.source.as_ref().unwrap_or(name)) == wanted)
            .map(|(_, used)| used);
        let declared: BTreeSet<_> = uses.clone().flat_map(|it| it.declared.clone()).collect();
        let configurations = uses.map(|used| used.blocks).sum::<usize>();
        launch.ahead = match declared.is_empty() {
            true => 0,
            false => configurations.clamp(1, cores),
        };
        launch.types = named.clone().map(|named| Types { named, declared });
    }
    Ok(())
}

/// After a failed plan: whether somebody has put a new type into the backend since the survey.
pub async fn was_overtaken(step: Step<'_>, ready: &Initialized) -> bool {
    let surveyed = ready.launches.first().and_then(|it| it.types.as_ref());
    let Some(surveyed) = surveyed.filter(|_| ready.home.file().is_none()) else {
        return false;
    };
    let now = read_state(step, ready).await.map(types_in);
    now.is_ok_and(|now| now.is_some_and(|now| !now.is_subset(&surveyed.named)))
}

fn types_in(state: Option<Bytes>) -> Option<BTreeSet<String>> {
    blocking(|| state::types(&state?))
}

/// `None` if the backend does not give it.
async fn read_state(step: Step<'_>, ready: &Initialized) -> Result<Option<Bytes>, BuildError> {
    if let Some(file) = ready.home.file() {
        let content = blocking(|| fs::read_optional(&step.path(file)))?;
        return Ok(Some(content.unwrap_or_default().into()));
    }
    let args = step.spec.engine.cli.state_pull(&step.variables.flags);
    let pull = step.invocation("state pull", args, step.settings().plan_timeout);
    let pulled = step.run(pull).await?;
    if pulled.outcome.stop.is_some() {
        step.check(&pulled, &ready.home)?;
    }
    // Any other failure is for the plan to explain.
    Ok(pulled.outcome.succeeded().then_some(pulled.output.captured))
}

/// The outline of each directory that holds a called module.
fn child_outlines(step: Step) -> Vec<Outline> {
    let dialect = step.spec.engine.dialect();
    let mut outlines: Vec<_> =
        installed::outlines(step.commands, &step.spec.root, dialect).collect();
    if outlines.is_empty() && !step.outline.module_sources.is_empty() {
        // Modules are called, but the manifest does not say where they are: an incomplete outline.
        outlines.push(Outline::default());
    }
    outlines
}
