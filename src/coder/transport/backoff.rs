//! Pauses that grow between attempts.

use std::time::Duration;

#[derive(Debug)]
pub struct Backoff {
    first: Duration,
    longest: Duration,
    next: Duration,
}

impl Backoff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        Self {
            first,
            longest,
            next: first,
        }
    }

    pub fn reset(&mut self) {
        self.next = self.first;
    }

    pub async fn wait(&mut self) {
        tokio::time::sleep(self.advance()).await;
    }

    /// Up to a quarter is taken off at random, so that a fleet does not redial in step.
    fn advance(&mut self) -> Duration {
        let random = f64::from(uuid::Uuid::new_v4().as_bytes()[0]) / 255.0;
        let pause = self.next.mul_f64(1.0 - random / 4.0);
        self.next = (self.next * 2).min(self.longest);
        pause
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn doubles_up_to_the_limit_and_starts_over() {
        let mut backoff = Backoff::new(Duration::from_secs(4), Duration::from_secs(20));
        for range in [3..=4, 6..=8, 12..=16, 15..=20, 15..=20] {
            assert!(range.contains(&backoff.advance().as_secs()));
        }
        backoff.reset();
        assert!(backoff.advance() <= Duration::from_secs(4));
    }
}
