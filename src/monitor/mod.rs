//! What a monitor process knows of Terraform. It runs there, so it needs no daemon.

mod apply_recorder;
mod checkpoint;
mod task;

use std::{
    io,
    path::PathBuf,
    sync::{LazyLock, OnceLock},
    time::Instant,
};

use memchr::memmem::Finder;
use rustix::process::Signal;

use self::apply_recorder::ApplyRecorder;
pub use self::task::{ApplyTask, Task};
use crate::{
    cache::Cache,
    coder_provider::pprof,
    process::{self, Handle, Job, Outcome, Stop, Stream, monitor::Hooks, tree::Process},
    provider_host::{Host, Hosting},
    terraform::output::Message,
};

/// The kinds of message that are worth parsing here.
static OF_INTEREST: LazyLock<[Finder; 3]> =
    LazyLock::new(|| ["apply_start", "apply_complete", "change_summary"].map(Finder::new));

/// The `main` of a monitor process.
pub fn run() -> io::Result<()> {
    process::monitor::run::<TerraformHooks>()
}

struct TerraformHooks {
    pprof: PathBuf,
    cache: Cache,
    hosting: Hosting,
    host: OnceLock<Host>,
    recorder: Option<ApplyRecorder>,
    summarised: OnceLock<Instant>,
}

impl Hooks for TerraformHooks {
    type Task = Task;

    fn new(
        Task {
            data,
            cache,
            hosting,
            apply,
        }: Task,
    ) -> Self {
        Self {
            pprof: data.pprof_socket(),
            cache,
            hosting,
            host: OnceLock::new(),
            recorder: apply.map(|apply| ApplyRecorder::start(data, apply)),
            summarised: OnceLock::new(),
        }
    }

    /// Without a host, each stand-in runs its provider itself.
    fn start_helpers(&self, job: &Job) -> Vec<(&'static str, &'static str)> {
        if !self.hosting.launches.is_empty()
            && let Ok(host) = Host::start(job, self.hosting.clone(), &self.cache)
        {
            return self.host.get_or_init(|| host).variables();
        }
        Vec::new()
    }

    fn stop_helpers(&self) -> Vec<i32> {
        self.host.get().map(Host::stop).unwrap_or_default()
    }

    fn observe(&self, stream: Stream, piece: &[u8], ends_line: bool) -> bool {
        if stream == Stream::Stderr {
            return true;
        }
        if self
            .recorder
            .as_ref()
            .is_some_and(|recorder| recorder.takes_printed_state(piece, ends_line))
        {
            return false;
        }
        if OF_INTEREST.iter().any(|kind| kind.find(piece).is_some())
            && let Some(message) = Message::parse(&String::from_utf8_lossy(piece))
        {
            self.note(&message);
        }
        true
    }

    fn stop(&self) -> Option<Stop> {
        self.recorder.as_ref()?.stop()
    }

    fn finished_at(&self) -> Option<Instant> {
        self.summarised.get().copied()
    }

    fn silent_since(&self, pid: i32) -> Option<Instant> {
        self.host.get()?.silent_since(pid)
    }

    fn stacks(&self, provider: &Process) -> Option<String> {
        self.stacks_from_socket(provider)
            .or_else(|| self.host.get()?.quit(provider.id.pid))
    }

    fn finish(&self, job: &Job, outcome: &Outcome) -> Option<Vec<u8>> {
        self.recorder.as_ref()?.settle(job, outcome)
    }

    fn before_exit(&self) {
        self.recorder
            .iter()
            .for_each(ApplyRecorder::store_when_possible);
    }
}

impl TerraformHooks {
    fn note(&self, message: &Message) {
        if let Some(changes) = message
            .changes
            .as_ref()
            .filter(|_| message.kind == "change_summary")
        {
            // An apply may sum up its plan before it starts.
            if self.recorder.is_none() || changes.operation != "plan" {
                self.summarised.get_or_init(Instant::now);
            }
        } else if let (Some(recorder), Some(activity)) = (&self.recorder, message.activity()) {
            recorder.note(&activity);
        }
    }

    fn stacks_from_socket(&self, provider: &Process) -> Option<String> {
        let wake = |pid| {
            let is_its_own = pid == provider.id.pid;
            if is_its_own {
                // A stopped process cannot answer.
                Handle::signal_to(provider.id, Signal::CONT);
            }
            is_its_own
        };
        let stacks = pprof::goroutines(&self.pprof, wake);
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        runtime.enable_all().build().ok()?.block_on(stacks).ok()
    }
}
