//! Blocking work on an async runtime.

/// Runs file or CPU work after handing this thread's other tasks to another thread. The other
/// branches of the caller's own task do wait, so work beside those goes to `spawn_blocking`.
pub fn blocking<T>(work: impl FnOnce() -> T) -> T {
    tokio::task::block_in_place(work)
}
