//! What a client saw of one build, and whether the faults explain it.

use std::time::Instant;

use crate::{
    fault::{Hit, Kind},
    violation::{Check, Verdict, Violation},
};

/// How a warning says that resources may exist outside the state.
const DOUBTS: [&str; 2] = ["possibly exist", "not seen to begin, but could have"];

#[derive(Clone, Debug, PartialEq)]
pub enum Ending {
    Succeeded,
    /// The daemon said why.
    Failed(String),
    /// The connection was lost.
    Broken(String),
    Hung,
}

#[derive(Debug)]
pub struct Report {
    pub ending: Ending,
    pub ended: Instant,
    pub hits: Vec<Hit>,
    pub logs: Vec<String>,
    /// Those of a run's responses.
    pub sequences: Vec<i64>,
    /// Whether the engine of a run was heard applying.
    pub run_applied: bool,
    /// Whether ApplyComplete was stored.
    pub stored: bool,
    pub possibly_existing: Vec<String>,
}

impl Report {
    pub fn new() -> Self {
        Self {
            ending: Ending::Hung,
            ended: Instant::now(),
            hits: Vec::new(),
            logs: Vec::new(),
            sequences: Vec::new(),
            run_applied: false,
            stored: false,
            possibly_existing: Vec::new(),
        }
    }

    /// Whether the client was told that a resource may exist outside the state.
    pub fn warns_of(&self, address: &str) -> bool {
        let doubts = |line: &str| DOUBTS.iter().any(|doubt| line.contains(doubt));
        let warns = |line: &String| doubts(line) && line.contains(address);
        self.possibly_existing.iter().any(|it| it == address) || self.logs.iter().any(warns)
    }

    /// Whether these faults could keep this build's creation of a resource out of the state.
    pub fn may_have_lost(&self, address: &str, faults: &[Kind]) -> bool {
        let finished = format!("{address}: Creation complete");
        let was_saved = faults.iter().all(|kind| kind.spares_the_engine())
            && self.logs.iter().any(|line| line.starts_with(&finished));
        !was_saved && !faults.iter().all(|kind| kind.is_gentle())
    }

    /// Whether the error or the log speaks of this fault.
    pub fn shows(&self, kind: Kind) -> bool {
        matches!(&self.ending, Ending::Failed(error) if kind.is_named_in(error))
            || self.logs.iter().any(|line| kind.is_named_in(line))
    }

    /// A build may fail only of one of these faults, and must say so.
    pub fn check_ending(&self, faults: &[Kind]) -> Verdict {
        self.check_sequences(faults)?;
        let must_go_on = self.run_applied && faults.iter().all(|kind| kind.spares_a_run());
        let is_explained = match &self.ending {
            Ending::Succeeded => true,
            Ending::Failed(_) if must_go_on => false,
            Ending::Failed(error) => faults.iter().any(|kind| kind.is_named_in(error)),
            Ending::Broken(_) => faults.iter().any(|kind| kind.breaks_the_call()),
            Ending::Hung => return Err(self.violation(Check::InTime, faults)),
        };
        match (is_explained, faults) {
            (true, _) => Ok(()),
            (false, []) => Err(self.violation(Check::NextBuildWorks, faults)),
            (false, _) => Err(self.violation(Check::Explained, faults)),
        }
    }

    fn check_sequences(&self, faults: &[Kind]) -> Verdict {
        let is_whole = self
            .sequences
            .iter()
            .copied()
            .eq(1..=self.sequences.len() as i64);
        let may_skip = faults.iter().any(|kind| kind.may_drop_logs());
        Check::EachResponseOnce.demand(
            is_whole || (may_skip && self.sequences.is_sorted_by(|a, b| a < b)),
            format_args!("under {faults:?} a run's numbers were {:?}", self.sequences),
        )
    }

    fn violation(&self, check: Check, faults: &[Kind]) -> Violation {
        check.violated(format!(
            "a build under {faults:?} ended as {:?}",
            self.ending
        ))
    }
}
