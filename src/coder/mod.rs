//! Works for a Coder deployment: dials its server, pulls jobs and runs them as sessions.

mod worker;

mod job;
mod metrics;
mod server_scripts;

mod delivery;
mod job_updates;

mod log_batch;
mod outcome;
mod pending_jobs;

mod calls;
mod transfer;
mod transport;

#[cfg(feature = "internals")]
pub use transport::{Call, CallError, Connection, DialError, Dialer, Link, frame};
pub use transport::{Credential, Deployment};
pub use worker::{Shutdown, Worker, WorkerError};
