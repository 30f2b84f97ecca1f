//! What a session tells its client and its operator while it works, with secrets masked.

use std::{
    borrow::Cow,
    collections::BTreeSet,
    io,
    pin::pin,
    sync::Arc,
    time::{Duration, SystemTime},
};

use parking_lot::{Mutex, MutexGuard, RwLock};

use crate::{
    limits,
    process::Transcript,
    proto::{Log, LogLevel},
    secret::Masker,
    segments::Segments,
    task::blocking,
};

/// A wait that is shorter than this is not worth a word.
const BRIEF: Duration = Duration::from_millis(100);
const MAX_LAST_OUTPUT: usize = 200;

/// Where a session's logs go.
pub trait Sink: Send + Sync {
    /// `line` is the number of the apply's line that they all came from.
    fn add_logs(&self, logs: Vec<Log>, line: Option<u64>);

    /// Called before the engine starts the apply of this entry. Returns where its output is to be
    /// kept, if another daemon could take the session over.
    fn begin_apply(&self, entry: &str) -> io::Result<Option<Segments>>;
}

pub struct Reporter {
    sink: Arc<dyn Sink>,
    masker: RwLock<Masker>,
    transcript: Option<Transcript>,
    status: Mutex<Status>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Idle,
    Queued,
    Unpacking,
    Parse,
    Waiting,
    Init,
    Plan,
    Apply,
}

impl Phase {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }
}

/// What a session is doing.
#[derive(Clone, Debug)]
pub struct Status {
    pub phase: Phase,
    pub phase_since: SystemTime,
    /// Completes "waiting for", where there is more to say than the phase.
    pub waiting_for: Option<String>,
    /// The resources that the engine is working on.
    pub in_flight: BTreeSet<String>,
    pub last_output: String,
    pub last_output_at: Option<SystemTime>,
    /// The pids of the running monitors.
    pub monitors: BTreeSet<i32>,
}

impl Status {
    /// What the session is waiting for, unless that is its client.
    pub fn describe(&self) -> Option<String> {
        const NAMED: usize = 5;
        if self.phase == Phase::Idle {
            return None;
        }
        let finish = || format!("{} to finish", self.phase.name());
        let mut what = self.waiting_for.clone().unwrap_or_else(finish);
        let named: Vec<_> = self.in_flight.iter().take(NAMED).cloned().collect();
        if !named.is_empty() {
            what += &format!(", which is working on {}", named.join(", "));
        }
        if self.in_flight.len() > NAMED {
            what += " and more";
        }
        let time = Duration::from_secs(self.phase_since.elapsed().unwrap_or_default().as_secs());
        let time = humantime::format_duration(time);
        Some(format!("Still waiting for {what} ({time})"))
    }
}

impl Reporter {
    pub fn new(transcript: Option<Transcript>, sink: Arc<dyn Sink>) -> Self {
        let status = Status {
            phase: Phase::Idle,
            phase_since: SystemTime::now(),
            waiting_for: None,
            in_flight: BTreeSet::new(),
            last_output: String::new(),
            last_output_at: None,
            monitors: BTreeSet::new(),
        };
        Self {
            sink,
            masker: RwLock::default(),
            transcript,
            status: Mutex::new(status),
        }
    }

    pub fn info(&self, text: impl Into<String>) {
        self.log(Log::new(LogLevel::Info, text));
    }

    pub fn warn(&self, text: impl Into<String>) {
        self.log(Log::new(LogLevel::Warn, text));
    }

    pub fn log(&self, log: Log) {
        self.transcribe(log.level(), &log.output);
        self.relay([log], None);
    }

    /// Adds the daemon's own words to the build's log file, if there is one.
    pub fn transcribe(&self, level: LogLevel, text: &str) {
        if let Some(transcript) = &self.transcript {
            let line = format!(
                "provisionerd: {} {}\n",
                level.as_str_name(),
                self.mask(text)
            );
            blocking(|| transcript.append(line.as_bytes()));
        }
    }

    pub(super) fn transcript(&self) -> Option<Transcript> {
        self.transcript.clone()
    }

    pub(super) fn sink(&self) -> &dyn Sink {
        &*self.sink
    }

    /// Passes on what a line of the engine's says. Its monitor has put it in the file.
    pub(super) fn relay(&self, logs: impl IntoIterator<Item = Log>, line: Option<u64>) {
        let mut messages = Vec::new();
        for log in logs {
            self.prepare(log, &mut messages);
        }
        self.sink.add_logs(messages, line);
    }

    /// Masks a log, and splits one that is too long.
    fn prepare(&self, mut log: Log, messages: &mut Vec<Log>) {
        if let Cow::Owned(masked) = self.mask(&log.output) {
            log.output = masked;
        }
        if let Some(progress) = &mut log.progress {
            progress.address = self.mask(&progress.address).into_owned();
        }
        // Databases refuse a NUL in text.
        if log.output.contains('\0') {
            log.output = log.output.replace('\0', "\u{fffd}");
        }
        self.note_output(&log.output);
        if log.output.len() <= limits::LOG_MESSAGE {
            return messages.push(log);
        }
        let text = std::mem::take(&mut log.output);
        let mut rest = text.as_str();
        while !rest.is_empty() {
            let (piece, later) = rest.split_at(rest.floor_char_boundary(limits::LOG_MESSAGE));
            messages.push(Log {
                output: piece.into(),
                ..log.clone()
            });
            rest = later;
        }
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.masker.read().mask(text)
    }

    pub fn masker(&self) -> Masker {
        self.masker.read().clone()
    }

    /// Masks these for the rest of the session.
    pub fn add_secrets(&self, more: impl IntoIterator<Item = String>) {
        let mut masker = self.masker.write();
        for secret in more {
            masker.add(&secret);
        }
    }

    pub fn enter(&self, phase: Phase) {
        let mut status = self.status();
        (status.phase, status.phase_since, status.waiting_for) = (phase, SystemTime::now(), None);
        status.in_flight.clear();
    }

    /// Tells the client what the session waits for, for as long as `wait` takes.
    pub async fn waiting_for<T>(
        &self,
        what: impl FnOnce() -> String,
        wait: impl Future<Output = T>,
    ) -> T {
        let mut wait = pin!(wait);
        if let Ok(outcome) = tokio::time::timeout(BRIEF, &mut wait).await {
            return outcome;
        }
        let what = what();
        self.info(format!("Waiting for {what}"));
        self.status().waiting_for = Some(what);
        let outcome = wait.await;
        self.status().waiting_for = None;
        outcome
    }

    pub fn status(&self) -> MutexGuard<'_, Status> {
        self.status.lock()
    }

    fn note_output(&self, text: &str) {
        if !text.is_empty() {
            let mut status = self.status();
            text[..text.floor_char_boundary(MAX_LAST_OUTPUT)].clone_into(&mut status.last_output);
            status.last_output_at = Some(SystemTime::now());
        }
    }
}
