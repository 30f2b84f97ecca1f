//! Works for a Coder deployment: dials its server, pulls jobs and runs them as sessions.

mod worker;

mod job;
mod metrics;

mod delivery;
mod reporter;

mod backlog;
mod journal;
mod outcome;

mod calls;
mod transfer;
mod transport;

pub use transport::{
    Call, CallError, Connection, Credential, Deployment, DialError, Dialer, Link, MAX_MESSAGE,
};
pub use worker::{Shutdown, StartError, Worker};
