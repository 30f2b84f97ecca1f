//! What builds share: providers, their schemas, the results of init, and graphs.
//!
//! An entry is filled in a staging directory and renamed into its bucket, so nobody sees half of
//! one. Readers hold a shared lock on it, and only eviction takes an exclusive one. A bucket's name
//! carries the version of its format.

mod buckets;
mod package;
mod providers;
mod schemas;
mod templates;

pub use buckets::{Cache, Entry};
pub use package::{h1, stamp};
pub use providers::{Origin, Provider};
pub use templates::Prepared;
