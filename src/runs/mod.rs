//! What is kept of each run, so that any daemon of the data directory or fleet can list, replay or finish it.
//!
//! Every call here blocks.

mod dir;
mod fleet;
mod index;
mod kept;
mod open;
mod run;
mod store;

pub use dir::RunDir;
pub use index::Filter;
pub use kept::{KeptRun, Order};
pub use open::OpenRun;
pub use run::{Request, Run, Status, Verdict, Working};
pub use store::{Retention, RunError, Runs};
