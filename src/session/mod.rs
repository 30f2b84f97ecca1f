//! Sessions: admission, the order of their steps, and the delivery of their results.
//!
//! Each session is a task that this module owns. A front end holds only the two ends of a call,
//! [`Requests`] and [`Responses`]. Dropping them asks a plain session to stop, and aborts nothing.
//! A run has any number of calls, and goes on without them.

mod actor;
mod admission;
mod adoption;
mod call;
mod confirmation;
mod entry;
mod error;
mod inbox;
mod inspect;
mod life;
mod outbox;
mod patience;
mod places;
mod records;
mod requests;
mod responses;
mod runs;
mod sessions;
mod settings;
mod shared;
mod upkeep;
mod workspace;

pub use admission::Refused;
pub use entry::Caller;
pub use error::SessionError;
pub use requests::Requests;
pub use responses::Responses;
pub use sessions::Sessions;
pub use settings::Settings;
