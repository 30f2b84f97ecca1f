//! Sessions: admission, the order of their steps, and the delivery of their results.
//!
//! Each session is a task that this module owns. A front end holds only [`Requests`] and
//! [`Events`]; dropping them asks the session to stop, and aborts nothing.

mod actor;
mod admission;
mod confirmation;
mod entry;
mod error;
mod inspect;
mod outbox;
mod records;
mod sessions;
mod settings;
mod shared;
mod stream;
mod unread_logs;
mod upkeep;
mod workspace;

pub use admission::Refused;
pub use entry::Caller;
pub use error::SessionError;
pub use sessions::Sessions;
pub use settings::Settings;
pub use stream::{Events, Requests};
