//! Reads what an earlier daemon has left until that works, as a result is at stake.

use std::{io, time::Duration};

use crate::task::blocking;

const RETRY: Duration = Duration::from_secs(1);

/// Only damage ends the attempts. A database, descriptors and room on the disk can all come back.
pub async fn patiently<T>(read: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let is_damage = |kind| matches!(kind, io::ErrorKind::InvalidData | io::ErrorKind::NotFound);
    loop {
        match blocking(&read) {
            Err(error) if !is_damage(error.kind()) => {
                tracing::warn!(%error, "cannot read what an earlier daemon left; trying again");
            }
            outcome => return outcome,
        }
        tokio::time::sleep(RETRY).await;
    }
}
