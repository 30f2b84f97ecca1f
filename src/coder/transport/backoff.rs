//! Pauses that grow between attempts.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

#[derive(Debug)]
pub struct Backoff(ExponentialBackoff);

impl Backoff {
    /// Up to half of each pause is taken off at random, so that a fleet does not redial in step.
    pub fn new(first: Duration, longest: Duration) -> Self {
        // The library's jitter adds up to as much again.
        let halves = ExponentialBuilder::new()
            .with_min_delay(first / 2)
            .with_max_delay(longest / 2);
        Self(halves.with_jitter().without_max_times().build())
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.0.next().expect("the pauses have no end")).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_limit() {
        let mut backoff = Backoff::new(Duration::from_secs(4), Duration::from_secs(20));
        for range in [2..=4, 4..=8, 8..=16, 10..=20, 10..=20] {
            assert!(range.contains(&backoff.0.next().unwrap().as_secs()));
        }
    }
}
