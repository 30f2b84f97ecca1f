//! The generated code, and what is added to it by hand.

use std::fmt;

pub use session::*;
use sha2::{Digest, Sha256};

#[allow(clippy::large_enum_variant, dead_code)]
mod session {
    tonic::include_proto!("provisioner");
}

/// The package `provisionerd.admin.v1`.
pub mod admin {
    tonic::include_proto!("services/provisionerd.admin.v1");
}

/// The package `provisionerd.runs.v1`.
pub mod runs {
    tonic::include_proto!("services/provisionerd.runs.v1");
}

/// The package `provisionerd`: the calls to a Coder server.
#[allow(clippy::large_enum_variant, clippy::enum_variant_names)]
pub mod coderd {
    tonic::include_proto!("provisionerd");
}

/// What gRPC reflection serves.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// Implements `Debug` with only the named fields, which are the ones that hold no secret.
macro_rules! debug_only {
    ($($message:ty { $($field:ident),* })*) => {$(
        impl fmt::Debug for $message {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_struct(stringify!($message))
                    $(.field(stringify!($field), &self.$field))*
                    .finish_non_exhaustive()
            }
        }
    )*};
}

debug_only! {
    Config { provisioner_log_level }
    Metadata { workspace_id, workspace_build_id, workspace_transition }
    VariableValue { name, sensitive }
    VariableFile { name }
    Setting { name }
    ApplyRequest { metadata }
    Output { name }
    RichParameterValue { name }
    ExternalAuthProvider { id }
    RunningAgentAuthToken { agent_id }
    PlanComplete { error }
    ApplyComplete { error, possibly_existing, recovery_id }
    admin::GetRecordResponse { record }
    coderd::AcquiredJob { job_id, provisioner }
    coderd::UpdateJobRequest { job_id, logs }
    coderd::completed_job::TemplateImport { start_modules }
    coderd::completed_job::WorkspaceBuild { modules }
    coderd::failed_job::WorkspaceBuild { timings }
}

impl From<response::Type> for Response {
    fn from(content: response::Type) -> Self {
        Self {
            r#type: Some(content),
            sequence: 0,
        }
    }
}

impl response::Type {
    /// Whether it is the last response to its request.
    pub(crate) fn is_answer(&self) -> bool {
        matches!(self, Self::Parse(_) | Self::Plan(_) | Self::Apply(_))
    }
}

impl Config {
    /// The lowest level that the session sends.
    pub(crate) fn log_level(&self) -> LogLevel {
        let named = LogLevel::from_str_name(&self.provisioner_log_level.to_ascii_uppercase());
        named.unwrap_or(LogLevel::Trace)
    }

    pub(crate) fn state_sha256(&self) -> String {
        hex::encode(Sha256::digest(&self.state))
    }
}

impl PlanRequest {
    pub fn is_destroy(&self) -> bool {
        let transition = self.metadata.as_ref().map(Metadata::workspace_transition);
        transition == Some(WorkspaceTransition::Destroy)
    }
}

impl Log {
    /// A line that belongs to no stage or resource.
    pub fn new(level: LogLevel, output: impl Into<String>) -> Self {
        Self {
            level: level.into(),
            output: output.into(),
            ..Self::default()
        }
    }
}
