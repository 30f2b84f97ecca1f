//! What a ledger says of one apply. These types are the stored format `recovery/v2`.

use std::{
    collections::{BTreeSet, HashSet},
    path::PathBuf,
    time::SystemTime,
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{database::Fence, workdir::DataDir};

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    /// Empty for the operator.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tenant: String,
    pub id: String,
    pub template_id: String,
    /// The engine's, unless that is the default one.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub terraform_workspace: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    /// The ledger's key, a dash, and a part of its own.
    pub id: String,
    /// Its place among the workspace's applies.
    pub sequence: u64,
    /// Empty for the operator.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tenant: String,
    pub workspace: Option<Workspace>,
    pub workspace_name: String,
    pub build_id: String,
    pub session_id: String,
    /// For operators. Order comes from `sequence`.
    pub started: SystemTime,
    /// The digest of the state that the apply began from.
    pub base: String,
    /// The digests of the states that led to `base` through applies which this one took over. The
    /// client may still hold one of them.
    pub ancestors: Vec<String>,
    /// What those applies had to say, which no client is known to have heard.
    pub inherited: Doubts,
    /// Whether the template keeps its state in a backend of its own.
    pub in_backend: bool,
    pub apply: Apply,
    pub delivery: Delivery,
    /// Whether a later apply has begun from another state.
    pub passed_by: bool,
    /// The sessions that arrived too early to have been given this result.
    pub waiters: BTreeSet<String>,
    /// Only in a fleet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

/// The replica that began an apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    pub name: String,
    /// Of the workspace's lease. The apply is entered only while that holds.
    pub fence: Option<Fence>,
    /// Whether the result came after the fleet had gone on without it.
    pub is_late: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Apply {
    Running(Intent),
    Settled(Outcome),
}

/// What it takes to settle an apply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Intent {
    /// The root module's folder, from `work/`. Without one it is where the session was unpacked.
    #[serde(default)]
    pub root: Option<PathBuf>,
    /// The engine's state file, relative to that. A backend's state has none.
    pub state_file: Option<PathBuf>,
    pub creations: Vec<Creation>,
}

/// An object that the plan creates.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Creation {
    pub address: String,
    /// The address as it may be shown, if it holds a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub masked: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub replaces: Option<Replaced>,
}

/// The object that has the address before a replacement.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Replaced {
    pub id: Option<String>,
    /// Whether it is destroyed before its successor is begun.
    pub destroyed_first: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    pub finished: SystemTime,
    /// `None` if the client's own state is still the newest.
    pub result: Option<StateId>,
    pub error: Option<String>,
    /// An `ErrorKind`.
    #[serde(default)]
    pub error_kind: i32,
    pub doubts: Doubts,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateId {
    pub digest: String,
    pub bytes: u64,
}

/// What a result's receiver must be told about its state.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Doubts {
    pub warnings: Vec<String>,
    pub possibly_existing: Vec<String>,
}

/// How far an outcome has got towards its client. It only moves down this list.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Delivery {
    Unsent,
    Sent(SystemTime),
    /// It is known not to have arrived, for this reason.
    Missed(String),
    /// The client closed its call cleanly, which it may have done without reading.
    Closed(SystemTime),
    Delivered,
}

impl Workspace {
    /// The name of its ledger and of its lock. A tenant's is too long for another to find a
    /// workspace with the same.
    pub fn key(&self) -> String {
        if !self.tenant.is_empty() {
            let parts = [
                &self.tenant,
                &self.id,
                &self.template_id,
                &self.terraform_workspace,
            ];
            let digest = (parts.iter()).fold(Sha256::new(), |all, it| {
                all.chain_update(Sha256::digest(it))
            });
            return hex::encode(&digest.finalize()[..16]);
        }
        let mut digest = Sha256::new()
            .chain_update(&self.id)
            .chain_update([0])
            .chain_update(&self.template_id);
        if !self.terraform_workspace.is_empty() {
            digest.update(format!("\0{}", self.terraform_workspace));
        }
        hex::encode(&digest.finalize()[..6])
    }
}

/// The key of the ledger that a record belongs to. `None` for text that is no record's id.
pub fn key_of(id: &str) -> Option<&str> {
    let is_hex = |part: &str| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_hexdigit());
    let (key, own) = id.split_once('-')?;
    (is_hex(key) && is_hex(own)).then_some(key)
}

/// How an operator knows a build.
pub fn build_name(build_id: &str, session_id: &str) -> String {
    match build_id {
        "" => format!("session {session_id}"),
        _ => format!("build {build_id} (session {session_id})"),
    }
}

impl Intent {
    /// Where the session's engine runs.
    pub fn root_in(&self, data: &DataDir, session_id: &str) -> PathBuf {
        self.root.as_ref().map_or_else(
            || data.template_of(session_id),
            |root| data.work().join(root),
        )
    }
}

impl Entry {
    /// `None` while the apply runs.
    pub fn outcome(&self) -> Option<&Outcome> {
        match &self.apply {
            Apply::Running(_) => None,
            Apply::Settled(outcome) => Some(outcome),
        }
    }

    pub fn is_running(&self) -> bool {
        self.outcome().is_none()
    }

    pub fn result(&self) -> Option<&StateId> {
        self.outcome()?.result.as_ref()
    }

    /// The digest of its result, if that is a state for the client to store.
    pub fn client_state(&self) -> Option<&str> {
        Some(&self.result().filter(|_| !self.in_backend)?.digest)
    }

    /// Whether it holds a state that its backend would not take. Only an operator can deliver that.
    pub fn was_refused_by_backend(&self) -> bool {
        self.in_backend && self.result().is_some()
    }

    pub fn began_from(&self, digest: &str) -> bool {
        self.base == digest || self.ancestors.iter().any(|ancestor| ancestor == digest)
    }

    pub fn is_confirmed(&self) -> bool {
        matches!(self.delivery, Delivery::Closed(_) | Delivery::Delivered)
    }

    /// Its own and the inherited ones, unless a client has heard them.
    pub fn unheard_doubts(&self) -> Doubts {
        let mut doubts = Doubts::default();
        if !self.is_confirmed() {
            doubts.add(&self.inherited);
            if let Some(outcome) = self.outcome() {
                doubts.add(&outcome.doubts);
            }
        }
        doubts
    }

    /// Whether it has ended and left nothing but word of how.
    pub fn is_bare(&self) -> bool {
        self.inherited.is_empty()
            && self
                .outcome()
                .is_some_and(|it| it.result.is_none() && it.doubts.is_empty())
    }

    pub fn owner_name(&self) -> &str {
        self.owner.as_ref().map_or("", |owner| &owner.name)
    }

    pub fn is_late(&self) -> bool {
        self.owner.as_ref().is_some_and(|owner| owner.is_late)
    }

    /// The entry that keeps this apply's outcome for an operator, once it has been settled for lost.
    pub fn into_late(self, outcome: Outcome) -> Self {
        let owner = |owner| Owner {
            is_late: true,
            ..owner
        };
        Self {
            id: format!("{}ff", self.id),
            apply: Apply::Settled(outcome),
            delivery: Delivery::Missed("it came after its replica had lost its lease".into()),
            passed_by: true,
            owner: self.owner.map(owner),
            ..self
        }
    }

    pub fn name(&self) -> String {
        build_name(&self.build_id, &self.session_id)
    }
}

impl Doubts {
    pub fn is_empty(&self) -> bool {
        self.warnings.is_empty() && self.possibly_existing.is_empty()
    }

    pub fn add(&mut self, more: &Self) {
        add_new(&mut self.warnings, &more.warnings);
        add_new(&mut self.possibly_existing, &more.possibly_existing);
    }
}

pub fn add_new(list: &mut Vec<String>, more: &[String]) {
    let known: HashSet<String> = list.iter().cloned().collect();
    list.extend(more.iter().filter(|it| !known.contains(*it)).cloned());
}
