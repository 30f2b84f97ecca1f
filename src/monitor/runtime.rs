//! A monitor is threads and blocking calls, but for speaking HTTP to a provider.

use std::io;

/// A runtime for the calling thread.
pub fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}
