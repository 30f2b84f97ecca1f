//! One event, and its form on disk, which is part of the stored format `runs/v1`.

use std::io;

use prost::Message;

use crate::{
    proto::{Log, LogLevel, Response, response},
    segments::{OUTPUT, Record, Segments},
};

/// The kind of file that holds an `ApplyComplete`.
const RESULT: &str = "result";
/// The kind that holds any other response but a log.
const REPLY: &str = "reply";

/// More numbers than any session can have used since its last stored event.
const SKIPPED: u64 = 1_000_000_000;

#[derive(Clone, PartialEq, Message)]
pub struct Event {
    /// With its sequence number.
    #[prost(message, required, tag = "1")]
    pub response: Response,
    /// The id of the ledger's entry whose outcome it carries.
    #[prost(string, optional, tag = "2")]
    pub entry: Option<String>,
    /// How many lines of the running apply's output had been logged, with this event.
    #[prost(uint64, tag = "3")]
    pub lines: u64,
    /// Whether the numbers before it were left out on purpose.
    #[prost(bool, tag = "4")]
    pub skips: bool,
}

/// A log as it lies on disk.
#[derive(Clone, Debug)]
pub struct StoredEvents(pub Segments);

impl Event {
    pub fn of_log(sequence: u64, log: Log) -> Self {
        Self::new(sequence, response::Type::Log(log))
    }

    /// A warning that goes on far ahead, as clients may have read events that are lost.
    pub fn far_beyond(last: u64, why: &str) -> Self {
        Self {
            skips: true,
            ..Self::of_log(last + SKIPPED + 1, Log::new(LogLevel::Warn, why))
        }
    }

    pub fn new(sequence: u64, content: response::Type) -> Self {
        Self {
            response: Response {
                sequence: sequence.cast_signed(),
                ..content.into()
            },
            ..Self::default()
        }
    }

    pub fn sequence(&self) -> u64 {
        self.response.sequence.cast_unsigned()
    }

    pub fn is_result(&self) -> bool {
        matches!(self.response.r#type, Some(response::Type::Apply(_)))
    }

    /// Of the file that holds it.
    pub fn kind(&self) -> &'static str {
        match self.response.r#type {
            Some(response::Type::Log(_)) => OUTPUT,
            Some(response::Type::Apply(_)) => RESULT,
            _ => REPLY,
        }
    }

    pub fn to_record(&self) -> Record {
        Record {
            number: self.sequence(),
            content: self.encode_to_vec().into(),
        }
    }

    pub fn of_record(record: Record) -> io::Result<Self> {
        let event = Self::decode(record.content).ok();
        event
            .filter(|it| it.sequence() == record.number)
            .ok_or_else(|| {
                let problem = format!("the event {} is damaged", record.number);
                io::Error::new(io::ErrorKind::InvalidData, problem)
            })
    }
}

impl StoredEvents {
    pub fn last(&self) -> io::Result<Option<Event>> {
        self.0.last()?.map(Event::of_record).transpose()
    }

    pub fn last_reply(&self) -> io::Result<Option<Event>> {
        let record = self.0.last_of(&[REPLY, RESULT], u64::MAX)?;
        record.map(Event::of_record).transpose()
    }

    /// The newest `ApplyComplete` whose number is at most `up_to`.
    pub fn last_result(&self, up_to: u64) -> io::Result<Option<Event>> {
        let record = self.0.last_of(&[RESULT], up_to)?;
        record.map(Event::of_record).transpose()
    }
}
