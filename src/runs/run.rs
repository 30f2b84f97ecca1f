//! What is known of a run beside its events. These types are the stored format `runs/v1`.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use crate::proto::{Config, ErrorKind, Metadata, response, runs};

/// How much of an error is kept here. The reply has all of it.
const ERROR: usize = 1 << 10;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub id: String,
    /// Empty for the operator.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub tenant: String,
    pub session_id: String,
    pub created: SystemTime,
    /// The kernel's id for the boot in which its events were written.
    pub boot: String,
    /// The lowest `LogLevel` that it keeps.
    pub log_level: i32,
    /// Of the state that its Config had, in hexadecimal.
    pub state_sha256: String,
    pub workspace_id: String,
    pub workspace_name: String,
    pub build_id: String,
    /// A `WorkspaceTransition`.
    #[serde(default)]
    pub transition: i32,
    /// How many it has received, its Config included.
    pub requests: u64,
    /// The latest request that it has begun, which may have been answered.
    pub working: Option<Working>,
    pub ended: Option<Ended>,
    /// Only in a fleet.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub owner: Option<Owner>,
}

/// Where in a fleet a run's directory is.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Owner {
    /// Of the replica that made the directory.
    pub name: String,
    /// Tells the directory from any other that the run has had.
    pub copy: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Working {
    pub request: Request,
    /// Its place among the run's requests, counting from 1.
    pub place: u64,
    /// The number of the last event before it.
    pub after: u64,
    /// The ledger's entry of an apply. Until that stands here, the engine is not started.
    pub entry: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Parse,
    Plan,
    Apply,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ended {
    pub at: SystemTime,
    pub verdict: Verdict,
    /// The gRPC status with which its calls end.
    pub code: i32,
    pub message: String,
    pub last_sequence: u64,
    /// Of all its files.
    pub bytes: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub status: Status,
    pub error: String,
    /// An `ErrorKind`.
    pub error_kind: i32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Running,
    Succeeded,
    Failed,
    Canceled,
}

impl Run {
    pub fn new(config: &Config, session_id: String, tenant: String) -> Self {
        Self {
            id: config.run_id.clone(),
            tenant,
            session_id,
            created: SystemTime::now(),
            boot: Self::this_boot(),
            log_level: config.log_level().into(),
            state_sha256: config.state_sha256(),
            workspace_id: String::new(),
            workspace_name: String::new(),
            build_id: String::new(),
            transition: 0,
            requests: 1,
            working: None,
            ended: None,
            owner: None,
        }
    }

    pub fn copy(&self) -> &str {
        self.owner.as_ref().map_or("", |owner| &owner.copy)
    }

    pub fn name_build(&mut self, metadata: &Metadata) {
        self.workspace_id.clone_from(&metadata.workspace_id);
        self.workspace_name.clone_from(&metadata.workspace_name);
        self.build_id.clone_from(&metadata.workspace_build_id);
        self.transition = metadata.workspace_transition;
    }

    pub fn this_boot() -> String {
        procfs::sys::kernel::random::boot_id().unwrap_or_default()
    }

    pub fn status(&self) -> Status {
        (self.ended.as_ref()).map_or(Status::Running, |ended| ended.verdict.status)
    }

    /// The phase and the last number of one that runs are not known here.
    pub fn to_proto(&self) -> runs::Run {
        let ended = self.ended.as_ref();
        runs::Run {
            id: self.id.clone(),
            session_id: self.session_id.clone(),
            workspace_id: self.workspace_id.clone(),
            workspace_name: self.workspace_name.clone(),
            build_id: self.build_id.clone(),
            transition: self.transition,
            status: self.status().name(),
            phase: String::new(),
            state_sha256: self.state_sha256.clone(),
            created: Some(self.created.into()),
            ended: ended.map(|it| it.at.into()),
            last_sequence: ended.map_or(0, |it| it.last_sequence.cast_signed()),
            requests: self.requests.cast_signed(),
            error: ended.map(|it| it.verdict.error.clone()).unwrap_or_default(),
            error_kind: ended.map_or(0, |it| it.verdict.error_kind),
            owner: self
                .owner
                .as_ref()
                .map(|it| it.name.clone())
                .unwrap_or_default(),
        }
    }
}

impl Owner {
    pub(super) fn new(name: &str) -> Self {
        Self {
            name: name.into(),
            copy: uuid::Uuid::new_v4().to_string(),
        }
    }
}

pub(super) fn nanos(time: SystemTime) -> u128 {
    let since = time.duration_since(SystemTime::UNIX_EPOCH);
    since.unwrap_or_default().as_nanos()
}

impl Ended {
    pub fn of_calls(&self) -> Result<(), tonic::Status> {
        match self.code.into() {
            tonic::Code::Ok => Ok(()),
            code => Err(tonic::Status::new(code, &self.message)),
        }
    }
}

impl Verdict {
    /// A success if `error` is empty.
    pub fn new(error: &str, kind: ErrorKind) -> Self {
        Self {
            status: match kind {
                _ if error.is_empty() => Status::Succeeded,
                ErrorKind::Cancelled => Status::Canceled,
                _ => Status::Failed,
            },
            error: error[..error.floor_char_boundary(ERROR)].into(),
            error_kind: kind.into(),
        }
    }

    /// `None` for a response that answers no request.
    pub fn of_reply(reply: &response::Type) -> Option<Self> {
        Some(match reply {
            response::Type::Parse(it) if it.error.is_empty() => Self::default(),
            response::Type::Parse(it) => Self::new(&it.error, ErrorKind::Template),
            response::Type::Plan(it) => Self::new(&it.error, it.error_kind()),
            response::Type::Apply(it) => Self::new(&it.error, it.error_kind()),
            _ => return None,
        })
    }
}

impl Default for Verdict {
    fn default() -> Self {
        Self::new("", ErrorKind::Unspecified)
    }
}

impl Status {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
