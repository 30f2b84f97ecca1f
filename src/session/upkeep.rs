//! The periodic upkeep of the data directory.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use super::{adoption, shared::Shared};
use crate::{command::BuildLogs, task::blocking, workdir::NamedLock};

const TICK: Duration = Duration::from_secs(2);
const ORDERS: Duration = Duration::from_millis(500);
/// For a cache that has neither changed nor outgrown its limit.
const PRUNE_INTERVAL: Duration = Duration::from_secs(600);

pub async fn run(shared: Arc<Shared>) {
    let (mut pruned, mut generation) = (Instant::now(), None);
    loop {
        let current = Some(shared.context.cache.generation());
        if current != generation || pruned.elapsed() > PRUNE_INTERVAL {
            let fits = blocking(|| prune_cache(&shared))
                .inspect_err(complain)
                .unwrap_or(true);
            (pruned, generation) = (Instant::now(), current.filter(|_| fits));
        }
        tokio::time::sleep(TICK).await;
        blocking(|| sweep(&shared));
    }
}

/// Apart from the rest of the upkeep, so that no long pass delays a cancel.
pub async fn fetch_orders(shared: Arc<Shared>) {
    while let Some(replica) = shared.ledgers.replica() {
        tokio::time::sleep(ORDERS).await;
        if replica.database.check().is_ok() {
            blocking(|| shared.runs.fetch_orders()).unwrap_or_else(|error| complain(&error));
        }
    }
}

/// Settles leftovers and removes what is no longer needed.
pub fn sweep(shared: &Arc<Shared>) {
    let data = &shared.context.data;
    let chores = [
        tend_runs(shared),
        resume_monitors(shared),
        shared.upkeep.lock().run_if_due(),
        NamedLock::tidy(&data.arrivals()),
        NamedLock::tidy(&data.locks()),
        shared
            .context
            .settings
            .build_logs
            .as_ref()
            .map_or(Ok(()), BuildLogs::prune),
    ];
    chores
        .iter()
        .filter_map(|chore| chore.as_ref().err())
        .for_each(complain);
}

/// One run's failure does not stop the rest.
fn tend_runs(shared: &Arc<Shared>) -> io::Result<()> {
    shared.runs.clear_scratch()?;
    let is_cut_off = (shared.ledgers.replica()).is_some_and(|it| it.database.check().is_err());
    let Some(retention) = shared.settings.runs.filter(|_| !is_cut_off) else {
        return Ok(());
    };
    let mut outcome = Ok(());
    for dir in shared.runs.unended()? {
        outcome = outcome.and(adoption::adopt(shared, &dir));
    }
    outcome.and(shared.runs.prune(retention, SystemTime::now()))
}

/// A stopped monitor whose daemon has died would hold its workspace for good.
fn resume_monitors(shared: &Shared) -> io::Result<()> {
    for (session, monitor) in shared.orphans()? {
        if monitor.resume_if_stopped() {
            tracing::warn!(
                session,
                pid = monitor.process.id.pid,
                "resumed a stopped monitor whose daemon is gone"
            );
        }
    }
    Ok(())
}

/// Returns whether the cache now fits its limit.
fn prune_cache(shared: &Shared) -> io::Result<bool> {
    let (limit, age) = (
        shared.settings.cache_max_bytes,
        shared.settings.cache_max_age,
    );
    let (evicted, left) = shared.context.cache.prune(
        limit,
        SystemTime::now()
            .checked_sub(age)
            .unwrap_or(SystemTime::UNIX_EPOCH),
    )?;
    for entry in evicted {
        tracing::debug!(
            kind = entry.kind,
            name = entry.name,
            "evicted from the cache"
        );
    }
    shared.context.metrics.set_cache_bytes(left);
    Ok(left <= limit)
}

fn complain(error: &io::Error) {
    tracing::warn!(%error, "upkeep of the data directory failed; trying again later");
}
