//! Settles what crashes left and removes what has expired, at no cost while nothing changes.

use std::{
    collections::BTreeSet,
    io,
    time::{Duration, Instant, SystemTime},
};

use super::{
    entry::{Delivery, Entry},
    ledgers::Ledgers,
    rules::{Event, Retention},
    store::Store,
};
use crate::{
    database::{Lease, Wanted},
    fs,
    telemetry::Metrics,
    workdir::{NamedLock, SessionDir},
};

/// A hundred times what reading a ledger takes, so that passes stay cheap however many there are.
const REST_PER_LEDGER: Duration = Duration::from_millis(3);

/// A pass is made this often in any case, since a revision can miss a change.
const LONGEST_REST: Duration = Duration::from_secs(600);

pub struct Upkeep {
    ledgers: Ledgers,
    retention: Retention,
    metrics: Metrics,
    /// In a fleet, the one replica that has it reviews the ledgers.
    duty: Option<Lease>,
    last: Option<Pass>,
}

/// What one pass over all ledgers found.
struct Pass {
    ended: Instant,
    rest: Duration,
    revision: Option<u128>,
    /// The sessions that were abandoned when it began.
    abandoned: BTreeSet<String>,
    /// When an entry next needs looking at, even if no ledger changes.
    due: Option<SystemTime>,
    undelivered: usize,
    /// The sessions whose directories may hold the only copy of a state.
    unsettled: BTreeSet<String>,
    /// Set if something could not be read, so that any directory may.
    is_incomplete: bool,
}

impl Upkeep {
    pub fn new(ledgers: Ledgers, retention: Retention, metrics: Metrics) -> Self {
        Self {
            ledgers,
            retention,
            metrics,
            duty: None,
            last: None,
        }
    }

    pub fn run_if_due(&mut self) -> io::Result<()> {
        if let Some(replica) = self.ledgers.replica() {
            let lag = self.ledgers.upload_lag()?.as_secs();
            replica.metrics.upload_lag.set(lag.cast_signed());
            if replica.database.check().is_err() {
                // The outage has been logged, and until it ends nothing can be decided.
                return Ok(());
            }
        }
        let Some(last) = &self.last else {
            return self.run();
        };
        let rested = last.ended.elapsed();
        let has_work = last.revision.is_none()
            || last.revision != self.ledgers.store.revision()?
            || last.due.is_some_and(|due| due <= SystemTime::now());
        if rested > LONGEST_REST
            || (has_work && rested > last.rest)
            || !self.abandoned()?.is_subset(&last.abandoned)
        {
            return self.run();
        }
        self.clear_workspace_dirs()
    }

    pub fn run(&mut self) -> io::Result<()> {
        self.run_at(SystemTime::now())
    }

    /// One failure does not stop the rest.
    pub(super) fn run_at(&mut self, now: SystemTime) -> io::Result<()> {
        // Listed first: such a session enters nothing more, so the pass sees all that it entered.
        let abandoned = self.abandoned()?;
        let reaped: io::Result<usize> = abandoned.iter().map(|id| self.ledgers.reap(id)).sum();
        let mut pass = Pass {
            ended: Instant::now(),
            rest: Duration::ZERO,
            revision: self.ledgers.store.revision()?,
            abandoned,
            due: None,
            undelivered: 0,
            unsettled: BTreeSet::new(),
            is_incomplete: reaped.is_err(),
        };
        let mut outcome = reaped.map(|count| self.metrics.processes_reaped(count));
        for old in self.ledgers.local.migrate(None)? {
            match old.entry {
                Ok(entry) => pass.watch(&entry),
                Err(error) => outcome = outcome.and(pass.fail(error)),
            }
        }
        match self.ledgers.catch_up(None) {
            Ok(waiting) => waiting.iter().for_each(|entry| pass.watch(entry)),
            Err(error) => outcome = outcome.and(pass.fail(error)),
        }
        for key in self.keys_to_review()? {
            pass.rest += REST_PER_LEDGER;
            outcome = outcome.and(
                self.review(&key, now, &mut pass)
                    .or_else(|error| pass.fail(error)),
            );
        }
        pass.ended = Instant::now();
        for id in pass
            .abandoned
            .difference(&pass.unsettled)
            .filter(|_| !pass.is_incomplete)
        {
            let dir = SessionDir::take_abandoned(&self.ledgers.data, id);
            outcome = outcome.and(dir.and_then(|dir| dir.map_or(Ok(()), |dir| dir.remove())));
        }
        if outcome.is_err() {
            pass.due = Some(SystemTime::UNIX_EPOCH);
        }
        self.metrics.set_undelivered(pass.undelivered);
        self.last = Some(pass);
        outcome
            .and(self.ledgers.remove_local_copies())
            .and(self.clear_workspace_dirs())
    }

    fn keys_to_review(&mut self) -> io::Result<Vec<String>> {
        if self.duty.as_ref().is_none_or(Lease::is_lost) {
            let duty = Wanted {
                kind: "upkeep",
                name: "",
                session: "",
                note: "",
            };
            match self.ledgers.try_lease(&duty)? {
                Ok(duty) => self.duty = duty,
                Err(_) => return Ok(Vec::new()),
            }
        }
        self.ledgers.store.keys()
    }

    /// Removes the directories of workspaces that nobody holds, once their applies are settled.
    fn clear_workspace_dirs(&self) -> io::Result<()> {
        let data = &self.ledgers.data;
        for key in data.workspaces_at_work()? {
            // A pass reports a ledger that cannot be read.
            let is_settled = || {
                let (own, pending) = (
                    self.ledgers.local.read(&key),
                    self.ledgers.pending(Some(&key)),
                );
                [own, pending]
                    .into_iter()
                    .all(|all| all.is_ok_and(|all| !all.iter().any(Entry::is_running)))
            };
            if let Some(_free) = NamedLock::try_acquire(&data.locks().join(&key))?
                && is_settled()
            {
                fs::remove_all(&data.workspace_dir(&key))?;
            }
        }
        Ok(())
    }

    fn abandoned(&self) -> io::Result<BTreeSet<String>> {
        let (data, mut abandoned) = (&self.ledgers.data, BTreeSet::new());
        for id in SessionDir::ids(data)? {
            if SessionDir::take_abandoned(data, &id)?.is_some() {
                abandoned.insert(id);
            }
        }
        Ok(abandoned)
    }

    fn review(&self, key: &str, now: SystemTime, pass: &mut Pass) -> io::Result<()> {
        let ledgers = &self.ledgers;
        let mut entries = ledgers.store.read(key)?;
        let needs_rules = |entry: &Entry| {
            entry.is_running()
                || entry.delivery == Delivery::Delivered
                || self
                    .retention
                    .expiry(entry)
                    .is_some_and(|expiry| expiry <= now)
        };
        if entries.iter().any(needs_rules) {
            for running in entries.iter().filter(|entry| entry.is_running()) {
                ledgers.settle_if_abandoned(running)?;
            }
            let kept = ledgers
                .decide(key, &Event::Reviewed(now, self.retention))?
                .entries;
            let was_unconfirmed =
                |entry: &&Entry| matches!(entry.delivery, Delivery::Sent(_)) && !entry.is_bare();
            for entry in entries.iter().filter(was_unconfirmed) {
                if !kept.iter().any(|kept| kept.id == entry.id)
                    && self
                        .retention
                        .expiry(entry)
                        .is_some_and(|expiry| expiry <= now)
                {
                    tracing::info!(
                        record = entry.id,
                        "a result that was sent but never confirmed has expired"
                    );
                }
            }
            entries = kept;
        }
        for entry in &entries {
            pass.due = pass
                .due
                .into_iter()
                .chain(self.retention.expiry(entry))
                .min();
            let is_undelivered = !entry.is_confirmed() && !entry.is_bare();
            // While its session lives, it is that session's to deliver.
            let is_in_use = is_undelivered
                && !pass.abandoned.contains(&entry.session_id)
                && match &ledgers.fleet {
                    Some(fleet) => entry.is_running() || fleet.has_session(&entry.session_id)?,
                    None => SessionDir::exists(&ledgers.data, &entry.session_id)?,
                };
            if needs_rules(entry) || is_in_use {
                pass.watch(entry);
            } else if is_undelivered {
                pass.undelivered += 1;
            }
        }
        match ledgers.fleet {
            Some(_) => Ok(()),
            None => ledgers.local.tidy(key, &entries),
        }
    }
}

impl Pass {
    /// Notes an entry whose standing can change without its ledger changing.
    fn watch(&mut self, entry: &Entry) {
        self.due = Some(SystemTime::UNIX_EPOCH);
        if entry.is_running() {
            self.unsettled.insert(entry.session_id.clone());
        }
    }

    /// What is damaged waits for an operator, who sees it in the list and the metric.
    fn fail(&mut self, error: io::Error) -> io::Result<()> {
        self.is_incomplete = true;
        self.undelivered += 1;
        if error.kind() == io::ErrorKind::InvalidData {
            Ok(())
        } else {
            Err(error)
        }
    }
}
