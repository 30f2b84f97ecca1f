//! Starts providers for the engine to attach to. The daemon decides which.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Write},
    os::fd::{AsRawFd, OwnedFd},
    path::PathBuf,
    sync::{
        Arc,
        mpsc::{self, Receiver},
    },
    thread,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rustix::process::Signal;
use serde_json::{Map, json};

use super::{health::Heartbeat, schema_proxy, task::Launch};
use crate::{
    cache::Cache,
    process::{Handle, Job, monitor, tree::Process},
};

/// What a provider looks for, to be sure that an engine started it. It is no secret.
const HANDSHAKE: [(&str, &str); 2] = [
    ("PLUGIN_PROTOCOL_VERSIONS", "5,6"),
    (
        "TF_PLUGIN_MAGIC_COOKIE",
        "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    ),
];
const START_PATIENCE: Duration = Duration::from_secs(15);
const DUMP_PATIENCE: Duration = Duration::from_secs(2);
const MAX_LINE: u64 = 64 << 10;
const MAX_DUMP: u64 = 4 << 20;

pub struct Providers {
    launches: Vec<Launch>,
    cache: Cache,
    running: Mutex<Vec<Running>>,
}

struct Running {
    pid: i32,
    greeting: Receiver<String>,
    dump: Receiver<String>,
    heartbeat: Option<Arc<Heartbeat>>,
}

impl Providers {
    pub fn new(launches: Vec<Launch>, cache: Cache) -> Self {
        Self {
            launches,
            cache,
            running: Mutex::default(),
        }
    }

    /// Returns the providers' pids and the variable that attaches the engine. If any fails to
    /// start, the engine is left to start them all, and to explain the failure.
    pub fn start(&self, job: &Job, stderr: &OwnedFd) -> (Vec<i32>, Vec<(String, String)>) {
        let mut running = self.running.lock();
        running.extend(
            self.launches
                .iter()
                .map_while(|launch| Running::spawn(job, launch, stderr).ok()),
        );
        let deadline = Instant::now() + START_PATIENCE.min(job.liveness);
        let attachments: Map<_, _> = (self.launches.iter().zip(running.iter_mut()))
            .map_while(|(launch, provider)| {
                Some((
                    launch.address.clone(),
                    provider.attach(launch, &self.cache, deadline)?,
                ))
            })
            .collect();
        let complete = !attachments.is_empty() && attachments.len() == self.launches.len();
        let variable = complete.then(|| {
            (
                "TF_REATTACH_PROVIDERS".into(),
                json!(attachments).to_string(),
            )
        });
        (
            running.iter().map(|provider| provider.pid).collect(),
            variable.into_iter().collect(),
        )
    }

    pub fn silent_since(&self, pid: i32) -> Option<Instant> {
        let running = self.running.lock();
        running
            .iter()
            .find(|provider| provider.pid == pid)?
            .heartbeat
            .as_ref()?
            .silent_since()
    }

    /// Kills a provider of ours with SIGQUIT, and returns the stacks that it prints.
    pub fn quit(&self, process: &Process) -> Option<String> {
        let running = self.running.lock();
        let provider = running
            .iter()
            .find(|provider| provider.pid == process.id.pid)?;
        let handle = Handle::open(process.id)?;
        handle.signal(Signal::QUIT);
        handle.signal(Signal::CONT);
        provider.dump.recv_timeout(DUMP_PATIENCE).ok()
    }
}

impl Running {
    fn spawn(job: &Job, launch: &Launch, engine_stderr: &OwnedFd) -> io::Result<Self> {
        let engine_stderr = File::from(engine_stderr.try_clone()?);
        let mut command = monitor::command(job, &launch.program);
        let ((stdout, their_stdout), (stderr, their_stderr)) =
            (unbreakable_pipe()?, unbreakable_pipe()?);
        let child = command
            .envs(HANDSHAKE)
            .stdout(their_stdout)
            .stderr(their_stderr)
            .spawn()?;
        let ((greeted, greeting), (dumped, dump)) = (mpsc::channel(), mpsc::channel());
        thread::spawn(move || {
            let (mut stdout, mut line) = (BufReader::new(stdout), String::new());
            let _ = stdout.by_ref().take(MAX_LINE).read_line(&mut line);
            let _ = greeted.send(line);
            io::copy(&mut stdout, &mut io::sink())
        });
        thread::spawn(move || {
            read_stderr(BufReader::new(stderr), engine_stderr).map(|stacks| dumped.send(stacks))
        });
        Ok(Self {
            pid: child.id().cast_signed(),
            greeting,
            dump,
            heartbeat: None,
        })
    }

    /// Waits for the line `1|PROTOCOL|unix|SOCKET|grpc|` and turns it into what the engine needs.
    fn attach(
        &mut self,
        launch: &Launch,
        cache: &Cache,
        deadline: Instant,
    ) -> Option<serde_json::Value> {
        let greeting = self
            .greeting
            .recv_timeout(deadline.saturating_duration_since(Instant::now()))
            .ok()?;
        let ["1", protocol, "unix", socket, "grpc", ..] =
            greeting.trim().split('|').collect::<Vec<_>>()[..]
        else {
            return None;
        };
        let mut socket = PathBuf::from(socket);
        self.heartbeat = Some(Heartbeat::start(socket.clone()));
        if schema_proxy::is_wanted(launch) {
            socket = schema_proxy::start(cache, launch, &socket).unwrap_or(socket);
        }
        Some(json!({
            "Protocol": "grpc",
            "ProtocolVersion": protocol.parse::<u32>().ok()?,
            "Pid": self.pid,
            "Test": true,
            "Addr": {"Network": "unix", "String": socket},
        }))
    }
}

/// A pipe whose writing end is open for reading too. If the monitor is killed, the provider gets no
/// SIGPIPE, and can still tell the engine what it has created.
fn unbreakable_pipe() -> io::Result<(io::PipeReader, File)> {
    let (reader, writer) = io::pipe()?;
    let both = File::options()
        .read(true)
        .write(true)
        .open(format!("/proc/self/fd/{}", writer.as_raw_fd()))?;
    Ok((reader, both))
}

/// Discards a provider's log, as an engine would. A panic goes to the engine's stderr, and so to
/// the client; the stacks that SIGQUIT brings are returned.
fn read_stderr(mut stderr: impl BufRead, mut engine_stderr: File) -> Option<String> {
    let mut text = Vec::new();
    while stderr
        .by_ref()
        .take(MAX_LINE)
        .read_until(b'\n', &mut text)
        .ok()?
        > 0
    {
        if text.starts_with(b"SIGQUIT: ") {
            let _ = stderr.take(MAX_DUMP).read_to_end(&mut text);
            return Some(String::from_utf8_lossy(&text).into_owned());
        }
        if text.starts_with(b"panic: ") || text.starts_with(b"fatal error: ") {
            let _ = engine_stderr
                .write_all(&text)
                .and_then(|()| io::copy(&mut stderr, &mut engine_stderr));
        }
        text.clear();
    }
    None
}
