//! Stands between an engine and its providers, to spare both the work that a build does not need.
//!
//! The engine finds a *stand-in* in each provider's place, and starts it once for each provider
//! instance. The stand-in calls the [`Host`], which runs in the command's monitor and gives it a
//! socket. There the host answers for the schema, cut to the types in use, and passes other calls to
//! a process of the real provider. Once that is configured, the engine talks to it directly.

mod grpc;
mod host;
mod instance;
mod launch;
mod pool;
mod provider;
mod schema;
mod schemas;
mod setting;
pub mod stand_in;
mod transport;

#[cfg(feature = "internals")]
pub use self::schema::Question;
pub use self::{
    host::Host,
    launch::{Hosting, Launch, Types},
};
