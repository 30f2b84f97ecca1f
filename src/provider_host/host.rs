//! The host of one command: takes its engine's stand-ins on, from a thread of the monitor.

use std::{
    io,
    path::{Path, PathBuf},
    sync::{Arc, OnceLock},
    thread::{self, JoinHandle},
    time::Instant,
};

use futures_util::future::join_all;
use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::{UnixListener, UnixStream, unix::pipe},
};
use tokio_util::sync::CancellationToken;

use super::{
    instance::Instance,
    launch::Hosting,
    pool::Pool,
    provider::Provider,
    setting::{Setting, Variable},
    stand_in,
};
use crate::{
    cache::Cache,
    process::{Job, monitor, tree::Process},
};

const MAX_PATH: u64 = 4096;

pub struct Host {
    shared: Arc<Shared>,
    stop: CancellationToken,
    thread: Mutex<Option<JoinHandle<()>>>,
}

struct Shared {
    pools: Vec<Arc<Pool>>,
    socket: PathBuf,
    foreseen: Setting,
    for_engine: Vec<Variable>,
    /// The parent of the first stand-in. Another is a nested engine, which has other types in use.
    engine: OnceLock<i32>,
    /// The stand-ins, and the providers that the engine had no use for.
    own: Mutex<Vec<i32>>,
}

impl Host {
    pub fn start(job: &Job, hosting: Hosting, cache: &Cache) -> io::Result<Self> {
        let tmp = job.env.iter().rfind(|(name, _)| name == "TMPDIR");
        let tmp = Path::new(&tmp.ok_or(io::ErrorKind::NotFound)?.1);
        let foreseen = Setting::foreseen(&monitor::command(job, &job.program));
        let foreseen = foreseen.ok_or(io::ErrorKind::NotFound)?;
        let job = Arc::new(job.clone());
        let pool = |launch| Arc::new(Pool::new(launch, cache.clone(), Arc::clone(&job)));
        let shared = Arc::new(Shared {
            pools: hosting.launches.into_iter().map(pool).collect(),
            socket: stand_in::host_socket(tmp, &job.mark),
            for_engine: foreseen.for_engine(hosting.tunes_engine),
            foreseen,
            engine: OnceLock::new(),
            own: Mutex::default(),
        });
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build()?;
        let listener = runtime.block_on(async { UnixListener::bind(&shared.socket) })?;
        let stop = CancellationToken::new();
        let run = Arc::clone(&shared).run(listener, stop.clone());
        let thread = Some(thread::spawn(move || runtime.block_on(run))).into();
        Ok(Self {
            shared,
            stop,
            thread,
        })
    }

    /// What the engine's environment needs.
    pub fn variables(&self) -> Vec<Variable> {
        self.shared.for_engine.clone()
    }

    /// Shuts down the providers that no instance has. Returns the pids of the processes that are the
    /// host's business rather than the engine's.
    pub fn stop(&self) -> Vec<i32> {
        self.stop.cancel();
        let _ = self.thread.lock().take().map(JoinHandle::join);
        self.shared.own.lock().clone()
    }

    /// Since when a provider has owed an answer to a health check.
    pub fn silent_since(&self, pid: i32) -> Option<Instant> {
        self.find(pid)?.silent_since()
    }

    /// Kills a provider with SIGQUIT, and returns the stacks that it prints.
    pub fn quit(&self, pid: i32) -> Option<String> {
        self.find(pid)?.quit()
    }

    fn find(&self, pid: i32) -> Option<Arc<Provider>> {
        self.shared.pools.iter().find_map(|pool| pool.find(pid))
    }
}

impl Shared {
    async fn run(self: Arc<Self>, listener: UnixListener, stop: CancellationToken) {
        let pools = self.pools.iter();
        (pools.clone()).for_each(|pool| pool.start_ahead(&self.foreseen));
        (pools.clone()).for_each(|pool| pool.schemas.load(&pool.launch));
        for number in 0.. {
            let Some(Ok((caller, _))) = stop.run_until_cancelled(listener.accept()).await else {
                break;
            };
            tokio::spawn(Arc::clone(&self).take_on(caller, number));
        }
        drop(listener);
        let _ = fs_err::remove_file(&self.socket);
        // If it has failed to accept, the instances that it has must go on.
        stop.cancelled().await;
        let idle: Vec<_> = pools.flat_map(|pool| pool.take_idle()).collect();
        self.own.lock().extend(idle.iter().map(|it| it.id.pid));
        join_all(idle.iter().map(|provider| provider.dismiss())).await;
    }

    /// A caller that is turned away runs the provider itself.
    async fn take_on(self: Arc<Self>, mut caller: UnixStream, number: u32) -> Option<()> {
        let process = Process::read(caller.peer_cred().ok()?.pid()?)?;
        let is_ours = process.session == std::process::id().cast_signed();
        if !is_ours || *self.engine.get_or_init(|| process.parent) != process.parent {
            return None;
        }
        let mut script = String::new();
        let mut line = BufReader::new((&mut caller).take(MAX_PATH));
        line.read_line(&mut script).await.ok()?;
        // The path ends in `ADDRESS/VERSION/PLATFORM/FILE`. The engine resolves links before that.
        let versions = Path::new(&script).ancestors().nth(3)?;
        let pool = (self.pools.iter()).find(|pool| versions.ends_with(&pool.launch.address))?;

        let setting = Setting::of(process.id.pid, &self.for_engine)?;
        let is_foreseen = setting == self.foreseen;
        let socket = self.socket.with_added_extension(number.to_string());
        let stderr = format!("/proc/{}/fd/2", process.id.pid);
        let stderr = pipe::OpenOptions::new().open_sender(stderr).ok()?;
        self.own.lock().push(process.id.pid);
        let instance = Instance::new(Arc::clone(pool), setting, is_foreseen, socket);
        instance.run(caller, stderr).await.ok()
    }
}
