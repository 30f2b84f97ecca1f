//! One reader's place in a log.

use std::{collections::VecDeque, io, sync::Arc};

use super::{
    event::Event,
    log::{End, EventLog},
};
use crate::{
    proto::{Log, LogLevel},
    segments::Record,
    task::blocking,
    telemetry::Metrics,
};

/// Gives the first few stored events beyond a number.
pub trait Source: FnOnce(u64) -> io::Result<VecDeque<Record>> {}

impl<F: FnOnce(u64) -> io::Result<VecDeque<Record>>> Source for F {}

pub struct Cursor {
    /// The number of the last event that it has given.
    after: u64,
    /// What it has read from the disk and not yet given.
    from_disk: VecDeque<Record>,
    /// An event that waits behind the notice of a gap.
    behind_gap: Option<Event>,
    metrics: Metrics,
}

impl Cursor {
    pub fn new(after: u64, metrics: Metrics) -> Self {
        Self {
            after,
            from_disk: VecDeque::new(),
            behind_gap: None,
            metrics,
        }
    }

    /// The next event of a living session, or else how that has ended. It is safe to cancel.
    pub async fn follow(&mut self, log: &Arc<EventLog>) -> io::Result<Result<Event, End>> {
        loop {
            if let Some(end) = log.wait_beyond(self.after).await {
                return Ok(Err(end));
            }
            if let Some(event) = self.next_of(log)? {
                return Ok(Ok(self.give(event)));
            }
        }
    }

    /// The next stored event, if there is one yet.
    pub fn read(&mut self, events: impl Source) -> io::Result<Option<Event>> {
        let event = match self.behind_gap.take() {
            Some(event) => Some(event),
            None => self.next_on_disk(events, u64::MAX)?,
        };
        Ok(event.map(|event| self.give(event)))
    }

    /// `None` if the event has just left memory.
    fn next_of(&mut self, log: &EventLog) -> io::Result<Option<Event>> {
        if let Some(event) = self.behind_gap.take() {
            return Ok(Some(event));
        }
        // Memory is asked first, since events move from there to the disk.
        let in_memory = log.next_in_memory(self.after);
        if in_memory != Some(self.after + 1)
            && let Some(event) = self.next_on_disk(
                |after| log.stored_after(after),
                in_memory.unwrap_or(u64::MAX),
            )?
        {
            return Ok(Some(event));
        }
        let gone = || io::Error::other("the rest of the session's events is not on disk");
        log.read(in_memory.ok_or_else(gone)?).transpose()
    }

    fn next_on_disk(&mut self, events: impl Source, before: u64) -> io::Result<Option<Event>> {
        let given = self.from_disk.partition_point(|it| it.number <= self.after);
        self.from_disk.drain(..given);
        if self.from_disk.is_empty() {
            self.from_disk = blocking(|| events(self.after))?;
        }
        let next = self.from_disk.pop_front_if(|it| it.number < before);
        next.map(Event::of_record).transpose()
    }

    /// Gives the event, or first a notice in the place of the last one that is missing before it.
    fn give(&mut self, event: Event) -> Event {
        let missing = event.sequence() - self.after - 1;
        if missing == 0 || event.skips {
            self.after = event.sequence();
            return event;
        }
        self.after += missing;
        self.behind_gap = Some(event);
        self.metrics.logs_dropped(missing);
        let notice = format!(
            "{missing} lines of output were dropped because there was no room to keep them until they were read"
        );
        Event::of_log(self.after, Log::new(LogLevel::Warn, notice))
    }
}
