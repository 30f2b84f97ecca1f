//! What a monitor process knows of Terraform. It runs there, so it needs no daemon.

mod apply_recorder;
mod checkpoint;
mod health;
mod providers;
mod schema_proxy;

use std::{io, os::fd::OwnedFd, path::PathBuf, sync::OnceLock, time::Instant};

use memchr::memmem;
use rustix::process::Signal;
use serde::{Deserialize, Serialize};

use self::{apply_recorder::Keeper, providers::Providers};
use crate::{
    cache::Cache,
    coder_provider::pprof,
    process::{self, Handle, Job, Outcome, Stream, monitor::Companion, tree::Process},
    recovery::Record,
    terraform::output::Message,
    workdir::DataDir,
};

#[derive(Serialize, Deserialize)]
pub struct Brief {
    pub data: DataDir,
    pub cache: Cache,
    pub providers: Vec<Launch>,
    /// For an apply.
    pub record: Option<Record>,
}

/// A provider for the monitor to start.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    pub address: String,
    pub program: PathBuf,
    /// Of its package.
    pub hash: String,
}

/// The `main` of a monitor process.
pub fn run() -> io::Result<()> {
    process::monitor::run::<Minder>()
}

struct Minder {
    pprof: PathBuf,
    providers: Providers,
    keeper: Option<Keeper>,
    summarised: OnceLock<Instant>,
}

impl Companion for Minder {
    type Brief = Brief;

    fn new(
        Brief {
            data,
            cache,
            providers,
            record,
        }: Brief,
    ) -> Self {
        Self {
            pprof: data.pprof_socket(),
            providers: Providers::new(providers, cache),
            keeper: record.map(|record| Keeper::start(data, record)),
            summarised: OnceLock::new(),
        }
    }

    fn start_helpers(&self, job: &Job, stderr: &OwnedFd) -> (Vec<i32>, Vec<(String, String)>) {
        self.providers.start(job, stderr)
    }

    fn observe(&self, stream: Stream, piece: &[u8], ends_line: bool) -> bool {
        if stream == Stream::Stderr {
            return true;
        }
        if self
            .keeper
            .as_ref()
            .is_some_and(|keeper| keeper.takes_printed_state(piece, ends_line))
        {
            return false;
        }
        let of_interest = [&b"apply_start"[..], b"apply_complete", b"change_summary"];
        if of_interest
            .iter()
            .any(|kind| memmem::find(piece, kind).is_some())
            && let Some(message) = Message::parse(&String::from_utf8_lossy(piece))
        {
            self.note(&message);
        }
        true
    }

    fn finished_at(&self) -> Option<Instant> {
        self.summarised.get().copied()
    }

    fn silent_since(&self, pid: i32) -> Option<Instant> {
        self.providers.silent_since(pid)
    }

    fn stacks(&self, provider: &Process) -> Option<String> {
        self.stacks_from_socket(provider)
            .or_else(|| self.providers.quit(provider))
    }

    fn finish(&self, outcome: &Outcome) -> Option<Vec<u8>> {
        self.keeper.as_ref()?.settle(outcome)
    }

    fn linger(&self) {
        self.keeper.iter().for_each(Keeper::store_when_possible);
    }
}

impl Minder {
    fn note(&self, message: &Message) {
        if let Some(changes) = message
            .changes
            .as_ref()
            .filter(|_| message.kind == "change_summary")
        {
            // An apply may sum up its plan before it starts.
            if self.keeper.is_none() || changes.operation != "plan" {
                self.summarised.get_or_init(Instant::now);
            }
        } else if let (Some(keeper), Some(activity)) = (&self.keeper, message.activity()) {
            keeper.note(&activity);
        }
    }

    fn stacks_from_socket(&self, provider: &Process) -> Option<String> {
        pprof::owner(&self.pprof).filter(|owner| *owner == provider.id.pid)?;
        // A stopped process cannot answer.
        Handle::open(provider.id)?.signal(Signal::CONT);
        runtime()
            .ok()?
            .block_on(pprof::goroutines(&self.pprof))
            .ok()
    }
}

/// A runtime for a thread that has to speak HTTP to a provider.
fn runtime() -> io::Result<tokio::runtime::Runtime> {
    tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
}

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
