//! Settles an entry: finds the newest state that its apply left, and what that may lack.
//!
//! The apply's monitor does this. If the monitor died, the first daemon to find the entry does.

use std::{io, path::PathBuf, time::SystemTime};

use bytes::Bytes;

use super::{
    creations::Creations,
    doubts::{Evidence, listing},
    entry::{Apply, Doubts, Entry, Intent, Outcome, StateId, key_of},
    fault::step,
    ledgers::Ledgers,
    record::{Part, Record},
    rules::Event,
};
use crate::{
    fs,
    process::{self, Exit, Stop},
    proto::ErrorKind,
    terraform::{
        layout,
        state::{self, Header},
        values::Instances,
    },
    workdir::DataDir,
};

/// What is known of how an apply ended.
pub struct Ending {
    error: Option<String>,
    kind: ErrorKind,
    end: End,
    /// Beyond those in the record's list.
    creations: Creations,
    /// The state that the engine could only print.
    printed: Option<Bytes>,
}

#[derive(Clone, Copy, PartialEq)]
enum End {
    /// The engine lived to write its last state, or no monitor started.
    Orderly,
    Killed,
    /// Creations may have begun that nobody noted.
    Unobserved,
}

/// An outcome with its state, before it is stored.
pub struct Settlement {
    pub outcome: Outcome,
    /// Present if the outcome has a result.
    pub state: Option<Bytes>,
    source: Source,
}

struct Candidate {
    content: Bytes,
    serial: u64,
    source: Source,
}

/// In rising order of trust, among states of one serial.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Upload,
    Checkpoint,
    StateFile(PathBuf),
    Errored(PathBuf),
    Memory,
}

impl Ending {
    pub fn observed(
        outcome: &process::Outcome,
        data: &DataDir,
        creations: Creations,
        printed: Option<Bytes>,
    ) -> Self {
        let end = match (&outcome.command.exit, &outcome.stop) {
            (Exit::Code(0 | 1), _) => End::Orderly,
            // The first monitor may have died between reading a line and noting it.
            (_, Some(Stop::MonitorDied)) => End::Unobserved,
            _ => End::Killed,
        };
        // The engine's own words may not fit on the disk.
        let disk = if data.is_full() { DataDir::FULL } else { "" };
        Self {
            error: (!outcome.succeeded()).then(|| outcome.describe("apply") + disk),
            kind: outcome.error_kind(),
            end,
            creations,
            printed,
        }
    }

    pub fn unobserved(error: String) -> Self {
        Self {
            end: End::Unobserved,
            ..Self::never_started(error)
        }
    }

    pub fn never_started(error: String) -> Self {
        Self::orderly(Some(error))
    }

    pub(super) fn orderly(error: Option<String>) -> Self {
        Self {
            error,
            kind: ErrorKind::Crash,
            end: End::Orderly,
            creations: Creations::default(),
            printed: None,
        }
    }
}

impl Ledgers {
    /// Works out what a running entry's apply left. No process of it may remain.
    pub fn examine(&self, entry: &Entry, ending: &Ending) -> io::Result<Settlement> {
        let intent = intent_of(entry)?;
        let mut creations = self.record(&entry.id).creations()?;
        creations.add(&ending.creations);
        let (newest, is_torn) = self.newest_state(entry, intent, ending)?;
        Ok(conclude(entry, intent, ending, &creations, newest, is_torn))
    }

    /// Stores a settlement, unless the entry has one or is gone. The record's lock must be held.
    pub fn settle(&self, id: &str, settlement: &Settlement) -> io::Result<()> {
        let (entry, mut is_stored) = (self.entry(id), false);
        if entry.is_err() && self.record(id).is_pending()? {
            // While the database is away, this is what `recover` fetches.
            settlement.write_to(&self.record(id))?;
        }
        if entry?.is_some_and(|entry| entry.is_running()) {
            settlement.write_to(&self.record(id))?;
            let settled = Event::Settled(id, &settlement.outcome);
            let entries = self
                .decide(key_of(id).unwrap_or_default(), &settled)?
                .entries;
            is_stored = entries
                .iter()
                .any(|it| it.outcome() == Some(&settlement.outcome));
        }
        if self.fleet.is_some() {
            if !is_stored {
                self.keep_if_late(id, settlement)?;
            }
            self.record(id).end_pending()?;
        }
        Ok(())
    }

    /// If the fleet has settled an apply without its replica, what it then lacked gets an entry.
    fn keep_if_late(&self, id: &str, settlement: &Settlement) -> io::Result<()> {
        let (record, outcome) = (self.record(id), &settlement.outcome);
        if let Some(fleet) = &self.fleet
            && let Some(entry) = record.pending()?
            && let Some(known) = fleet.settled_as_lost(id)?
            && (outcome
                .result
                .as_ref()
                .is_some_and(|it| Some(&it.digest) != known.as_ref())
                || !outcome.doubts.possibly_existing.is_empty())
        {
            settlement.write_to(&record)?;
            let late = [entry.into_late(outcome.clone())];
            fleet.bring(key_of(id).unwrap_or_default(), &late, |_| record.clone())?;
        }
        Ok(())
    }

    /// Also returns whether the engine's own state file should be whole and is not.
    fn newest_state(
        &self,
        entry: &Entry,
        intent: &Intent,
        ending: &Ending,
    ) -> io::Result<(Option<Candidate>, bool)> {
        let dir = intent.root_in(&self.data, &entry.session_id);
        let (top, record) = (self.data.template_around(&dir), self.record(&entry.id));
        let read = |path: PathBuf, source: fn(PathBuf) -> Source| {
            let content = step(|| fs::read_within(&top, &path))?;
            Ok::<_, io::Error>(
                content.and_then(|content| Candidate::new(content.into(), source(path))),
            )
        };
        let written = match &intent.state_file {
            Some(file) => read(dir.join(file), Source::StateFile)?,
            None => None,
        };
        let is_torn = written.is_none() && intent.state_file.is_some();
        if ending.error.is_none() && written.is_some() {
            return Ok((written, false));
        }
        let candidates = [
            (record.read(Part::State)?).and_then(|state| Candidate::new(state, Source::Checkpoint)),
            written,
            read(dir.join(layout::ERRORED_STATE), Source::Errored)?,
            ending
                .printed
                .clone()
                .and_then(|printed| Candidate::new(printed, Source::Memory)),
        ];
        let newest = candidates
            .into_iter()
            .flatten()
            .max_by_key(|it| (it.serial, it.source.clone()));
        Ok((newest, is_torn))
    }
}

/// Works out what an apply left from what its lost replica had uploaded.
pub(super) fn examine_upload(
    entry: &Entry,
    state: Option<Bytes>,
    creations: Creations,
) -> io::Result<Outcome> {
    let cause = format!(
        "the replica {} was lost during the apply",
        entry.owner_name()
    );
    let newest = state.and_then(|state| Candidate::new(state, Source::Upload));
    let ending = Ending::unobserved(cause);
    Ok(conclude(entry, intent_of(entry)?, &ending, &creations, newest, false).outcome)
}

fn intent_of(entry: &Entry) -> io::Result<&Intent> {
    match &entry.apply {
        Apply::Running(intent) => Ok(intent),
        Apply::Settled(_) => Err(io::Error::other(format!(
            "the record {} is settled already",
            entry.id
        ))),
    }
}

fn conclude(
    entry: &Entry,
    intent: &Intent,
    ending: &Ending,
    creations: &Creations,
    newest: Option<Candidate>,
    is_torn: bool,
) -> Settlement {
    let mut error = ending.error.clone();
    if is_torn && error.is_none() {
        error = Some("terraform apply succeeded, but left no whole state file".into());
    }
    let digest = newest.as_ref().map(|newest| state::digest(&newest.content));
    // The session's own state is not the base of a backend's, even where they are equal.
    let is_new = entry.in_backend || digest.as_ref() != Some(&entry.base);
    let new = newest.as_ref().filter(|_| is_new);

    let mut doubts = Doubts::default();
    let source = new.map(|new| &new.source);
    doubts
        .warnings
        .extend(warning_of(source, is_torn && !creations.begun.is_empty()).map(String::from));
    if error.is_some() {
        let instances =
            new.and_then(|new| Instances::from_state(state::content(&new.content)).ok());
        let is_last = source.map_or(!is_torn, |source| *source != Source::Checkpoint);
        let evidence = Evidence {
            planned: &intent.creations,
            creations,
            instances: instances.as_ref(),
            is_final: ending.end == End::Orderly && is_last && (new.is_some() || entry.in_backend),
        };
        doubts.possibly_existing = evidence.possibly_existing();
        let unseen = evidence.unseen();
        if ending.end == End::Unobserved && !unseen.is_empty() {
            doubts.warnings.push(format!(
                    "The apply's last moments went unobserved. These were planned and not seen to begin, but could have: {}",
                    listing(&unseen)
                ));
        }
    }

    // A base that was taken over is a result too, as the client may not have it.
    let kept = newest
        .zip(digest)
        .filter(|_| is_new || !entry.ancestors.is_empty());
    let result = kept.as_ref().map(|(kept, digest)| StateId {
        digest: digest.clone(),
        bytes: kept.content.len() as u64,
    });
    let (state, source) = kept.map(|(kept, _)| (kept.content, kept.source)).unzip();
    Settlement {
        outcome: Outcome {
            finished: SystemTime::now(),
            result,
            error_kind: if error.is_some() {
                ending.kind.into()
            } else {
                0
            },
            error,
            doubts,
        },
        source: source.unwrap_or(Source::Memory),
        state,
    }
}

impl Candidate {
    /// `None` for content that is empty or torn.
    fn new(content: Bytes, source: Source) -> Option<Self> {
        Some(Self {
            serial: Header::parse(&content)?.serial,
            content,
            source,
        })
    }
}

fn warning_of(new_state: Option<&Source>, lost_something: bool) -> Option<&'static str> {
    Some(match new_state {
        Some(Source::Errored(_)) => {
            "The engine could not save its state; it was recovered from errored.tfstate"
        }
        Some(Source::Memory) => {
            "The engine could not write its state; it was recovered from the engine's output"
        }
        Some(Source::Checkpoint) => {
            "The engine left an empty or half-written state file; the last checkpoint is used instead"
        }
        Some(Source::Upload) => {
            "The apply's replica was lost; the last checkpoint that it had uploaded is used"
        }
        None if lost_something => {
            "The engine left an empty or half-written state file; the state from before the apply is used instead"
        }
        Some(Source::StateFile(_)) | None => return None,
    })
}

impl Settlement {
    fn write_to(&self, record: &Record) -> io::Result<()> {
        match (&self.state, &self.source) {
            (None, _) | (_, Source::Upload | Source::Checkpoint) => Ok(()),
            (Some(state), Source::StateFile(file) | Source::Errored(file)) => record
                .link_state(file)
                .or_else(|_| record.write_state(state)),
            (Some(state), Source::Memory) => record.write_state(state),
        }
    }

    /// From now on its state is stored from memory, as the session may reuse the engine's files.
    pub fn detach(&mut self) {
        self.source = Source::Memory;
    }

    /// The form in which a monitor hands over what it could not store.
    pub fn encode(&self) -> Vec<u8> {
        let outcome = serde_json::to_vec(&self.outcome).unwrap_or_default();
        [
            &outcome[..],
            b"\n",
            self.state.as_deref().unwrap_or_default(),
        ]
        .concat()
    }

    /// A monitor that could not even examine the apply sends the error instead.
    pub(super) fn decode(encoded: &Bytes) -> io::Result<Self> {
        let end = memchr::memchr(b'\n', encoded).unwrap_or_default();
        let outcome: Outcome = serde_json::from_slice(&encoded[..end])
            .map_err(|_| io::Error::other(String::from_utf8_lossy(encoded)))?;
        Ok(Self {
            state: outcome.result.as_ref().map(|_| encoded.slice(end + 1..)),
            source: Source::Memory,
            outcome,
        })
    }
}
