//! What a session says, as one numbered log that any number of streams read at their own pace.
//!
//! Adding to it never waits for a reader. Its newest events are in memory, and the rest on disk,
//! where a flood's middle is dropped. A reader is told how many lines it has lost, and never loses
//! a reply.

mod cursor;
mod event;
mod log;
#[cfg(test)]
mod tests;

pub use cursor::Cursor;
pub use event::{Event, StoredEvents};
pub use log::{End, EventLog};
