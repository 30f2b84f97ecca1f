//! A broken promise.

use std::{
    fmt, thread,
    time::{Duration, Instant},
};

use crate::DEADLINE;

/// `CONTRIBUTING.md` says what each demands.
#[derive(Clone, Copy, Debug)]
pub enum Check {
    InTime,
    Explained,
    NoProcessLeft,
    NoStateLost,
    NextBuildWorks,
    NoDuplicate,
    NothingKept,
    EachResponseOnce,
    OwnStateWins,
}

#[derive(Debug)]
pub struct Violation(Check, String);

pub type Verdict<T = ()> = Result<T, Violation>;

impl Check {
    pub fn violated(self, detail: impl fmt::Display) -> Violation {
        Violation(self, detail.to_string())
    }

    pub fn demand(self, holds: bool, detail: impl fmt::Display) -> Verdict {
        holds.then_some(()).ok_or_else(|| self.violated(detail))
    }

    /// Polls until `remaining` finds nothing.
    pub fn await_none<T: fmt::Debug>(self, mut remaining: impl FnMut() -> Vec<T>) -> Verdict {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let left = remaining();
            if left.is_empty() || Instant::now() > deadline {
                return self.demand(left.is_empty(), format_args!("still there: {left:#?}"));
            }
            thread::sleep(Duration::from_millis(50));
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {}", self.0, self.1)
    }
}
