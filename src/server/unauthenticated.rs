//! Bounds the connections that have not yet made an authorized call.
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

/// Whether one connection has made an authorized call.
pub struct AuthStatus {
    since: Instant,
    authorized: AtomicBool,
    pub evicted: CancellationToken,
}

impl AuthStatus {
    pub fn set_authorized(&self) {
        self.authorized.store(true, Relaxed);
    }

    pub fn is_authorized(&self) -> bool {
        self.authorized.load(Relaxed)
    }
}

#[derive(Default)]
pub struct Unauthenticated(VecDeque<Weak<AuthStatus>>);

impl Unauthenticated {
    /// Waits for room for a connection, which counts until its status is dropped or authorized.
    pub async fn add(&mut self) -> Arc<AuthStatus> {
        while !self.make_room() {
            tokio::time::sleep(RECHECK).await;
        }
        let auth = Arc::new(AuthStatus {
            since: Instant::now(),
            authorized: AtomicBool::new(false),
            evicted: CancellationToken::new(),
        });
        self.0.push_back(Arc::downgrade(&auth));
        auth
    }

    fn make_room(&mut self) -> bool {
        self.0
            .retain(|auth| auth.upgrade().is_some_and(|auth| !auth.is_authorized()));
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
        let mut unauthenticated = Unauthenticated::default();
        let mut all = vec![unauthenticated.add().await];
        all[0].set_authorized();
        for _ in 0..=limits::UNAUTHENTICATED_CONNECTIONS {
            all.push(unauthenticated.add().await);
        }
        let evicted: Vec<_> = (0..all.len())
            .filter(|n| all[*n].evicted.is_cancelled())
            .collect();
        assert_eq!(evicted, [1]);
        assert!(all[1].since.elapsed() >= TENURE);
    }
}
