//! How much of the machine a command may use.

use std::{fmt, path::PathBuf};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

/// Above its allowance, a command is stopped in good order. That takes time and room, so only at
/// this many times as much is anything killed.
pub(super) const CEILING: u64 = 2;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Allowance {
    /// In bytes, without what is mapped from files.
    pub memory: Option<u64>,
    /// Threads count too, as they do for the kernel.
    pub processes: Option<u64>,
    /// In bytes, for all of `folders`.
    pub disk: Option<u64>,
    pub folders: Vec<PathBuf>,
    /// A delegated cgroup, in which each command gets one of its own.
    pub cgroup: Option<PathBuf>,
}

/// An allowance that has been exceeded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Excess {
    Memory(u64),
    Processes(u64),
    Disk(u64),
}

impl Allowance {
    pub fn is_limited(&self) -> bool {
        self.memory.or(self.processes).or(self.disk).is_some()
    }
}

impl Excess {
    pub(super) fn allowed(self) -> u64 {
        let (Self::Memory(allowed) | Self::Processes(allowed) | Self::Disk(allowed)) = self;
        allowed
    }
}

impl fmt::Display for Excess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (amount, flag) = match *self {
            Self::Memory(bytes) => (format!("{} of memory", ByteSize(bytes)), "memory"),
            Self::Processes(count) => (format!("{count} processes and threads"), "processes"),
            Self::Disk(bytes) => (format!("{} of disk", ByteSize(bytes)), "disk"),
        };
        write!(
            f,
            "it used more than the {amount} that the daemon's --session-max-{flag} allows"
        )
    }
}
