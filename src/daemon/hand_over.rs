//! The stop that interrupts no apply.

use std::time::Duration;

use super::systemd;
use crate::telemetry;

/// How long the last logs and spans may hold it up.
const FLUSH: Duration = Duration::from_secs(1);

/// It is a crash on purpose: whatever a successor needs is on disk at every moment, and unwinding
/// would cancel the sessions.
pub fn hand_over(telemetry: &telemetry::Guard) -> ! {
    systemd::stopping();
    tracing::info!("handing over; running applies go on for the next daemon to adopt");
    telemetry.flush(FLUSH);
    std::process::exit(0)
}
