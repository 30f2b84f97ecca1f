//! How a subcommand's error becomes a message, a hint and an exit code.

use std::{
    fmt::Display,
    io::{self, Write},
    process::ExitCode,
};

use anstyle::AnsiColor;

use crate::secret::printable;

/// The exit codes other than 0. Scripts depend on the numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Exit {
    /// The work was tried and failed.
    Failed = 1,
    /// A flag, setting or input file is wrong; nothing was changed.
    Usage = 2,
    /// The daemon or server could not be reached, or turned the call away.
    Unavailable = 3,
    /// Infrastructure may have changed, but the state file could not be brought up to date.
    StateNotSaved = 4,
    /// No error: `plan --detailed-exitcode` found changes.
    Changes = 5,
    /// Ctrl-C or SIGTERM stopped the work.
    Interrupted = 130,
}

#[derive(Debug)]
pub struct Failure {
    exit: Exit,
    message: String,
    hint: Option<String>,
}

impl Failure {
    pub fn new(exit: Exit, message: impl Display) -> Self {
        Self {
            exit,
            message: message.to_string(),
            hint: None,
        }
    }

    pub fn failed(message: impl Display) -> Self {
        Self::new(Exit::Failed, message)
    }

    pub fn usage(message: impl Display) -> Self {
        Self::new(Exit::Usage, message)
    }

    /// Adds what the user can do about it.
    pub fn hint(mut self, hint: impl Display) -> Self {
        self.hint = Some(hint.to_string());
        self
    }

    pub fn report(self) -> ExitCode {
        let say = |label: &str, colour: AnsiColor, text: &str| {
            let style = colour.on_default().bold();
            // With stderr gone, the exit code is all that can be said.
            let _ = writeln!(
                anstream::stderr(),
                "{style}{label}:{style:#} {}",
                printable(text)
            );
        };
        if !self.message.is_empty() {
            say("error", AnsiColor::Red, &self.message);
        }
        if let Some(hint) = &self.hint {
            say("hint", AnsiColor::Cyan, hint);
        }
        ExitCode::from(self.exit as u8)
    }
}

/// The exit code alone, without a message.
impl From<Exit> for Failure {
    fn from(exit: Exit) -> Self {
        Self::new(exit, "")
    }
}

impl From<io::Error> for Failure {
    fn from(error: io::Error) -> Self {
        Self::failed(error)
    }
}
