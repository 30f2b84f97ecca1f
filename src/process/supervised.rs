//! The daemon's end of a monitor: starts it, relays its events, and replaces it if it is killed.

use std::{
    collections::BTreeMap,
    ffi::OsString,
    io,
    os::{
        fd::{AsFd, BorrowedFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    process::{Command, Stdio},
    time::{Duration, Instant},
};

use bytes::{Buf, BytesMut};
use rustix::process::Signal;
use serde::Serialize;
use tokio::io::AsyncWriteExt;
use tokio_stream::StreamExt;
use tokio_util::{
    codec::{FramedRead, LengthDelimitedCodec},
    sync::CancellationToken,
};

use super::{
    handle::Handle,
    job::{EndedProcess, Exit, Job, Notice, Outcome, Stop},
    line::Line,
    sweep,
    tree::{self, Process},
    wire::{self, Assignment, Takeover, tag},
};
use crate::{limits, segments::Record};

/// A monitor that dies again and again is given up on, and its command is killed.
const MAX_TAKEOVERS: u32 = 2;

/// How long a monitor that has reported may take to exit.
const EXIT_PATIENCE: Duration = Duration::from_secs(1);

/// After this much silence, the daemon makes sure that the monitor is running.
const QUIET: Duration = Duration::from_secs(1);

const RETRY: Duration = Duration::from_millis(100);

pub enum Event {
    Line(Line),
    /// The next bytes of a stdout that is captured.
    Captured(BytesMut),
    Notice(Notice),
    /// What the monitor's hooks could not store. It comes just before the end.
    UnsavedResult(BytesMut),
    /// The last event.
    Ended(Outcome),
}

/// A running command. Dropping it has the same effect on the command as the daemon's death.
pub struct Supervised<'a, Extra> {
    assignment: Assignment<Extra>,
    environment: &'a BTreeMap<OsString, OsString>,
    /// The read ends of stdout and stderr. The daemon never reads them; holding them spares the
    /// command a SIGPIPE if its monitor dies.
    pipes: [OwnedFd; 2],
    locks: Vec<BorrowedFd<'a>>,
    link: Link,
    /// Taken early, as what keeps a new monitor from starting may also hide the command.
    command: Option<Handle>,
    takeovers: u32,
    cancelled: bool,
    holds_result: bool,
}

struct Link {
    pid: i32,
    frames: FramedRead<tokio::net::UnixStream, LengthDelimitedCodec>,
}

impl<'a, Extra: Serialize> Supervised<'a, Extra> {
    /// Starts the job. The monitor shares `locks`, so they hold until the command is over even if
    /// the daemon dies. `extra` is for its hooks.
    pub async fn start(
        job: Job,
        extra: Extra,
        environment: &'a BTreeMap<OsString, OsString>,
        locks: Vec<BorrowedFd<'a>>,
    ) -> io::Result<Self> {
        let ((stdout, stdout_writer), (stderr, stderr_writer)) = (io::pipe()?, io::pipe()?);
        let pipes = [stdout.into(), stderr.into()];
        let assignment = Assignment {
            job,
            extra,
            takeover: None,
        };
        let passed = [&[stdout_writer.as_fd(), stderr_writer.as_fd()], &locks[..]].concat();
        let link = Link::open(&assignment, environment, &pipes, &passed).await?;
        Ok(Self {
            assignment,
            environment,
            pipes,
            locks,
            link,
            command: None,
            takeovers: 0,
            cancelled: false,
            holds_result: false,
        })
    }

    /// The monitor's pid. The command and all that it starts are its descendants.
    pub fn monitor(&self) -> i32 {
        self.link.pid
    }

    /// The next event. When `cancel` fires, the command is asked to stop and the events go on.
    pub async fn next(&mut self, cancel: &CancellationToken) -> Event {
        loop {
            let frame = tokio::select! {
                biased;
                () = cancel.cancelled(), if !self.cancelled => {
                    self.cancelled = true;
                    // If the monitor is dead, the next read says so.
                    let _ = self.link.frames.get_mut().write_all(b"\n").await;
                    continue;
                }
                frame = self.link.frames.next() => frame,
                () = tokio::time::sleep(QUIET) => {
                    self.link.resume_if_stopped();
                    continue;
                }
            };
            let Some(Ok(mut payload)) = frame else {
                match self.replace_monitor().await {
                    Ok(()) => continue,
                    Err(error) => {
                        tracing::warn!(%error, "cannot replace a dead monitor");
                        return Event::Ended(self.give_up().await);
                    }
                }
            };
            match payload.get_u8() {
                tag::LINE => {
                    let (number, content) = (payload.get_u64(), payload.freeze());
                    return Event::Line(Record { number, content }.into());
                }
                tag::CAPTURED => return Event::Captured(payload),
                tag::UNSAVED_RESULT => {
                    self.holds_result = true;
                    return Event::UnsavedResult(payload);
                }
                tag::NOTICE => return Event::Notice(self.note(decode(&payload))),
                _ => return Event::Ended(self.conclude(decode(&payload)).await),
            }
        }
    }

    /// Keeps what a second monitor would need to know.
    fn note(&mut self, notice: Notice) -> Notice {
        match (&notice, &mut self.assignment.takeover) {
            (Notice::Started(command), takeover) => {
                self.command = Handle::open(*command);
                *takeover = Some(Takeover {
                    command: *command,
                    interrupted: false,
                });
            }
            (Notice::Stopping(_), Some(takeover)) => takeover.interrupted = true,
            _ => {}
        }
        notice
    }

    async fn replace_monitor(&mut self) -> io::Result<()> {
        self.takeovers += 1;
        if self.assignment.takeover.is_none() || self.takeovers > MAX_TAKEOVERS {
            return Err(io::ErrorKind::BrokenPipe.into());
        }
        let deadline = Instant::now() + limits::NEW_MONITOR.min(self.assignment.job.grace);
        let mut link = self.open_again().await;
        if let Err(error) = &link {
            self.interrupt_once();
            tracing::warn!(%error, "cannot replace a dead monitor yet; trying again");
        }
        while link.is_err() && Instant::now() < deadline {
            tokio::time::sleep(RETRY).await;
            link = self.open_again().await;
        }
        self.link = link?;
        Ok(())
    }

    async fn open_again(&mut self) -> io::Result<Link> {
        Link::open(&self.assignment, self.environment, &self.pipes, &self.locks).await
    }

    /// Does what a new monitor would do first, since nobody keeps the command's deadline or lease.
    fn interrupt_once(&mut self) {
        if let (Some(command), Some(takeover)) = (&self.command, &mut self.assignment.takeover)
            && !std::mem::replace(&mut takeover.interrupted, true)
        {
            command.signal(Signal::INT);
        }
    }

    async fn conclude(&mut self, mut outcome: Outcome) -> Outcome {
        if !self.holds_result {
            let _ = tokio::time::timeout(EXIT_PATIENCE, self.link.frames.next()).await;
        }
        if self.takeovers > 0 {
            outcome.orphans.extend(self.sweep().await);
        }
        outcome
    }

    async fn give_up(&self) -> Outcome {
        self.command.iter().for_each(|it| it.signal(Signal::KILL));
        let pid = self
            .assignment
            .takeover
            .map_or(0, |takeover| takeover.command.pid);
        let name = self.assignment.job.program_name();
        Outcome {
            command: EndedProcess {
                name,
                pid,
                exit: Exit::Unknown,
                peak_bytes: 0,
            },
            stop: Some(Stop::MonitorDied),
            forced: false,
            lost_workers: Vec::new(),
            orphans: self.sweep().await,
            has_survivors: false,
        }
    }

    /// Kills what a dead monitor's command left.
    async fn sweep(&self) -> Vec<Process> {
        let Assignment { job, takeover, .. } = &self.assignment;
        let mark = job.mark.clone();
        // Where orphans are spared, a stray may be one of those.
        let born = takeover
            .filter(|_| !job.spares_orphans)
            .map(|it| it.command.started);
        let find = move || {
            let strays = born.map_or(Ok(Vec::new()), sweep::strays)?;
            Ok([sweep::marked(&mark)?, strays].concat())
        };
        tokio::task::spawn_blocking(|| sweep::kill_surely(find))
            .await
            .unwrap_or_default()
    }
}

impl Link {
    /// Every deadline is the monitor's to keep, so it must not stay stopped.
    fn resume_if_stopped(&self) {
        let stopped = Process::read(self.pid)
            .filter(|monitor| monitor.state == 'T' && monitor.parent == tree::own_pid());
        if let Some(monitor) = stopped {
            Handle::signal_to(monitor.id, Signal::CONT);
        }
    }

    async fn open(
        assignment: &Assignment<impl Serialize>,
        environment: &BTreeMap<OsString, OsString>,
        pipes: &[OwnedFd; 2],
        others: &[BorrowedFd<'_>],
    ) -> io::Result<Self> {
        let (ours, theirs) = UnixStream::pair()?;
        wire::send_descriptors(
            &ours,
            &[&[pipes[0].as_fd(), pipes[1].as_fd()], others].concat(),
        )?;
        // This name runs the daemon's own build even after an upgrade has replaced the file. The
        // child is left to the reaper.
        let pid = Command::new("/proc/self/exe")
            .arg0(env!("CARGO_PKG_NAME"))
            // The others are for whoever finds the monitor once its daemon is gone.
            .args([
                wire::ARGUMENT,
                &assignment.job.mark,
                &tree::own_pid().to_string(),
            ])
            .env_clear()
            .envs(environment)
            .stdin(OwnedFd::from(theirs))
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()?
            .id();
        ours.set_nonblocking(true)?;
        let mut socket = tokio::net::UnixStream::from_std(ours)?;
        let mut line = serde_json::to_vec(assignment)?;
        line.push(b'\n');
        socket.write_all(&line).await?;
        let codec = LengthDelimitedCodec::builder()
            .max_frame_length(usize::MAX)
            .new_codec();
        Ok(Self {
            pid: pid.cast_signed(),
            frames: FramedRead::new(socket, codec),
        })
    }
}

fn decode<T: serde::de::DeserializeOwned>(payload: &[u8]) -> T {
    serde_json::from_slice(payload).expect("the monitor is this same program")
}
