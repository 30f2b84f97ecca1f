//! Keeps the daemon free of zombies.

use std::io;

use rustix::process::{WaitOptions, getpid, set_child_subreaper, wait};
use tokio::signal::unix::{SignalKind, signal};

/// Makes this process the heir of what a killed monitor leaves, and returns the task that reaps.
///
/// The task reaps *every* child, so nothing else in this process may wait for one while it runs.
pub fn adopt_orphans() -> io::Result<impl Future<Output = ()>> {
    set_child_subreaper(Some(getpid()))?;
    let mut deaths = signal(SignalKind::child())?;
    Ok(async move {
        loop {
            while let Ok(Some(_)) = wait(WaitOptions::NOHANG) {}
            if deaths.recv().await.is_none() {
                return;
            }
        }
    })
}
