//! A recovery record: the directory that holds an apply's state from before the apply starts until
//! its result is delivered.

use std::{
    collections::HashSet,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    time::SystemTime,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::Journal;
use crate::{
    fs::{self, file_name},
    workdir::Lock,
};

const INTENT: &str = "intent.json";
const SETTLEMENT: &str = "settlement.json";
const STATE: &str = "state.tfstate";
const JOURNAL: &str = "creations";
const GRAPH: &str = "graph.dot";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workspace {
    pub id: String,
    pub template_id: String,
}

/// What is known before the apply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Intent {
    pub workspace: Option<Workspace>,
    pub workspace_name: String,
    pub build_id: String,
    pub session_id: String,
    pub started: SystemTime,
    /// The digest of the state that the apply begins from.
    pub base: String,
    /// The digests of earlier states that led to `base`, one of which the client may still hold.
    pub ancestors: Vec<String>,
    /// The records whose results `base` contains.
    pub supersedes: Vec<String>,
    /// What those applies had to say, which no client is known to have heard.
    #[serde(default)]
    pub inherited: Doubts,
    /// The engine's state file, relative to the template. A backend's state has none.
    pub state_file: Option<PathBuf>,
    /// The addresses that the plan creates.
    pub creates: Vec<String>,
    /// The addresses that the plan replaces.
    pub replaces: Vec<String>,
}

/// What a result's receiver must be told about its state.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Doubts {
    pub warnings: Vec<String>,
    pub possibly_existing: Vec<String>,
}

/// What is known after the apply.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Settlement {
    pub finished: SystemTime,
    /// `None` if the apply left no state other than its base.
    pub state: Option<StateId>,
    pub error: Option<String>,
    pub warnings: Vec<String>,
    /// With the inherited ones.
    pub possibly_existing: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StateId {
    pub digest: String,
    pub lineage: String,
    pub serial: u64,
}

/// Something that happened to a settled record. Each is a file, so that a full disk can record it.
#[derive(Clone, Copy, Debug)]
pub enum Mark {
    /// The result left for a client.
    Sent,
    /// An operator has fetched the state.
    Fetched,
    /// A client has it, and it is only kept for a session that is waiting for the workspace.
    Delivered,
    /// The workspace was applied from another state, so later states do not descend from this one.
    Bypassed,
    /// The receiver turned it down. The file says why.
    Refused,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Record {
    dir: PathBuf,
    pub intent: Intent,
}

impl Workspace {
    /// A name that is safe in a path.
    pub fn key(&self) -> String {
        let digest = Sha256::new()
            .chain_update(&self.id)
            .chain_update([0])
            .chain_update(&self.template_id);
        hex::encode(&digest.finalize()[..6])
    }
}

impl Record {
    /// Makes the record durable, and returns the lock that says its apply is running.
    pub(super) fn create(
        dir: PathBuf,
        intent: Intent,
        journal_bytes: u64,
        graph: &str,
    ) -> io::Result<(Self, Lock)> {
        let lock = Lock::new_dir(&dir)?;
        Journal::reserve(&dir.join(JOURNAL), journal_bytes)?;
        fs::write_private(&dir.join(GRAPH), graph.as_bytes())?;
        fs::write_durably(&dir.join(INTENT), &serde_json::to_vec_pretty(&intent)?)?;
        Ok((Self { dir, intent }, lock))
    }

    /// `None` if the directory is not yet, or no longer, a record.
    pub(super) fn open(dir: PathBuf) -> io::Result<Option<Self>> {
        Ok(read_json(&dir.join(INTENT))?.map(|intent| Self { dir, intent }))
    }

    pub fn id(&self) -> String {
        file_name(&self.dir)
    }

    pub fn exists(&self) -> bool {
        self.dir.join(INTENT).exists()
    }

    /// `None` while its apply runs, or somebody else is settling it.
    pub fn lock(&self) -> io::Result<Option<Lock>> {
        Lock::exclusive(&self.dir)
    }

    pub fn journal(&self) -> Journal {
        Journal::open(&self.dir.join(JOURNAL))
    }

    pub fn graph(&self) -> io::Result<String> {
        fs_err::read_to_string(self.dir.join(GRAPH))
    }

    /// The file with the newest checkpoint, and once the record is settled, with its result.
    pub fn state_path(&self) -> PathBuf {
        self.dir.join(STATE)
    }

    pub fn write_state(&self, state: &[u8]) -> io::Result<()> {
        fs::write_durably(&self.state_path(), state)
    }

    /// Takes a file that nobody writes any more as the state. Unlike a copy, it needs no free space.
    /// It is durable once the record is settled.
    pub fn link_state(&self, file: &Path) -> io::Result<()> {
        let staged = self.dir.join("state.new");
        fs::remove_all(&staged)?;
        fs_err::hard_link(fs_err::canonicalize(file)?, &staged)?;
        fs_err::set_permissions(&staged, PermissionsExt::from_mode(0o600))?;
        fs_err::File::open(&staged)?.sync_data()?;
        fs_err::rename(&staged, self.state_path())?;
        // Renaming does nothing where both names are already the same file.
        fs::remove_all(&staged)
    }

    pub fn settlement(&self) -> io::Result<Option<Settlement>> {
        read_json(&self.dir.join(SETTLEMENT))
    }

    pub fn settle(&self, settlement: &Settlement) -> io::Result<()> {
        fs::write_durably(
            &self.dir.join(SETTLEMENT),
            &serde_json::to_vec_pretty(settlement)?,
        )
    }

    pub fn mark(&self, mark: Mark, note: &str) -> io::Result<()> {
        fs::write_private(&self.mark_path(mark), note.as_bytes())
    }

    /// When the mark was set, if it is.
    pub fn marked(&self, mark: Mark) -> Option<SystemTime> {
        self.mark_path(mark)
            .metadata()
            .and_then(|file| file.modified())
            .ok()
    }

    pub fn note(&self, mark: Mark) -> Option<String> {
        fs_err::read_to_string(self.mark_path(mark)).ok()
    }

    pub fn remove(&self) -> io::Result<()> {
        // From here on it is no record, whatever a crash leaves of the rest.
        fs::remove_all(&self.dir.join(INTENT))?;
        fs::remove_all(&self.dir)
    }

    fn mark_path(&self, mark: Mark) -> PathBuf {
        self.dir.join(match mark {
            Mark::Sent => "sent",
            Mark::Fetched => "fetched",
            Mark::Delivered => "delivered",
            Mark::Bypassed => "bypassed",
            Mark::Refused => "refused",
        })
    }
}

fn read_json<T: DeserializeOwned>(path: &Path) -> io::Result<Option<T>> {
    let parse = |bytes: Vec<u8>| {
        serde_json::from_slice(&bytes).map_err(|error| {
            io::Error::new(
                io::ErrorKind::InvalidData,
                format!("`{}` is damaged: {error}", path.display()),
            )
        })
    };
    fs::read_optional(path)?.map(parse).transpose()
}

impl Doubts {
    /// Adds those of a settled record, and those that it inherited.
    pub fn add(&mut self, record: &Record, settlement: &Settlement) {
        add_new(&mut self.warnings, &record.intent.inherited.warnings);
        add_new(&mut self.warnings, &settlement.warnings);
        add_new(&mut self.possibly_existing, &settlement.possibly_existing);
    }

    /// The addresses in doubt, followed by those of `more` that are not among them.
    pub fn addresses_with(&self, more: &[String]) -> Vec<String> {
        let mut all = self.possibly_existing.clone();
        add_new(&mut all, more);
        all
    }
}

fn add_new(list: &mut Vec<String>, more: &[String]) {
    let known: HashSet<String> = list.iter().cloned().collect();
    list.extend(more.iter().filter(|it| !known.contains(*it)).cloned());
}

impl Settlement {
    /// Whether the apply left nothing that could be lost.
    pub fn is_empty(&self) -> bool {
        self.state.is_none() && self.possibly_existing.is_empty() && self.warnings.is_empty()
    }
}
