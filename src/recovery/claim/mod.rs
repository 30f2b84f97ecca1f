//! A session's part in the ledger: which state it starts from, and how each apply carries it on.

mod apply;
mod decide;
mod hold;

use std::{io, sync::Arc};

use bytes::Bytes;

pub use self::{
    apply::Begun,
    decide::{ClaimError, Policy},
};
use super::{
    entry::{Entry, Workspace},
    ledgers::Ledgers,
    record::Part,
    settle::Settlement,
    store::Waiting,
};
use crate::{database::Lease, terraform::state, workdir::NamedLock};

pub struct Claim {
    ledgers: Ledgers,
    session_id: String,
    tenant: String,
    /// `None` from its first apply on. Without it the session could miss a result, so an error here
    /// fails its Plan.
    waiting: Result<Option<Box<dyn Waiting>>, String>,
    workspace: Option<(Workspace, Arc<NamedLock>)>,
    /// In a fleet, it goes with the workspace's lock.
    lease: Option<Lease>,
    state: Bytes,
    /// Whether that is still the state that the client sent.
    is_clients: bool,
    /// The entry whose state and doubts the session carries.
    basis: Option<Entry>,
    standing: Standing,
}

enum Standing {
    /// The ledger has yet to say which state the session continues from.
    Undecided,
    Decided,
    /// Its apply's entry is running, and the session does not know the outcome.
    Applying,
    /// It knows the outcome, but the disk would not take it.
    Unsaved(Box<Settlement>),
    /// Its replica has lost the workspace to the rest of the fleet.
    Fenced,
}

impl Claim {
    /// Tells all daemons that a session has arrived.
    pub fn new(ledgers: Ledgers, session_id: &str) -> Self {
        let waiting = ledgers.store.register(session_id);
        Self {
            waiting: waiting.map(Some).map_err(|error| error.to_string()),
            ..Self::unregistered(ledgers, session_id)
        }
    }

    /// Has its applies belong to this tenant.
    pub fn of(mut self, tenant: &str) -> Self {
        self.tenant = tenant.into();
        self
    }

    /// The claim as a session that is gone had it after its apply. `base` is what it came with.
    pub fn resume(ledgers: Ledgers, entry: Entry, base: Bytes) -> io::Result<Self> {
        let (result, base) = (ledgers.result(&entry)?, state::received(base));
        if result.is_none() && !entry.in_backend && state::digest(&base) != entry.base {
            return Err(io::Error::new(
                io::ErrorKind::InvalidData,
                "it left the state unchanged, and that state is not at hand",
            ));
        }
        let mut claim = Self::unregistered(ledgers, &entry.session_id).of(&entry.tenant);
        claim.state = base;
        claim.carry(entry, result);
        Ok(claim)
    }

    fn unregistered(ledgers: Ledgers, session_id: &str) -> Self {
        Self {
            ledgers,
            session_id: session_id.into(),
            tenant: String::new(),
            waiting: Ok(None),
            workspace: None,
            lease: None,
            state: Bytes::new(),
            is_clients: true,
            basis: None,
            standing: Standing::Decided,
        }
    }

    /// Takes the state that the client sent.
    pub fn present(&mut self, state: Bytes) {
        self.state = state::received(state);
    }

    pub fn state(&self) -> &Bytes {
        &self.state
    }

    /// The entry that a client confirms by confirming the session's next reply.
    pub fn basis(&self) -> Option<&Entry> {
        self.basis.as_ref()
    }

    /// The entry of another session whose result this one has taken in place of its own state.
    pub fn recovered_from(&self) -> Option<&Entry> {
        self.basis()
            .filter(|entry| !self.is_clients && entry.session_id != self.session_id)
    }

    pub fn workspace(&self) -> Option<&Workspace> {
        self.workspace.as_ref().map(|(workspace, _)| workspace)
    }

    pub fn workspace_lock(&self) -> Option<Arc<NamedLock>> {
        self.workspace.as_ref().map(|(_, lock)| Arc::clone(lock))
    }

    /// Whether the session's directory may hold the only copy of a state.
    pub fn is_unsettled(&self) -> bool {
        !matches!(self.standing, Standing::Undecided | Standing::Decided)
    }

    /// Why other daemons cannot know of the session, if they cannot.
    pub fn registration_error(&self) -> Option<&str> {
        self.waiting.as_ref().err().map(String::as_str)
    }

    /// A file of the record that it carries.
    pub fn part(&self, part: Part) -> io::Result<Option<Bytes>> {
        (self.basis()).map_or(Ok(None), |basis| self.ledgers.part(&basis.id, part))
    }

    fn carry(&mut self, entry: Entry, result: Option<Bytes>) {
        if let Some(result) = result.filter(|_| !entry.in_backend) {
            (self.state, self.is_clients) = (result, false);
        }
        (self.basis, self.standing) = (Some(entry), Standing::Decided);
    }

    /// A session without a workspace has a ledger to itself.
    fn key(&self) -> String {
        let own = || Workspace {
            tenant: self.tenant.clone(),
            id: String::new(),
            template_id: self.session_id.clone(),
            terraform_workspace: String::new(),
        };
        self.workspace().cloned().unwrap_or_else(own).key()
    }
}
