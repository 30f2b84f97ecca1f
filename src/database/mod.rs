//! The PostgreSQL database that a fleet shares, and this daemon's place in that fleet.
//!
//! Every call here blocks. Nothing outlasts a transaction, so a pooler can stand in between.

mod connection;
mod pool;
mod replica;
mod schema;
mod settings;

pub use connection::{Connection, Parameter};
pub use pool::Database;
pub use replica::{Fence, Lease, Replica, Wanted};
pub use settings::Settings;
