//! Reads again and again what an earlier daemon has left, as a result is at stake.

use std::{
    io::{self, ErrorKind},
    time::{Duration, Instant},
};

use crate::task::blocking;

const RETRY: Duration = Duration::from_secs(1);

/// Damage ends the attempts at once, and a database's outage never. Any other error may pass, as a
/// lack of descriptors does, and ends them after `limit`.
pub async fn patiently<T>(limit: Duration, read: impl Fn() -> io::Result<T>) -> io::Result<T> {
    let mut first_error = None;
    loop {
        let error = match blocking(&read) {
            Ok(value) => return Ok(value),
            Err(error) => error,
        };
        match error.kind() {
            ErrorKind::InvalidData | ErrorKind::NotFound => return Err(error),
            ErrorKind::NotConnected => first_error = None,
            _ if first_error.get_or_insert_with(Instant::now).elapsed() >= limit => {
                return Err(error);
            }
            _ => {}
        }
        tracing::warn!(%error, "cannot read what an earlier daemon left; trying again");
        tokio::time::sleep(RETRY).await;
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;

    #[tokio::test(flavor = "multi_thread")]
    async fn the_limit_holds_for_all_but_damage_and_an_outage() {
        for (kind, limit, is_tried_again) in [
            (ErrorKind::InvalidData, Duration::MAX, false),
            (ErrorKind::PermissionDenied, Duration::MAX, true),
            (ErrorKind::PermissionDenied, Duration::ZERO, false),
            (ErrorKind::NotConnected, Duration::ZERO, true),
        ] {
            let failure = Cell::new(Some(kind));
            let read = || failure.take().map_or(Ok(()), |kind| Err(kind.into()));
            let outcome = patiently(limit, read).await;
            assert_eq!(outcome.is_ok(), is_tried_again, "{kind} within {limit:?}");
        }
    }
}
