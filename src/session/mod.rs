//! Sessions: admission, the order of their steps, whose state they use, and recovery.
//!
//! Each session is a task that this module owns. A front end holds only [`Requests`] and
//! [`Events`]; dropping them asks the session to stop, and aborts nothing.

mod actor;
mod admission;
mod entry;
mod error;
mod healing;
mod inspect;
mod lineage;
mod outbox;
mod records;
mod recovery;
mod sessions;
mod settings;
mod shared;
mod stream;
mod turn;
mod unread_logs;
mod upkeep;

pub use admission::Refused;
pub use error::SessionError;
pub use healing::Healing;
pub use records::RecordError;
pub use sessions::Sessions;
pub use settings::Settings;
pub use stream::{Events, Requests};
