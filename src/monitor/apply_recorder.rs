//! Keeps an apply's state and its list of begun resources safe, even on a full disk.

use std::{thread, time::Duration};

use bytes::Bytes;
use memchr::memmem;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::checkpoint::Checkpoints;
use crate::{
    process::Outcome,
    proto::TimingState,
    recovery::{
        Journal, Record,
        settle::{self, Ending, Salvage},
    },
    terraform::output::Activity,
    workdir::DataDir,
};

/// How the line begins in which an engine prints the state that it could not write.
const DUMP: &[u8] = br#""@message":"Emergency state dump""#;
const DUMP_WITHIN: usize = 256;
const MAX_DUMP: usize = 2 << 30;
const RETRY: Duration = Duration::from_millis(100);

pub struct ApplyRecorder {
    data: DataDir,
    record: Record,
    checkpoints: Mutex<Option<Checkpoints>>,
    journal: Mutex<Journal>,
    dump: Mutex<Dump>,
    unsaved: Mutex<Option<Salvage>>,
}

#[derive(Default)]
struct Dump {
    line: Vec<u8>,
    continues: bool,
}

impl ApplyRecorder {
    pub fn start(data: DataDir, record: Record) -> Self {
        let dir = data.template_of(&record.intent.session_id);
        let checkpoints = record
            .intent
            .state_file
            .as_ref()
            .map(|file| Checkpoints::start(dir.join(file), record.clone()));
        Self {
            checkpoints: Mutex::new(checkpoints),
            journal: Mutex::new(record.journal()),
            dump: Mutex::default(),
            unsaved: Mutex::default(),
            data,
            record,
        }
    }

    pub fn note(&self, activity: &Activity) {
        if activity.family == "apply" && matches!(activity.action, "create" | "replace") {
            let address = activity.resource.addr.clone();
            match activity.state {
                TimingState::Started => self.journal.lock().begin(address),
                TimingState::Completed => self.journal.lock().finish(address),
                TimingState::Failed => {}
            }
        }
    }

    /// Whether this piece of stdout is printed state, which is kept and must stay out of all logs.
    pub fn takes_printed_state(&self, piece: &[u8], ends_line: bool) -> bool {
        let mut dump = self.dump.lock();
        if !dump.continues {
            if memmem::find(&piece[..piece.len().min(DUMP_WITHIN)], DUMP).is_none() {
                return false;
            }
            dump.line.clear();
        }
        if dump.line.len() < MAX_DUMP {
            dump.line.extend_from_slice(piece);
        }
        dump.continues = !ends_line;
        true
    }

    /// Settles the record. Returns the result, encoded, if the disk would not take it.
    pub fn settle(&self, outcome: &Outcome) -> Option<Vec<u8>> {
        if let Some(checkpoints) = self.checkpoints.lock().take() {
            checkpoints.stop();
        }
        let ending = Ending::observed(
            outcome,
            self.journal.lock().creations.clone(),
            self.printed_state(),
        );
        let (salvage, stored) = settle::settle(&self.data, &self.record, ending);
        if stored.is_ok() {
            return None;
        }
        Some(self.unsaved.lock().insert(salvage).encode())
    }

    /// Holds on to an unsaved result until there is room for it, or a client has confirmed it.
    pub fn store_when_possible(&self) {
        if let Some(salvage) = self.unsaved.lock().take() {
            while self.record.exists() && salvage.store(&self.record).is_err() {
                thread::sleep(RETRY);
            }
        }
    }

    fn printed_state(&self) -> Option<Bytes> {
        #[derive(Deserialize)]
        struct Line<'a> {
            #[serde(borrow)]
            state: &'a RawValue,
        }
        let line = Bytes::from(std::mem::take(&mut self.dump.lock().line));
        let Line { state } = serde_json::from_slice(&line).ok()?;
        Some(line.slice_ref(state.get().as_bytes()))
    }
}
