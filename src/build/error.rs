//! Why a request failed.

use std::io;

use crate::{
    coder_provider::{env::EnvError, resources::ConvertError, terms::StateTooLarge},
    command::CommandError,
    install::InstallError,
    proto::StateLock,
    template::{EncodingError, VariableError},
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
    #[error(transparent)]
    Install(#[from] InstallError),
    #[error(transparent)]
    Encoding(#[from] EncodingError),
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
