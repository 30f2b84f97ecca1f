//! The stand-in server, the daemon under test, and jobs to give it.

mod coderd;
mod daemon;
mod job;

pub use coderd::{Coderd, KEY};
pub use daemon::{Daemon, Home};
pub use job::{Gate, Job, archive, resources_in};

pub use crate::support::{assert_contains, wait_for};

/// A server, and a daemon that works for it with a provisioner key.
pub fn start() -> (Coderd, Home, Daemon) {
    let (coderd, home) = (Coderd::start(&[]), Home::new());
    let daemon = home.connect(&coderd, &[]);
    (coderd, home, daemon)
}
