//! The parts of the sandbox that a kernel may lack.

use std::fmt;

use clap::ValueEnum;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ValueEnum)]
pub enum Guard {
    Files,
    Truncation,
    Signals,
    Sockets,
    SystemCalls,
}

impl Guard {
    /// What a template can do without it.
    pub fn risk(self) -> &'static str {
        match self {
            Self::Files => "read and change every file of the daemon's user",
            Self::Truncation => "empty any file of the daemon's user",
            Self::Signals => "signal the daemon and other builds, and connect to abstract sockets",
            Self::Sockets => "connect to any unix socket of the daemon's user",
            Self::SystemCalls => "change the limits and priority of the daemon and other builds",
        }
    }

    pub fn needs(self) -> &'static str {
        match self {
            Self::Files => "Linux 5.19 with Landlock",
            Self::Truncation => "Linux 6.2 with Landlock",
            Self::Signals => "Linux 6.12 with Landlock",
            Self::Sockets => "Linux 7.1 with Landlock",
            Self::SystemCalls => "seccomp filters",
        }
    }
}

impl fmt::Display for Guard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
