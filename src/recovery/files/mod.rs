//! The default store: a directory for each ledger, with one for each of its records inside.

mod arrival;
mod creations;
pub mod fault;
mod record;
mod store;
mod v1;

pub use arrival::Waiting;
pub use creations::{CreationLog, Creations};
pub use record::Record;
pub use store::FileStore;
