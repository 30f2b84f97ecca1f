//! Runs one engine command under a monitor, and says what its output and its end mean.

mod capture;
mod confinement;
mod error;
mod headlines;
mod invocation;
mod log_files;
mod notices;
mod output;
mod replay;
mod reporter;
mod runner;

pub use error::{CommandError, explain_conflict};
pub use invocation::{Finished, Invocation};
pub use log_files::BuildLogs;
pub use output::Output;
pub use replay::Replay;
pub use reporter::{Phase, Reporter, Sink};
pub use runner::{CommandRunner, Rules};
