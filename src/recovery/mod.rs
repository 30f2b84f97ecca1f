//! What keeps an apply's result until its client has it. Nothing else touches a record.

pub mod settle;

mod arrival;
mod creations;
mod record;
mod store;

pub use arrival::Arrival;
pub use creations::{Creations, Journal};
pub use record::{Doubts, Intent, Mark, Record, Settlement, StateId, Workspace};
pub use store::Records;
