//! Asks the ledger which state a session continues from, and words its answer.

use std::io;

use super::{Claim, Standing};
use crate::{
    recovery::{
        doubts::possibly_existing_warning,
        entry::Entry,
        fleet::LeaseLost,
        rules::{Arrival, Decision, Event, Healing, Start},
    },
    terraform::state,
};

const UNREAD: &str = "the apply's result could not be read";

/// How a Plan wants to be treated.
#[derive(Clone, Copy)]
pub struct Policy {
    pub healing: Healing,
    pub in_backend: bool,
    /// Whether the Plan is a destroy for Coder, which sends no state when a user asks it to forget a
    /// workspace and leave its machines alone.
    pub may_be_orphaning: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error("cannot tell which state this workspace has: {0}")]
    Ledger(#[from] io::Error),
    #[error("the recovery record {0} is not settled yet")]
    Unsettled(String),
    #[error(
        "the recovery record {0} was kept for a fleet's database, and this daemon has none; \
         start it with that database's URL, or use `provisionerd recover get {0}` and `provisionerd recover drop {0}`"
    )]
    LeftByReplica(String),
    #[error(
        "the state of this session is outdated: {0} changed the workspace while it waited; start the build again with the current state"
    )]
    Outdated(String),
    #[error(
        "the result of an earlier apply never reached its client, and this daemon refuses to build over it; \
         fetch it with `provisionerd recover get {0}` and build from that state, or discard it with `provisionerd recover drop {0}`"
    )]
    Undelivered(String),
    #[error(
        "this deletion came with no state, but the recovery record {0} has one that Coder never received, and nothing was destroyed. \
         To delete its resources: `provisionerd recover get {0} -o FILE`, `coder state push WORKSPACE FILE`, `coder delete WORKSPACE`. \
         To leave them running: `provisionerd recover drop {0}`, `coder delete --orphan WORKSPACE`"
    )]
    Orphaning(String),
}

impl Claim {
    /// Before a Plan: settles which state the session continues. Returns what to warn its client of.
    pub fn decide(&mut self, policy: Policy) -> Result<Vec<String>, ClaimError> {
        if let (Standing::Unsaved(settlement), Some(basis)) = (&self.standing, &self.basis) {
            // A Plan reuses the engine's files, and an apply takes over only what the ledger has.
            self.ledgers.settle(&basis.id, settlement)?;
            self.standing = Standing::Decided;
        }
        if matches!(self.standing, Standing::Decided) {
            return Ok(Vec::new());
        }
        let Decision { start, unused, .. } = self.arrive(policy)?;
        let mut warnings = Vec::new();
        if let Some((start, entry)) = start {
            let is_orphaning = policy.may_be_orphaning && state::content(&self.state).is_empty();
            let reason = match start {
                Start::Unsettled => return Err(ClaimError::Unsettled(entry.id)),
                Start::Outdated => return Err(ClaimError::Outdated(entry.name())),
                Start::Follow | Start::Heal | Start::Refused if is_orphaning => {
                    return Err(ClaimError::Orphaning(entry.id));
                }
                Start::Refused => return Err(ClaimError::Undelivered(entry.id)),
                Start::Follow => Some("which finished while this session waited"),
                Start::Heal => Some("whose result no client is known to have received"),
                Start::Unchanged => None,
            };
            let result = match reason {
                Some(_) => self.ledgers.result(&entry)?,
                None => None,
            };
            if let Some(reason) = reason {
                tracing::warn!(record = entry.id, "continuing from a recovered state");
                warnings.push(format!(
                    "Continuing from the recovered state of {}, {reason}",
                    entry.name()
                ));
            }
            let doubts = entry.unheard_doubts();
            warnings.extend(doubts.warnings);
            warnings.extend(possibly_existing_warning(&doubts.possibly_existing));
            self.carry(entry, result);
        }
        warnings.extend(unused.iter().map(notice_of));
        self.standing = Standing::Decided;
        Ok(warnings)
    }

    fn arrive(&self, policy: Policy) -> Result<Decision, ClaimError> {
        if let Err(error) = &self.waiting {
            return Err(io::Error::other(error.clone()).into());
        }
        if matches!(&self.waiting, Ok(Some(waiting)) if waiting.is_forgotten()) {
            return Err(io::Error::other(LeaseLost).into());
        }
        let (ledgers, key) = (&self.ledgers, self.key());
        if let Some(old) = ledgers.local.migrate(Some(&key))?.into_iter().next() {
            return Err(ClaimError::Unsettled(old.entry?.id));
        }
        if let Some((_, entry)) = ledgers.left_by_replica(Some(&key))?.pop() {
            return Err(ClaimError::LeftByReplica(entry.id));
        }
        for entry in ledgers.catch_up(Some(&key))? {
            // The workspace's directory may hold its state, and is about to be replaced.
            if entry.session_id != self.session_id || !ledgers.settle_unobserved(&entry, UNREAD)? {
                return Err(ClaimError::Unsettled(entry.id));
            }
        }
        for entry in ledgers.store.read(&key)? {
            if entry.workspace.as_ref() != self.workspace() {
                let problem = format!(
                    "the record {} of another workspace has the same key",
                    entry.id
                );
                return Err(io::Error::other(problem).into());
            }
            if entry.is_running() && entry.session_id == self.session_id {
                ledgers.settle_unobserved(&entry, UNREAD)?;
            } else if entry.is_running() {
                ledgers.settle_if_abandoned(&entry)?;
            }
        }
        let arrival = Arrival {
            session_id: &self.session_id,
            state: &state::digest(&self.state),
            is_clients: self.is_clients,
            healing: policy.healing,
            in_backend: policy.in_backend,
        };
        Ok(ledgers.decide(&key, &Event::Arrived(arrival))?)
    }
}

/// Tells a client of an entry that its build goes past.
fn notice_of(entry: &Entry) -> String {
    let (name, id) = (entry.name(), &entry.id);
    let fetch = format!("`provisionerd recover get {id}` fetches it");
    if entry.was_refused_by_backend() {
        format!("The backend never took the state of {name}; {fetch}")
    } else if entry.result().is_none() {
        format!(
            "The outcome of {name} leaves resources in doubt; `provisionerd recover get {id}` names them"
        )
    } else if entry.is_confirmed() {
        format!(
            "This build has the state from before {name}, whose client closed its call as if it had the result. That result is not used; {fetch}"
        )
    } else {
        format!("The undelivered result of {name} is not used; {fetch}")
    }
}
