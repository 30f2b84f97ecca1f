//! A monitor is threads and blocking calls, but for asking a provider for its stacks.

use std::io;

/// A runtime for the calling thread.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
