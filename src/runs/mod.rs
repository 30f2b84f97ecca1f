//! What is kept of each run, so that any daemon of the data directory can list, replay or finish it.
//!
//! Every call here blocks.

mod dir;
mod index;
mod open;
mod run;
mod store;

pub use dir::{Order, RunDir};
pub use index::Filter;
pub use open::OpenRun;
pub use run::{Request, Run, Status, Verdict, Working};
pub use store::{Retention, RunError, Runs};
