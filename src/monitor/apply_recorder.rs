//! Keeps an apply's state and its list of begun resources safe, even on a full disk.

use std::{io, sync::LazyLock, thread, time::Duration};

use bytes::Bytes;
use memchr::memmem::Finder;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;

use super::{checkpoint::Checkpoints, task::ApplyTask};
use crate::{
    fs,
    process::{Job, Outcome, Stop, monitor},
    proto::TimingState,
    recovery::{Apply, CreationLog, Ending, Ledgers, Part, Renewal, Settlement},
    terraform::output::Activity,
    workdir::DataDir,
};

/// How the line begins in which an engine prints the state that it could not write.
static DUMP: LazyLock<Finder> =
    LazyLock::new(|| Finder::new(r#""@message":"Emergency state dump""#));
const DUMP_WITHIN: usize = 256;
const MAX_DUMP: usize = 2 << 30;
const RETRY: Duration = Duration::from_millis(100);

pub struct ApplyRecorder {
    data: DataDir,
    ledgers: Ledgers,
    task: ApplyTask,
    renewal: Option<Renewal>,
    checkpoints: Mutex<Option<Checkpoints>>,
    creations: Mutex<CreationLog>,
    dump: Mutex<Dump>,
    unsaved: Mutex<Option<Unsaved>>,
}

/// What the monitor holds on to until the disk takes it.
enum Unsaved {
    Unexamined(Ending),
    Examined(Settlement),
}

#[derive(Default)]
struct Dump {
    line: Vec<u8>,
    continues: bool,
}

impl ApplyRecorder {
    pub fn start(data: DataDir, task: ApplyTask) -> Self {
        let ledgers = Ledgers::for_monitor(data.clone(), task.renewal.as_ref());
        let record = ledgers.record(&task.entry.id);
        let mut checkpoints = None;
        if let Apply::Running(intent) = &task.entry.apply
            && let Some(file) = &intent.state_file
        {
            let file = intent.root_in(&data, &task.entry.session_id).join(file);
            checkpoints = Some(Checkpoints::start(
                data.template_around(&file),
                file,
                record.clone(),
            ));
        }
        Self {
            renewal: (task.renewal.as_ref())
                .and_then(|terms| ledgers.keep_renewing(&task.entry.id, terms)),
            checkpoints: Mutex::new(checkpoints),
            creations: Mutex::new(record.creation_log()),
            dump: Mutex::default(),
            unsaved: Mutex::default(),
            data,
            ledgers,
            task,
        }
    }

    pub fn stop(&self) -> Option<Stop> {
        self.renewal.as_ref()?.stop()
    }

    pub fn note(&self, activity: &Activity) {
        if activity.family == "apply" && matches!(activity.action, "create" | "replace") {
            let address = activity.resource.addr.clone();
            match activity.state {
                TimingState::Started => self.creations.lock().begin(address),
                TimingState::Completed => self.creations.lock().finish(address),
                TimingState::Failed => {}
            }
        }
    }

    /// Whether this piece of stdout is printed state, which is kept and must stay out of all logs.
    pub fn takes_printed_state(&self, piece: &[u8], ends_line: bool) -> bool {
        let mut dump = self.dump.lock();
        if !dump.continues {
            if DUMP.find(&piece[..piece.len().min(DUMP_WITHIN)]).is_none() {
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

    /// Settles the entry. Returns the result, encoded, if the disk would not take it.
    pub fn settle(&self, job: &Job, outcome: &Outcome) -> Option<Vec<u8>> {
        if let Some(checkpoints) = self.checkpoints.lock().take() {
            checkpoints.stop();
        }
        let creations = self.creations.lock().noted.clone();
        let ending = Ending::observed(outcome, &self.data, creations, self.printed_state());
        if let Err(failed) = self.store(Unsaved::Unexamined(ending)) {
            let (unsaved, error) = *failed;
            let report = match &unsaved {
                Unsaved::Unexamined(_) => error.to_string().into_bytes(),
                Unsaved::Examined(settlement) => settlement.encode(),
            };
            *self.unsaved.lock() = Some(unsaved);
            return Some(report);
        }
        if let Some(args) = self.task.pull.as_ref().filter(|_| outcome.succeeded()) {
            // Without the copy the daemon asks the engine, and reports what goes wrong then.
            let _ = self.copy_backend_state(job, args);
        }
        None
    }

    /// Holds on to an unsaved result until the disk takes it, or a client has confirmed it.
    pub fn store_when_possible(&self) {
        let mut unsaved = self.unsaved.lock().take();
        while let Some(result) = unsaved
            && self.ledgers.record(&self.task.entry.id).exists()
        {
            thread::sleep(RETRY);
            unsaved = self.store(result).err().map(|failed| failed.0);
        }
    }

    fn store(&self, unsaved: Unsaved) -> Result<(), Box<(Unsaved, io::Error)>> {
        let mut settlement = match unsaved {
            Unsaved::Examined(settlement) => settlement,
            Unsaved::Unexamined(ending) => {
                let examined = self.ledgers.examine(&self.task.entry, &ending);
                examined.map_err(|error| (Unsaved::Unexamined(ending), error))?
            }
        };
        let stored = self.ledgers.settle(&self.task.entry.id, &settlement);
        settlement.detach();
        Ok(stored.map_err(|error| (Unsaved::Examined(settlement), error))?)
    }

    /// Lets any daemon describe the resources, even one that has never seen the template.
    fn copy_backend_state(&self, job: &Job, args: &[String]) -> io::Result<()> {
        let path = self
            .ledgers
            .record(&self.task.entry.id)
            .path(Part::BackendState);
        let staged = path.with_added_extension("new");
        let file = fs::private_file().truncate(true).open(&staged)?;
        if monitor::run_into(job, args, file.into())? {
            fs_err::rename(staged, path)?;
            self.ledgers
                .share(&self.task.entry.id, Part::BackendState)?;
        }
        Ok(())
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
