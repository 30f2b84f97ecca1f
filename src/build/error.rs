//! Why a request failed.

use std::{io, time::Duration};

use crate::{
    coder_provider::{env::EnvError, resources::ConvertError, terms::StateTooLarge},
    command::CommandError,
    install::InstallError,
    proto::{ErrorKind, StateLock},
    saved_plan::BlobError,
    template::{RefusedFile, VarFileError, VariableError},
    terraform::{
        cli::Cli, graph::GraphError, layout::BackendError, values::FormatError, version::Version,
    },
};

#[derive(Debug, thiserror::Error)]
pub enum BuildError {
    #[error(transparent)]
    Command(#[from] CommandError),
    #[error("the engine's version is {0}, but {oldest} or newer is required", oldest = Cli::OLDEST)]
    TooOld(Version),
    #[error("cannot read the engine's version: {0}")]
    UnknownVersion(String),
    #[error(
        "init timed out, reaching its deadline of {}, while it waited for {awaited}",
        humantime::format_duration(*deadline)
    )]
    Overdue { deadline: Duration, awaited: String },
    #[error("Apply names the workspace {asked:?}, but the plan was made for {planned:?}")]
    OtherWorkspace { asked: String, planned: String },
    /// The request itself is wrong.
    #[error("{0}")]
    Request(String),
    #[error("the saved plan is stale, and nothing was changed: {0}; plan again")]
    Stale(String),
    /// The session could not have its workspace.
    #[error("{0}")]
    Workspace(String, ErrorKind),
    #[error("the plan was saved with {0}, which this daemon does not have: {1}")]
    PlannedWith(String, Box<InstallError>),
    #[error(transparent)]
    SavedPlan(#[from] BlobError),
    #[error(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    File(#[from] RefusedFile),
    #[error(transparent)]
    VariableFile(#[from] VarFileError),
    #[error(transparent)]
    Backend(#[from] BackendError),
    #[error(transparent)]
    Variable(#[from] VariableError),
    #[error(transparent)]
    Environment(#[from] EnvError),
    #[error(transparent)]
    Format(#[from] FormatError),
    #[error(transparent)]
    Graph(#[from] GraphError),
    #[error(transparent)]
    Convert(#[from] ConvertError),
    #[error(transparent)]
    StateTooLarge(#[from] StateTooLarge),
}

impl BuildError {
    pub const CANCELLED: Self = Self::Command(CommandError::Cancelled);

    /// Whether the engine said that a module does not allow its version.
    pub(super) fn refuses_engine(&self) -> bool {
        matches!(self, Self::Command(CommandError::Ended(text, _)) if text.contains(" Core version"))
    }

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Command(error) => error.kind(),
            Self::Workspace(_, kind) => *kind,
            Self::Overdue { .. } => ErrorKind::Timeout,
            Self::Stale(_) | Self::OtherWorkspace { .. } => ErrorKind::Stale,
            Self::StateTooLarge(_)
            | Self::Environment(_)
            | Self::Format(FormatError::TooManyValues)
            | Self::SavedPlan(BlobError::TooLarge(_))
            | Self::VariableFile(VarFileError::TooLarge(_)) => ErrorKind::Limit,
            Self::Request(_)
            | Self::SavedPlan(_)
            | Self::File(_)
            | Self::VariableFile(_)
            | Self::Variable(_)
            | Self::Backend(_)
            | Self::Convert(_) => ErrorKind::Template,
            Self::TooOld(_)
            | Self::UnknownVersion(_)
            | Self::Install(_)
            | Self::PlannedWith(..)
            | Self::Format(_)
            | Self::Graph(_) => ErrorKind::Engine,
        }
    }

    pub fn state_lock(&self) -> Option<StateLock> {
        match self {
            Self::Command(error) => error.state_lock(),
            _ => None,
        }
    }
}

impl From<io::Error> for BuildError {
    fn from(error: io::Error) -> Self {
        Self::Command(error.into())
    }
}
