//! What a monitor is asked to do, and what it reports.

use std::{fmt, path::PathBuf, time::Duration};

use bytesize::ByteSize;
use serde::{Deserialize, Serialize};

use super::{
    allowance::{Allowance, Excess},
    cgroup::Cgroup,
    transcript::Transcript,
    tree::{Identity, Process},
};
use crate::{proto::ErrorKind, sandbox::Reach, secret::Masker, segments::Segments};

/// A command and the rules it runs under.
#[derive(Clone, Serialize, Deserialize)]
pub struct Job {
    pub program: PathBuf,
    pub args: Vec<String>,
    /// Added to the environment that the monitor was started with.
    pub env: Vec<(String, String)>,
    pub dir: PathBuf,
    /// Inherited by every descendant, so that they can be found once no parent is left.
    pub mark: String,
    pub deadline: Duration,
    /// How long the command has to end after its one SIGINT.
    pub grace: Duration,
    /// How long a process may be frozen.
    pub liveness: Duration,
    /// Descendants whose program name starts with this are *workers*: they are watched, and killed
    /// before the command is, which lets it end in good order.
    pub worker_prefix: String,
    /// Whether the command runs on when the daemon is gone.
    pub outlives_daemon: bool,
    /// Whether what a command leaves behind when it ends by itself, workers aside, may live on.
    pub spares_orphans: bool,
    /// Whether stdout is a result to be delivered whole, rather than lines of a log.
    pub captures_stdout: bool,
    /// A file that receives all the output.
    pub transcript: Option<Transcript>,
    /// Where the lines are kept for a daemon that takes the command over.
    pub journal: Option<Segments>,
    /// What to mask in those two.
    pub masker: Masker,
    pub allowance: Allowance,
    /// What it may use, if it runs in a sandbox.
    pub reach: Option<Reach>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stream {
    Stdout,
    Stderr,
}

/// Something that a monitor tells the daemon while the command runs.
#[derive(Debug, Serialize, Deserialize)]
pub enum Notice {
    Started(Identity),
    /// The command gets its SIGINT.
    Stopping(Stop),
    /// A worker is being killed because it is frozen or has outstayed the grace period.
    Stuck {
        process: Process,
        frozen: bool,
        stacks: String,
    },
    /// Lines were dropped because the daemon did not read them.
    Dropped(u64),
}

/// Why a monitor stopped its command.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Stop {
    Cancelled,
    Deadline(Duration),
    Frozen {
        name: String,
        pid: i32,
        time: Duration,
    },
    HungAfterFinishing(Duration),
    Exceeded(Excess),
    DaemonGone,
    MonitorSignalled,
    MonitorDied,
    LeaseLost,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Exit {
    Code(i32),
    Signal(i32),
    /// The process was not ours to wait for.
    Unknown,
    NeverStarted(String),
}

/// A process that has ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct EndedProcess {
    pub name: String,
    pub pid: i32,
    pub exit: Exit,
    /// Zero if it ended before it was ever measured.
    pub peak_bytes: u64,
}

/// How a command ended.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Outcome {
    pub command: EndedProcess,
    pub stop: Option<Stop>,
    /// Whether the monitor had to kill the command itself.
    pub forced: bool,
    /// The latest worker of each name that ended neither in good order nor by the monitor's hand.
    pub lost_workers: Vec<EndedProcess>,
    /// What was still running afterwards and had to be killed.
    pub orphans: Vec<Process>,
    /// Whether something in its sandbox is running even now.
    pub has_survivors: bool,
}

impl Outcome {
    /// Work that was finished in spite of a cancel counts. After a process froze it is in doubt.
    pub fn succeeded(&self) -> bool {
        self.command.exit == Exit::Code(0) && !matches!(self.stop, Some(Stop::Frozen { .. }))
    }

    /// What kind of error it is, if it is one, as far as the end itself tells.
    pub fn error_kind(&self) -> ErrorKind {
        match &self.stop {
            Some(Stop::Cancelled | Stop::MonitorSignalled) => ErrorKind::Cancelled,
            Some(Stop::Deadline(_) | Stop::Frozen { .. } | Stop::HungAfterFinishing(_)) => {
                ErrorKind::Timeout
            }
            Some(Stop::Exceeded(_)) => ErrorKind::Limit,
            Some(Stop::DaemonGone | Stop::MonitorDied | Stop::LeaseLost) => ErrorKind::Crash,
            None if self.crashed()
                || matches!(self.command.exit, Exit::Signal(_) | Exit::Unknown) =>
            {
                ErrorKind::Crash
            }
            None => ErrorKind::Engine,
        }
    }

    /// Whether the command, a Go program, panicked.
    pub fn crashed(&self) -> bool {
        self.command.exit == Exit::Code(11)
    }

    /// How the engine's subcommand `step` came to its end.
    pub fn describe(&self, step: &str) -> String {
        let verdict = match &self.stop {
            Some(stop) => format!("was stopped because {stop}"),
            None if self.crashed() => "crashed with a panic, whose stack is in the log".into(),
            None => "failed".into(),
        };
        let forced = if self.forced {
            "it did not stop when asked, and "
        } else {
            ""
        };
        format!("terraform {step} {verdict}: {forced}{}", self.command)
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let long = |time: &Duration| humantime::format_duration(*time);
        match self {
            Self::Cancelled => write!(f, "it was canceled"),
            Self::Deadline(time) => {
                write!(f, "it timed out, reaching its deadline of {}", long(time))
            }
            Self::Frozen { name, pid, time } => {
                write!(f, "{name} (pid {pid}) was frozen for {}", long(time))
            }
            Self::HungAfterFinishing(time) => {
                write!(f, "it hung for {} after its summary", long(time))
            }
            Self::Exceeded(excess) => excess.fmt(f),
            Self::DaemonGone => write!(f, "the daemon died"),
            Self::MonitorSignalled => write!(f, "its monitor was told to terminate"),
            Self::LeaseLost => write!(f, "its lease could not be renewed in the fleet's database"),
            Self::MonitorDied => write!(f, "its monitor was killed"),
        }
    }
}

impl fmt::Display for EndedProcess {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            pid,
            exit,
            peak_bytes,
        } = self;
        match exit {
            Exit::Code(code) => return write!(f, "{name} ended with exit status {code}"),
            Exit::NeverStarted(cause) => return write!(f, "{name} could not be started: {cause}"),
            Exit::Unknown => write!(f, "{name} (pid {pid}) ended")?,
            Exit::Signal(number) => {
                let signal = signal_hook::low_level::signal_name(*number).unwrap_or("a signal");
                write!(
                    f,
                    "{name} (pid {pid}) was killed by {signal} (signal {number})"
                )?;
            }
        }
        if *peak_bytes > 0 {
            write!(f, ", peak memory {}", ByteSize(*peak_bytes))?;
        }
        Ok(())
    }
}

impl From<std::process::ExitStatus> for Exit {
    fn from(status: std::process::ExitStatus) -> Self {
        use std::os::unix::process::ExitStatusExt;
        let signal = || status.signal().map(Self::Signal);
        status
            .code()
            .map(Self::Code)
            .or_else(signal)
            .unwrap_or(Self::Unknown)
    }
}

impl Job {
    pub(super) fn program_name(&self) -> String {
        self.program
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into_owned()
    }

    pub(super) fn cgroup(&self) -> Option<Cgroup> {
        Cgroup::of(&self.allowance, &self.mark)
    }

    pub(super) fn is_worker(&self, process: &Process) -> bool {
        process.name.starts_with(&self.worker_prefix)
    }
}
