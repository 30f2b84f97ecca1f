//! Picks up what dead daemons and monitors left.

use std::{
    io,
    time::{Duration, Instant},
};

use super::shared::Shared;
use crate::{
    process::sweep,
    recovery::{
        Record, Settlement, Workspace,
        settle::{self, Ending},
    },
    task::blocking,
    workdir::SessionDir,
};

const POLL: Duration = Duration::from_millis(50);

/// How long another daemon may take to settle a record that this one needs.
const SETTLE_PATIENCE: Duration = Duration::from_secs(60);

/// Kills the processes of abandoned sessions, settles their records and removes their directories.
/// A session whose monitor still runs is not abandoned. One failure does not stop the rest.
pub fn settle_leftovers(shared: &Shared) -> io::Result<()> {
    let (data, mut outcome) = (&shared.context.data, Ok(()));
    for dir in SessionDir::abandoned(data)? {
        let killed = sweep::kill(|| sweep::marked(&format!("{}/", dir.id)));
        if !killed.is_empty() {
            let processes = killed
                .iter()
                .map(ToString::to_string)
                .collect::<Vec<_>>()
                .join(", ");
            tracing::warn!(
                session = dir.id,
                processes,
                "reaped processes that an earlier run left"
            );
            shared.context.metrics.processes_reaped(killed.len());
        }
        let settled = settle_where(shared, |record| record.intent.session_id == dir.id);
        outcome = outcome.and(settled.and_then(|all| if all { dir.remove() } else { Ok(()) }));
    }
    let homeless = settle_where(shared, |record| {
        !SessionDir::exists(data, &record.intent.session_id)
    });
    outcome.and(homeless.map(drop))
}

/// Returns whether they are all settled now. Somebody else may be busy with one.
fn settle_where(shared: &Shared, is_abandoned: impl Fn(&Record) -> bool) -> io::Result<bool> {
    let mut all = true;
    for record in shared.records.all()?.into_iter().filter(is_abandoned) {
        if record.settlement()?.is_some() {
            continue;
        }
        let settling = record.lock()?;
        all &= settling.is_some();
        if settling.is_some() && record.settlement()?.is_none() {
            let ending = Ending::unobserved(
                &record,
                "the daemon and the apply's monitor both died".into(),
            );
            settle::settle(&shared.context.data, &record, ending).1?;
            tracing::warn!(
                record = record.id(),
                "recovered what an interrupted apply left"
            );
        }
    }
    Ok(all)
}

/// The records of a workspace whose lock the caller holds, oldest first.
pub async fn settled_records(
    shared: &Shared,
    workspace: &Workspace,
) -> io::Result<Vec<(Record, Settlement)>> {
    let (mut settled, deadline) = (Vec::new(), Instant::now() + SETTLE_PATIENCE);
    for record in shared.records.of(workspace)? {
        let settlement = settlement_of(shared, &record, Some(deadline)).await?;
        settled.extend(settlement.map(|settlement| (record, settlement)));
    }
    Ok(settled)
}

/// Waits for a record to be settled. `None` if it is removed instead.
pub async fn settlement_of(
    shared: &Shared,
    record: &Record,
    deadline: Option<Instant>,
) -> io::Result<Option<Settlement>> {
    let mut attempt = Ok(());
    loop {
        let settlement = record.settlement()?;
        if settlement.is_some() || !record.exists() {
            return Ok(settlement);
        }
        if deadline.is_some_and(|deadline| attempt.is_err() || Instant::now() > deadline) {
            attempt?;
            return Err(io::Error::other(format!(
                "the recovery record {} cannot be settled",
                record.id()
            )));
        }
        attempt = blocking(|| settle_leftovers(shared));
        tokio::time::sleep(POLL).await;
    }
}
