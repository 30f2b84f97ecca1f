//! The periodic upkeep of the data directory.

use std::{
    io,
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use super::{recovery, shared::Shared};
use crate::{
    command::BuildLogs,
    recovery::{Arrival, Mark, Record},
    task::blocking,
    workdir::{NamedLock, SessionDir},
};

const TICK: Duration = Duration::from_secs(2);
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

/// Settles leftovers and removes what is no longer needed.
pub fn sweep(shared: &Shared) {
    let data = &shared.context.data;
    let chores = [
        recovery::settle_leftovers(shared),
        Arrival::tidy(data),
        NamedLock::tidy(&data.locks()),
        shared.records.tidy(),
        review_records(shared),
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

fn review_records(shared: &Shared) -> io::Result<()> {
    let kept: Vec<_> = shared
        .records
        .all()?
        .iter()
        .map(|record| review(shared, record))
        .collect();
    shared.context.metrics.set_undelivered(
        kept.iter()
            .filter(|kept| !matches!(kept, Ok(false)))
            .count(),
    );
    kept.into_iter().try_for_each(|kept| kept.map(drop))
}

/// Returns whether the record is still undelivered.
fn review(shared: &Shared, record: &Record) -> io::Result<bool> {
    // While its session lives, it is that session's to read and to deliver.
    let in_use = SessionDir::exists(&shared.context.data, &record.intent.session_id);
    let Some(settlement) = record.settlement()? else {
        return Ok(false);
    };
    if record.marked(Mark::Delivered).is_some() {
        return shared.records.confirm(&record.id()).map(|()| false);
    }
    if in_use {
        return Ok(false);
    }
    shared.records.remove_superseded(record)?;
    let sent = record
        .marked(Mark::Sent)
        .filter(|_| record.marked(Mark::Refused).is_none());
    let expired = sent
        .and_then(|sent| sent.elapsed().ok())
        .is_some_and(|age| age > shared.settings.unconfirmed_ttl);
    if expired {
        tracing::info!(
            record = record.id(),
            "a result that was sent but never confirmed has expired"
        );
    }
    if expired || settlement.is_empty() {
        return record.remove().map(|()| false);
    }
    Ok(true)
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
