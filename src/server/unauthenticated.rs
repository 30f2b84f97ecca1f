//! Bounds the connections that have not yet made an authorised call.
//!
//! A plain limit would let strangers lock everyone out by filling it. Here the one that has waited
//! longest gives way to the next.

use std::{
    collections::VecDeque,
    sync::{
        Arc, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Duration,
};

use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

use crate::limits;

/// Every connection gets this long for its first call, so that a burst of clients evicts none.
const TENURE: Duration = Duration::from_secs(2);

const RECHECK: Duration = Duration::from_millis(20);

pub struct Seat {
    since: Instant,
    admitted: AtomicBool,
    pub evicted: CancellationToken,
}

impl Seat {
    pub fn admit(&self) {
        self.admitted.store(true, Relaxed);
    }

    pub fn is_admitted(&self) -> bool {
        self.admitted.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Lobby(VecDeque<Weak<Seat>>);

impl Lobby {
    /// Waits for a seat, which is free again once it is dropped or admitted.
    pub async fn seat(&mut self) -> Arc<Seat> {
        while !self.make_room() {
            tokio::time::sleep(RECHECK).await;
        }
        let seat = Arc::new(Seat {
            since: Instant::now(),
            admitted: AtomicBool::new(false),
            evicted: CancellationToken::new(),
        });
        self.0.push_back(Arc::downgrade(&seat));
        seat
    }

    fn make_room(&mut self) -> bool {
        self.0
            .retain(|seat| seat.upgrade().is_some_and(|seat| !seat.is_admitted()));
        if self.0.len() >= limits::UNAUTHENTICATED_CONNECTIONS
            && let Some(oldest) = self.0.front().and_then(Weak::upgrade)
            && oldest.since.elapsed() >= TENURE
        {
            oldest.evicted.cancel();
            self.0.pop_front();
        }
        self.0.len() < limits::UNAUTHENTICATED_CONNECTIONS
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn the_oldest_stranger_gives_way_once_it_has_had_its_time() {
        let mut lobby = Lobby::default();
        let mut seats = vec![lobby.seat().await];
        seats[0].admit();
        for _ in 0..=limits::UNAUTHENTICATED_CONNECTIONS {
            seats.push(lobby.seat().await);
        }
        let evicted: Vec<_> = (0..seats.len())
            .filter(|n| seats[*n].evicted.is_cancelled())
            .collect();
        assert_eq!(evicted, [1]);
        assert!(seats[1].since.elapsed() >= TENURE);
    }
}
