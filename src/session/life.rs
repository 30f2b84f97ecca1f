//! What goes on beside a session's work, and how a session ends.

use std::{sync::Arc, time::Duration};

use tokio::time::{Instant, sleep, timeout, timeout_at};
use tokio_util::task::AbortOnDropHandle;
use tracing::{Instrument, Span, field::Empty};

use super::{admission::Ticket, entry::Session, error::SessionError};
use crate::{
    command::Sink,
    proto::{Log, LogLevel},
    runs::Order,
    task::blocking,
};

/// How often a run looks for what other daemons ask of it.
const ORDERS: Duration = Duration::from_millis(200);
/// In a fleet, the longest that its events wait to be uploaded.
const UPLOADS: Duration = Duration::from_millis(200);

pub fn span(session: &Session) -> Span {
    let tenant = Some(&session.tenant.name).filter(|name| !name.is_empty());
    tracing::info_span!(parent: None, "session", session = session.id, tenant, run = Empty, workspace_id = Empty, build_id = Empty)
}

/// `work` hands the session's ticket back, so that a drain waits until the end is stored.
pub async fn run(
    session: Arc<Session>,
    heartbeat_interval: Duration,
    work: impl Future<Output = (Result<(), SessionError>, Ticket)> + Send + 'static,
) {
    let chores = [
        tokio::spawn(heartbeat(Arc::clone(&session), heartbeat_interval)),
        tokio::spawn(tend_run(Arc::clone(&session)).in_current_span()),
        tokio::spawn(share_run(Arc::clone(&session)).in_current_span()),
    ];
    let chores = chores.map(AbortOnDropHandle::new);
    // A task of its own, so that even a panic ends the calls rather than leaving them open.
    let (outcome, ticket) = match tokio::spawn(work.in_current_span()).await {
        Ok((outcome, ticket)) => (outcome, Some(ticket)),
        Err(_) => (Err(SessionError::Panicked), None),
    };
    for chore in chores {
        chore.abort();
        let _ = chore.await;
    }
    let end = match &outcome {
        Ok(()) => {
            tracing::debug!("session closed");
            session.outbox.conclude(None)
        }
        Err(error) => {
            let cause = session.reporter.mask(&error.to_string()).into_owned();
            tracing::info!(%cause, "session ended");
            session.reporter.transcribe(LogLevel::Error, &cause);
            session.outbox.conclude(Some((error, &cause)))
        }
    };
    drop(ticket);
    session.outbox.events.end(end);
}

/// Breaks every long silence, whatever the log level, so that no control plane takes it for a hang.
async fn heartbeat(session: Arc<Session>, interval: Duration) {
    loop {
        let (threshold, last) = session.outbox.threshold_and_last();
        if let Some(left) = interval.checked_sub(last.elapsed()) {
            sleep(left).await;
            continue;
        }
        let activity = session.reporter.status().describe();
        match activity {
            Some(text) => {
                let log = Log::new(threshold.max(LogLevel::Info), session.reporter.mask(&text));
                session.reporter.transcribe(log.level(), &log.output);
                session.outbox.add_logs(vec![log], None);
            }
            None => sleep(interval / 2).await,
        }
    }
}

/// A task of its own, so that a slow database holds up no client.
async fn share_run(session: Arc<Session>) {
    let open = session.outbox.run.wait().await;
    while open.is_in_fleet() {
        let _ = timeout(UPLOADS, open.changed()).await;
        // The heartbeat reports an outage, and the next turn tries again.
        if let Ok(false) = blocking(|| open.share()) {
            return tracing::warn!("another replica has taken the run over");
        }
    }
}

/// Stores a run's events as they come, and obeys other daemons' orders.
async fn tend_run(session: Arc<Session>) {
    let open = session.outbox.run.wait().await;
    Span::current().record("run", &open.run().id);
    let (mut orders_due, mut is_failing) = (Instant::now(), false);
    loop {
        let _ = timeout_at(orders_due, session.outbox.events.added()).await;
        blocking(|| {
            let saved = open.save();
            if let (Err(error), false) = (&saved, is_failing) {
                tracing::warn!(%error, "cannot store the run's events; trying again");
            }
            is_failing = saved.is_err();
            if orders_due <= Instant::now() {
                orders_due = Instant::now() + ORDERS;
                if open.dir.has_order(Order::Cancel) {
                    session.end(SessionError::CancelledByOperator);
                } else if open.dir.has_order(Order::Close) {
                    session.inbox.close();
                }
            }
        });
    }
}
