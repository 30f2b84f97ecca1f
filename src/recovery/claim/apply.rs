//! Enters a session's apply in the ledger, and takes its outcome up.

use std::{collections::BTreeSet, io, time::SystemTime};

use bytes::Bytes;
use uuid::Uuid;

use super::{Claim, Standing};
use crate::{
    database::Lease,
    proto::Metadata,
    recovery::{
        entry::{Apply, Delivery, Doubts, Entry, Intent, Outcome, Owner},
        fleet::{LeaseLost, RenewalTerms},
        rules::Event,
        settle::{Ending, Settlement},
    },
    terraform::state,
    workdir::Lock,
};

/// An apply that has been entered.
pub struct Begun {
    pub entry: Entry,
    /// Says that it is running.
    pub running: Lock,
    pub renewal: Option<RenewalTerms>,
}

impl Claim {
    /// Enters an apply before it starts, so that no crash can come too early.
    pub fn begin(&mut self, metadata: &Metadata, intent: Intent, graph: &str) -> io::Result<Begun> {
        let key = self.key();
        let id = format!("{key}-{}", hex::encode(&Uuid::new_v4().as_bytes()[10..]));
        let in_backend = intent.state_file.is_none();
        let carries_state =
            !in_backend && self.basis().is_some_and(|it| it.client_state().is_some());
        // Two lines for each resource, with room for every character to be escaped.
        let creation_bytes = intent
            .creations
            .iter()
            .map(|it| 4 * it.address.len() as u64 + 8)
            .sum();
        let carried = carries_state.then_some(&self.state[..]);
        let owner = self.ledgers.replica().map(|replica| Owner {
            name: replica.settings().name.clone(),
            fence: self.lease.as_ref().map(Lease::fence),
            is_late: false,
        });
        let entry = Entry {
            id,
            sequence: 0,
            tenant: self.tenant.clone(),
            workspace: self.workspace().cloned(),
            workspace_name: metadata.workspace_name.clone(),
            build_id: metadata.workspace_build_id.clone(),
            session_id: self.session_id.clone(),
            started: SystemTime::now(),
            base: state::digest(&self.state),
            ancestors: Vec::new(),
            inherited: Doubts::default(),
            in_backend,
            apply: Apply::Running(intent),
            delivery: Delivery::Unsent,
            passed_by: false,
            waiters: BTreeSet::new(),
            owner,
        };
        let running = self.ledgers.store.create_record(&entry)?;
        (self.ledgers.record(&entry.id)).fill(creation_bytes, graph, carried)?;
        // A write that fails may still have happened, so from here on only the ledger knows.
        let takes_over = Vec::from_iter(self.basis().map(|basis| basis.id.clone()));
        self.standing = Standing::Applying;
        let renewal = self.ledgers.renewal_terms();
        let entered = self
            .ledgers
            .decide(&key, &Event::Began(&entry, &takes_over));
        let mut entered = entered.inspect_err(|error| {
            let is_refused = error.get_ref().is_some_and(|cause| cause.is::<LeaseLost>());
            if is_refused || self.lease.as_ref().is_some_and(Lease::may_be_lost) {
                self.standing = Standing::Fenced;
            }
        })?;
        // Only now, since the reply to a failure has the basis's state, and needs its doubts too.
        (self.basis, self.waiting) = (None, Ok(None));
        Ok(Begun {
            entry: entered.entries.pop().unwrap_or(entry),
            running,
            renewal,
        })
    }

    /// After an apply: takes up what its monitor stored or handed over. If there is neither, the
    /// entry is settled here with this ending. After an error the session has its state from before.
    pub fn finish(
        &mut self,
        begun: Entry,
        unsaved: Option<&Bytes>,
        ending: &Ending,
    ) -> io::Result<Outcome> {
        if self.ledgers.may_be_fenced(&begun.id) {
            self.standing = Standing::Fenced;
            return Err(io::Error::other(LeaseLost));
        }
        let (mut settlement, is_stored) = match unsaved {
            Some(unsaved) => (Settlement::decode(unsaved)?, false),
            None => {
                let gone = || io::Error::other(format!("the recovery record {} is gone", begun.id));
                let entry = self.ledgers.entry(&begun.id)?.ok_or_else(gone)?;
                if let Some(outcome) = entry.outcome().cloned() {
                    let result = self.ledgers.result(&entry)?;
                    self.carry(entry, result);
                    return Ok(outcome);
                }
                let settlement = self.ledgers.examine(&entry, ending)?;
                let stored = self.ledgers.settle(&entry.id, &settlement);
                if let Err(error) = &stored {
                    tracing::warn!(record = entry.id, %error, "cannot store an apply's result yet");
                }
                (settlement, stored.is_ok())
            }
        };
        let outcome = settlement.outcome.clone();
        let apply = Apply::Settled(outcome.clone());
        self.carry(Entry { apply, ..begun }, settlement.state.clone());
        if !is_stored {
            settlement.detach();
            self.standing = Standing::Unsaved(Box::new(settlement));
        }
        Ok(outcome)
    }
}
