//! Why a session ends other than by its client's close.

use std::time::Duration;

use crate::{
    build::{BuildError, OptionsError},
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
    #[error("{0}")]
    Unlock(Box<BuildError>),
    #[error("the session ended with an internal error; see the daemon's log")]
    Panicked,
}
