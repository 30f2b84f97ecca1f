//! The default store: a directory for each ledger, with one for each of its records inside.

mod arrival;
mod store;
mod v1;

pub use store::FileStore;
