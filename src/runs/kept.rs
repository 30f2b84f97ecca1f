//! A run as any daemon can see it, whichever has it.

use std::{collections::VecDeque, io, time::Duration};

use super::run::Run;
use crate::{events::Event, segments::Record};

/// What any daemon can ask of the one that has the run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Interrupt the running request, and end.
    Cancel,
    /// End once the requests so far are done.
    Close,
}

pub trait KeptRun: Send + Sync {
    /// `None` if there is no such run.
    fn read(&self) -> io::Result<Option<Run>>;

    /// The first few events beyond this number.
    fn events_after(&self, number: u64) -> io::Result<VecDeque<Record>>;

    fn last_sequence(&self) -> io::Result<u64>;

    /// The newest `ApplyComplete` whose number is at most `up_to`.
    fn last_result(&self, up_to: u64) -> io::Result<Option<Event>>;

    fn order(&self, order: Order) -> io::Result<()>;

    /// How often a follower should look for news.
    fn poll_interval(&self) -> Duration;
}

impl Order {
    pub(super) fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}
