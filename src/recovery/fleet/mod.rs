//! The store of a fleet: ledgers in PostgreSQL, with each record written on its own machine first.
//!
//! Two leases guard a workspace. Its session's daemon holds one, and an apply is entered only under
//! that. The apply's monitor renews the other, and nobody else settles the entry until it expires.

mod records;
mod renewal;
mod store;

pub use renewal::{Renewal, RenewalTerms};
pub use store::{FleetStore, LeaseLost};
