//! Settles a recovery record: finds the newest state that an apply left, and what it may lack.
//!
//! The apply's monitor does this. If the monitor died, the first daemon to find the record does.

use std::{collections::HashSet, io, path::PathBuf, time::SystemTime};

use bytes::Bytes;

use super::{Creations, Record, Settlement, StateId};
use crate::{
    coder_provider::resources,
    fs,
    process::{Exit, Outcome},
    proto::ApplyComplete,
    terraform::{
        graph::Graph,
        layout,
        state::{self, Header},
        values::Instances,
    },
    workdir::DataDir,
};

/// What is known of how an apply ended.
pub struct Ending {
    error: Option<String>,
    /// Whether the engine lived to write its final state.
    orderly: bool,
    creations: Creations,
    /// Planned creations that could have begun without the journal hearing of it.
    unwitnessed: Vec<String>,
    /// The state that the engine could only print.
    printed: Option<Bytes>,
}

pub struct Salvage {
    pub settlement: Settlement,
    /// Present if the settlement has a state.
    pub state: Option<Bytes>,
}

struct Candidate {
    content: Bytes,
    header: Header,
    source: Source,
}

/// In rising order of trust, among states of one serial.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Source {
    Checkpoint,
    StateFile(PathBuf),
    Errored(PathBuf),
    Printed,
}

impl Ending {
    pub fn observed(outcome: &Outcome, creations: Creations, printed: Option<Bytes>) -> Self {
        Self {
            error: (!outcome.succeeded()).then(|| outcome.describe("apply")),
            orderly: matches!(outcome.command.exit, Exit::Code(0 | 1)),
            creations,
            unwitnessed: Vec::new(),
            printed,
        }
    }

    pub fn unobserved(record: &Record, error: String) -> Self {
        let creations = record.journal().creations;
        let planned = record.intent.creates.iter().chain(&record.intent.replaces);
        let unwitnessed = planned
            .filter(|address| !creations.begun.contains(*address))
            .cloned()
            .collect();
        Self {
            error: Some(error),
            orderly: false,
            creations,
            unwitnessed,
            printed: None,
        }
    }
}

/// Returns the salvage, and whether it could be stored. No process of the apply may be left.
pub fn settle(data: &DataDir, record: &Record, mut ending: Ending) -> (Salvage, io::Result<()>) {
    let (newest, mut warnings) = newest_state(data, record, &mut ending);
    if !ending.unwitnessed.is_empty() {
        warnings.push(format!(
            "The apply's last moments went unobserved. These were planned and not seen to begin, but could have: {}",
            listing(&ending.unwitnessed)
        ));
    }
    let unsaved = possibly_existing(record, &ending, newest.as_ref());
    let settlement = Settlement {
        finished: SystemTime::now(),
        possibly_existing: record.intent.inherited.addresses_with(&unsaved),
        error: ending.error,
        state: None,
        warnings,
    };
    let mut salvage = Salvage {
        settlement,
        state: None,
    };
    let mut stored = Ok(());
    if let Some(Candidate {
        content,
        header: Header { lineage, serial },
        source,
    }) = newest
    {
        let digest = state::digest(&content);
        // The session's own state is not the base of a backend's, even where they are equal.
        if digest != record.intent.base || record.intent.state_file.is_none() {
            stored = match source {
                Source::Checkpoint => Ok(()),
                Source::StateFile(file) | Source::Errored(file) => record
                    .link_state(&file)
                    .or_else(|_| record.write_state(&content)),
                Source::Printed => record.write_state(&content),
            };
            (salvage.settlement.state, salvage.state) = (
                Some(StateId {
                    digest,
                    lineage,
                    serial,
                }),
                Some(content),
            );
        }
    }
    let stored = stored.and_then(|()| record.settle(&salvage.settlement));
    (salvage, stored)
}

fn newest_state(
    data: &DataDir,
    record: &Record,
    ending: &mut Ending,
) -> (Option<Candidate>, Vec<String>) {
    let dir = data.template_of(&record.intent.session_id);
    let parse = |content: Bytes, source| {
        Some(Candidate {
            header: Header::parse(&content)?,
            content,
            source,
        })
    };
    let read = |path: PathBuf, source: fn(PathBuf) -> Source| {
        parse(fs::read_optional(&path).ok()??.into(), source(path))
    };
    let file = record.intent.state_file.as_ref().map(|file| dir.join(file));
    let written = file.clone().and_then(|file| read(file, Source::StateFile));
    if ending.error.is_none() && written.is_some() {
        return (written, Vec::new());
    }

    if file.is_some() && ending.error.is_none() {
        ending.error = Some("terraform apply succeeded, but left no whole state file".into());
    }

    let torn = written.is_none() && file.is_some_and(|file| file.exists());
    let candidates = [
        read(record.state_path(), |_| Source::Checkpoint),
        written,
        read(dir.join(layout::ERRORED_STATE), Source::Errored),
        ending
            .printed
            .clone()
            .and_then(|printed| parse(printed, Source::Printed)),
    ];
    let newest = candidates
        .into_iter()
        .flatten()
        .max_by(|a, b| (a.header.serial, &a.source).cmp(&(b.header.serial, &b.source)));
    let warning = match newest.as_ref().map(|newest| &newest.source) {
        Some(Source::Errored(_)) => {
            Some("The engine could not save its state; it was recovered from errored.tfstate")
        }
        Some(Source::Printed) => {
            Some("The engine could not write its state; it was recovered from the engine's output")
        }
        Some(Source::Checkpoint) => Some(
            "The engine left an empty or half-written state file; the last checkpoint is used instead",
        ),
        None if torn && !ending.creations.begun.is_empty() => Some(
            "The engine left an empty or half-written state file; the state from before the apply is used instead",
        ),
        _ => None,
    };
    (newest, warning.map(str::to_owned).into_iter().collect())
}

/// The resources whose creation began and that the state does not vouch for.
fn possibly_existing(record: &Record, ending: &Ending, newest: Option<&Candidate>) -> Vec<String> {
    let Creations { begun, finished } = &ending.creations;
    if ending.error.is_none() || begun.is_empty() {
        return Vec::new();
    }
    let instances =
        newest.and_then(|newest| Instances::from_state(state::content(&newest.content)).ok());
    let is_final =
        newest.is_some_and(|newest| newest.source != Source::Checkpoint) && ending.orderly;
    let saved: HashSet<&str> = match &instances {
        Some(instances) => instances.addresses().collect(),
        // The state is in a backend or encrypted. An engine that ended in good order saved these.
        None if is_final || (ending.orderly && record.intent.state_file.is_none()) => {
            finished.iter().map(String::as_str).collect()
        }
        None => HashSet::new(),
    };
    let replaced: HashSet<_> = record.intent.replaces.iter().collect();
    // Under the address of a replacement, the state may still have the old object.
    let in_doubt =
        |address| replaced.contains(address) && !(is_final && finished.contains(address));
    begun
        .iter()
        .filter(|address| !saved.contains(address.as_str()) || in_doubt(*address))
        .cloned()
        .collect()
}

/// Addresses for a message, which need not hold thousands.
pub fn listing(addresses: &[String]) -> String {
    const NAMED: usize = 200;
    match addresses.split_at_checked(NAMED) {
        Some((named, rest @ [_, ..])) => format!("{} and {} more", named.join(", "), rest.len()),
        _ => addresses.join(", "),
    }
}

impl Salvage {
    /// `None` if the record is not settled.
    pub fn read(record: &Record) -> io::Result<Option<Self>> {
        let Some(settlement) = record.settlement()? else {
            return Ok(None);
        };
        let state = settlement
            .state
            .as_ref()
            .map(|_| fs_err::read(record.state_path()))
            .transpose()?;
        Ok(Some(Self {
            settlement,
            state: state.map(Bytes::from),
        }))
    }

    pub fn store(&self, record: &Record) -> io::Result<()> {
        self.state
            .as_ref()
            .map_or(Ok(()), |state| record.write_state(state))?;
        record.settle(&self.settlement)
    }

    pub fn is_empty(&self) -> bool {
        self.settlement.is_empty()
    }

    /// The form in which a monitor hands over what it could not store.
    pub fn encode(&self) -> Vec<u8> {
        let settlement = serde_json::to_vec(&self.settlement).unwrap_or_default();
        [
            &settlement[..],
            b"\n",
            self.state.as_deref().unwrap_or_default(),
        ]
        .concat()
    }

    pub fn decode(encoded: &Bytes) -> io::Result<Self> {
        let end = memchr::memchr(b'\n', encoded).ok_or(io::ErrorKind::InvalidData)?;
        let settlement: Settlement = serde_json::from_slice(&encoded[..end])?;
        Ok(Self {
            state: settlement.state.as_ref().map(|_| encoded.slice(end + 1..)),
            settlement,
        })
    }

    /// The result that the apply's session would have sent, as far as the record can tell.
    pub fn into_result(self, record: &Record) -> ApplyComplete {
        // State that a backend refused is not the client's to store, nor to confirm.
        let withheld = self.state.is_some() && record.intent.state_file.is_none();
        let state = self.state.filter(|_| !withheld).unwrap_or_default();
        let convert = || {
            let (instances, graph) = (
                Instances::from_state(state::content(&state))?,
                Graph::parse(&record.graph()?)?,
            );
            Ok::<_, Box<dyn std::error::Error>>(resources::from_state(&instances, &graph)?)
        };
        let described = self
            .settlement
            .error
            .map_or_else(|| convert().map_err(|error| error.to_string()), Err);
        ApplyComplete {
            state: state.clone(),
            possibly_existing: self.settlement.possibly_existing,
            recovery_id: if withheld { String::new() } else { record.id() },
            ..described.unwrap_or_else(|error| ApplyComplete {
                error,
                ..ApplyComplete::default()
            })
        }
    }
}
