//! One process of a real provider: its start, its stderr, its health and its end.

use std::{
    fs::File,
    io,
    os::fd::AsRawFd,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::{Condvar, Mutex};
use prost::Message;
use rustix::process::Signal;
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::unix::pipe,
    sync::{SetOnce, mpsc},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;
use tonic_health::pb::HealthCheckRequest;

use super::{
    grpc,
    setting::Setting,
    transport::{self, Link},
};
use crate::process::{
    Handle,
    tree::{Identity, Process},
};

pub const SHUTDOWN: &str = "/plugin.GRPCController/Shutdown";
const HEALTH: &str = "/grpc.health.v1.Health/Check";

/// These two are the engine's own.
const START_PATIENCE: Duration = Duration::from_secs(60);
pub const EXIT_PATIENCE: Duration = Duration::from_secs(2);

/// Most commands are over before the first check.
const HEALTH_INTERVAL: Duration = Duration::from_secs(1);
const DUMP_PATIENCE: Duration = Duration::from_secs(2);
/// For the end of stderr once the provider is gone. A child of its may keep the pipe open.
const LAST_WORDS: Duration = Duration::from_millis(100);
const MAX_LINE: u64 = 64 << 10;
const MAX_DUMP: usize = 4 << 20;
const MAX_WAITING_LINES: usize = 256;

pub struct Provider {
    pub id: Identity,
    pub setting: Setting,
    /// What the engine should see of its stderr. It ends after the process has.
    pub log: tokio::sync::Mutex<mpsc::Receiver<String>>,
    handle: Handle,
    link: SetOnce<Result<Link, String>>,
    ended: CancellationToken,
    silent_since: Mutex<Option<Instant>>,
    dump: (Mutex<Option<String>>, Condvar),
}

impl Provider {
    pub fn start(mut command: Command, setting: Setting) -> io::Result<Arc<Self>> {
        let ((stdout, their_stdout), (stderr, their_stderr)) =
            (unbreakable_pipe()?, unbreakable_pipe()?);
        setting.apply(&mut command);
        // The monitor reaps it.
        let child = command.stdout(their_stdout).stderr(their_stderr).spawn()?;
        let gone = || io::Error::other("it ended at once");
        let id = Process::read(child.id().cast_signed()).ok_or_else(gone)?.id;
        let handle = || Handle::open(id).ok_or_else(gone);
        let (lines, log) = mpsc::channel(MAX_WAITING_LINES);
        let provider = Arc::new(Self {
            id,
            setting,
            log: log.into(),
            handle: handle()?,
            link: SetOnce::new(),
            ended: CancellationToken::new(),
            silent_since: Mutex::default(),
            dump: Default::default(),
        });
        let exit = handle()?.into_end()?;
        let own = Arc::clone(&provider);
        tokio::spawn(async move {
            let exit = async {
                exit.await;
                own.ended.cancel();
            };
            let log = own.relay_stderr(BufReader::new(stderr), lines);
            tokio::join!(exit, own.connect(BufReader::new(stdout)), log);
        });
        Ok(provider)
    }

    /// Waits until it serves, or says why it does not.
    pub async fn link(&self) -> Result<&Link, &String> {
        self.link.wait().await.as_ref()
    }

    pub fn has_ended(&self) -> bool {
        self.handle.ended_within(Duration::ZERO)
    }

    /// When the health check was sent that it has not answered yet.
    pub fn silent_since(&self) -> Option<Instant> {
        *self.silent_since.lock()
    }

    pub fn kill(&self) {
        self.handle.signal(Signal::KILL);
    }

    /// Ends it as the engine would. One that has not begun to serve has nothing to finish.
    pub async fn dismiss(&self) {
        if let Some(Ok(link)) = self.link.get() {
            let asked = async {
                grpc::call(&link.client, SHUTDOWN, &[]).await;
                self.ended.cancelled().await;
            };
            let unread = async { while self.log.lock().await.recv().await.is_some() {} };
            let _ = timeout(EXIT_PATIENCE, async { tokio::join!(asked, unread) }).await;
        }
        self.kill();
    }

    /// Kills it with SIGQUIT, and returns the stacks that it prints. It blocks.
    pub fn quit(&self) -> Option<String> {
        self.handle.signal(Signal::QUIT);
        self.handle.signal(Signal::CONT);
        let mut dump = self.dump.0.lock();
        (self.dump.1).wait_while_for(&mut dump, |dump| dump.is_none(), DUMP_PATIENCE);
        dump.take()
    }

    async fn connect(&self, mut stdout: BufReader<pipe::Receiver>) {
        let greeted = async {
            let mut greeting = String::new();
            (&mut stdout)
                .take(MAX_LINE)
                .read_line(&mut greeting)
                .await?;
            transport::connect(&greeting, self.id.pid).await
        };
        let link = timeout(START_PATIENCE, greeted).await;
        let link = link.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into()));
        let link = link.map_err(|error| error.to_string());
        let _ = self.link.set(link.clone());
        let Ok(link) = link else { return self.kill() };
        let mut nowhere = tokio::io::sink();
        let unread = tokio::io::copy(&mut stdout, &mut nowhere);
        let attend = async { tokio::join!(unread, self.check_health(&link)) };
        self.ended.run_until_cancelled(attend).await;
    }

    async fn check_health(&self, link: &Link) {
        let service = "plugin".into();
        let request = HealthCheckRequest { service }.encode_to_vec();
        loop {
            sleep(HEALTH_INTERVAL).await;
            *self.silent_since.lock() = Some(Instant::now());
            // Any end of the call is a sign of life or of death. Only silence means a hang.
            grpc::call(&link.client, HEALTH, &request).await;
            *self.silent_since.lock() = None;
        }
    }

    /// Without logging, the engine would decode each line only to discard all but a panic.
    async fn relay_stderr(&self, mut stderr: BufReader<pipe::Receiver>, log: mpsc::Sender<String>) {
        let (mut is_wanted, mut text) = (self.setting.has_logging(), Vec::new());
        while self.read_line(&mut stderr, &mut text).await {
            if text.starts_with(b"SIGQUIT: ") {
                while text.len() < MAX_DUMP && self.read_line(&mut stderr, &mut text).await {}
                *self.dump.0.lock() = Some(String::from_utf8_lossy(&text).into());
                self.dump.1.notify_all();
                break;
            }
            is_wanted |= text.starts_with(b"panic: ") || text.starts_with(b"fatal error: ");
            if is_wanted {
                let _ = log.send(String::from_utf8_lossy(&text).into()).await;
            }
            text.clear();
        }
        // A dying process closes its files first. Until it is gone, it would count as left running.
        self.ended.cancelled().await;
    }

    /// Appends a line, and returns whether there was one.
    async fn read_line(&self, stderr: &mut BufReader<pipe::Receiver>, text: &mut Vec<u8>) -> bool {
        let mut line = stderr.take(MAX_LINE);
        let over = async {
            self.ended.cancelled().await;
            sleep(LAST_WORDS).await;
        };
        tokio::select! {
            biased;
            read = line.read_until(b'\n', text) => read.is_ok_and(|count| count > 0),
            () = over => false,
        }
    }
}

/// A pipe whose writing end is open for reading too. If the monitor is killed, the provider gets no
/// SIGPIPE, and can still tell the engine what it has created.
fn unbreakable_pipe() -> io::Result<(pipe::Receiver, File)> {
    let (reader, writer) = io::pipe()?;
    let both = File::options()
        .read(true)
        .write(true)
        .open(format!("/proc/self/fd/{}", writer.as_raw_fd()))?;
    Ok((pipe::Receiver::from_owned_fd(reader.into())?, both))
}
