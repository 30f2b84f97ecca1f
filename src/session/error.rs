//! Why a session ends other than by its client's close.

use std::{io, time::Duration};

use tonic::{Code, Status};

use crate::{
    build::{BuildError, OptionsError},
    limits,
    proto::{ErrorKind, request},
    recovery::LeaseLost,
    runs::RunError,
    template::UnpackError,
};

#[derive(Debug, thiserror::Error)]
pub enum SessionError {
    #[error("a session must begin with Config")]
    ConfigNeeded,
    #[error("no Config came within {} of the call's start", humantime::format_duration(*.0))]
    NoConfig(Duration),
    #[error(transparent)]
    BadConfig(#[from] OptionsError),
    #[error("a session takes only one Config")]
    SecondConfig,
    #[error("Attach must be the first request of its call")]
    LateAttach,
    #[error("after_sequence must not be negative")]
    NegativeSequence,
    #[error(transparent)]
    Run(#[from] RunError),
    #[error("the run takes no more requests, as its client has closed it")]
    Closed,
    #[error("another daemon has the run; here it can be followed, canceled and acknowledged")]
    Elsewhere,
    #[error("a run takes at most {} requests", limits::RUN_REQUESTS)]
    TooManyRequests,
    #[error(
        "{} calls are attached to runs already; try again later",
        limits::RUN_CALLS
    )]
    TooManyCalls,
    #[error("the run's daemon stopped {0}")]
    Crashed(String),
    #[error("cannot read the session's events: {0}")]
    Events(#[from] io::Error),
    #[error("the request has no member set")]
    EmptyRequest,
    #[error("Apply needs a successful plan first, and each plan can be applied once")]
    PlanNeeded,
    #[error("more than {0} requests were sent ahead")]
    TooFarAhead(usize),
    #[error("the waiting requests hold as much data as --max-queued-size allows; try again later")]
    QueueTooLarge,
    #[error(transparent)]
    Archive(#[from] UnpackError),
    #[error("the session expired after its client was idle for {}", humantime::format_duration(*.0))]
    Idle(Duration),
    #[error("the session was canceled while it was queued")]
    CancelledInQueue,
    #[error("the session was canceled by an operator")]
    CancelledByOperator,
    #[error("the client went away")]
    Disconnected,
    #[error("the daemon is shutting down")]
    ShuttingDown,
    #[error("{0}; start the build again with the current state")]
    Fenced(LeaseLost),
    #[error("{0}")]
    Unlock(Box<BuildError>),
    #[error("the session ended with an internal error; see the daemon's log")]
    Panicked,
}

impl SessionError {
    /// For a request that is no Parse, Plan or Apply, and came where only those can.
    pub(super) fn of_misplaced(request: Option<&request::Type>) -> Self {
        match request {
            Some(request::Type::Attach(_)) => Self::LateAttach,
            Some(_) => Self::SecondConfig,
            None => Self::EmptyRequest,
        }
    }

    pub(super) fn code(&self) -> Code {
        use SessionError::*;
        match self {
            BadConfig(_) | ConfigNeeded | SecondConfig | EmptyRequest => Code::InvalidArgument,
            LateAttach | NegativeSequence | Run(RunError::BadId) => Code::InvalidArgument,
            Archive(error) if error.is_io() => Code::Internal,
            Archive(_) => Code::InvalidArgument,
            Run(RunError::Unknown(_)) => Code::NotFound,
            Run(RunError::Exists(_)) => Code::AlreadyExists,
            PlanNeeded | Unlock(_) | Closed | Elsewhere => Code::FailedPrecondition,
            TooFarAhead(_) | QueueTooLarge | TooManyRequests | TooManyCalls => {
                Code::ResourceExhausted
            }
            Idle(_) | NoConfig(_) => Code::DeadlineExceeded,
            CancelledInQueue | CancelledByOperator | Disconnected => Code::Cancelled,
            ShuttingDown | Fenced(_) => Code::Unavailable,
            Run(RunError::Io(error)) | Events(error)
                if error.kind() == io::ErrorKind::NotConnected =>
            {
                Code::Unavailable
            }
            Crashed(_) => Code::Aborted,
            Panicked | Events(_) | Run(RunError::Io(_)) => Code::Internal,
        }
    }

    pub(super) fn kind(&self) -> ErrorKind {
        match self.code() {
            _ if matches!(self, Self::Fenced(_)) => ErrorKind::Crash,
            Code::InvalidArgument | Code::FailedPrecondition => ErrorKind::Template,
            Code::ResourceExhausted => ErrorKind::Limit,
            Code::DeadlineExceeded => ErrorKind::Timeout,
            Code::Cancelled | Code::Unavailable => ErrorKind::Cancelled,
            Code::Aborted => ErrorKind::Crash,
            _ => ErrorKind::Internal,
        }
    }
}

impl From<SessionError> for Status {
    fn from(error: SessionError) -> Self {
        Self::new(error.code(), error.to_string())
    }
}
