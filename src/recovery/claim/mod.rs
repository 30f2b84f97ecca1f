//! A session's part in the ledger: which state it starts from, and how each apply carries it on.

use std::{collections::BTreeSet, io, sync::Arc, time::SystemTime};

use bytes::Bytes;
use uuid::Uuid;

use super::{
    doubts::possibly_existing_warning,
    entry::{Apply, Delivery, Doubts, Entry, Intent, Outcome, Owner, Workspace, build_name},
    fleet::{LeaseLost, RenewalTerms},
    ledgers::Ledgers,
    record::Part,
    rules::{Arrival, Decision, Event, Healing, Start},
    settle::{Ending, Settlement},
    store::Waiting,
};
use crate::{
    database::{Lease, Wanted},
    proto::Metadata,
    terraform::state,
    workdir::{Lock, NamedLock},
};

const UNREAD: &str = "the apply's result could not be read";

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

/// An apply that has been entered.
pub struct Begun {
    pub entry: Entry,
    /// Says that it is running.
    pub running: Lock,
    pub renewal: Option<RenewalTerms>,
}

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

    /// Whether its state may be older than the workspace's, so that no client must be given it.
    pub fn is_fenced(&self) -> bool {
        match self.standing {
            Standing::Fenced => true,
            // Its entry still runs, so nobody has built since unless `finish` found it fenced.
            Standing::Unsaved(_) => false,
            _ if self.lease.as_ref().is_some_and(Lease::may_be_lost) => {
                let entries = self.ledgers.store.read(&self.key()).unwrap_or_default();
                let newest = entries.iter().rfind(|entry| !entry.is_late());
                (newest.zip(self.basis())).is_none_or(|(newest, own)| newest.id != own.id)
            }
            _ => false,
        }
    }

    /// Why other daemons cannot know of the session, if they cannot.
    pub fn registration_error(&self) -> Option<&str> {
        self.waiting.as_ref().err().map(String::as_str)
    }

    /// Says which workspace's lock the session is about to wait for.
    pub fn wait_for(&self, workspace: &Workspace) {
        if let Ok(Some(waiting)) = &self.waiting {
            let _ = waiting.only_for(&workspace.key());
        }
    }

    /// With the workspace's lock: who on another machine it still has to wait for, if anybody.
    pub fn try_lease(
        &mut self,
        workspace: &Workspace,
        build_id: &str,
    ) -> io::Result<Option<String>> {
        if self.ledgers.fleet.is_none() {
            return Ok(None);
        }
        let key = workspace.key();
        if self.lease.as_ref().is_none_or(Lease::is_lost) {
            let wanted = Wanted {
                kind: "workspace",
                name: &key,
                session: &self.session_id,
                note: &build_name(build_id, &self.session_id),
            };
            match self.ledgers.try_lease(&wanted)? {
                Ok(lease) => self.lease = lease,
                Err(holder) => return Ok(Some(holder)),
            }
        }
        let running = self.ledgers.running_elsewhere(&key)?;
        Ok(running.map(|it| format!("the apply of {} on {}", it.name(), it.owner_name())))
    }

    /// Gives back the lease of a workspace that it has ceased to wait for.
    pub fn end_wait(&mut self) {
        self.lease.take_if(|_| self.workspace.is_none());
    }

    /// Keeps the workspace's lock for the rest of the session.
    pub fn hold(&mut self, workspace: Workspace, lock: NamedLock, build_id: &str) {
        let (who, pid) = (build_name(build_id, &self.session_id), std::process::id());
        let since = humantime::format_rfc3339_seconds(SystemTime::now());
        // The note is a courtesy to waiters.
        let _ = lock.sign(&format!("{who} of the daemon with pid {pid} since {since}"));
        self.workspace = Some((workspace, Arc::new(lock)));
        (self.basis, self.standing) = (None, Standing::Undecided);
    }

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
