//! The monitor process: a subreaper in a session of its own that sees one command to its end.

mod pipes;
mod spool;
mod supervisor;
mod transcript;
mod watch;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::{net::UnixStream, process::CommandExt},
    },
    path::Path,
    process::{Command, Stdio},
    sync::mpsc::{self, Sender},
    thread,
    time::Instant,
};

use rustix::process::{
    DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior, setsid,
};
use serde::de::DeserializeOwned;
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    iterator::Signals,
};

use self::{
    pipes::Pipes,
    spool::Spool,
    supervisor::{Input, Supervisor},
};
use super::{
    job::{Job, Outcome, Stop, Stream},
    sweep::MARK_VARIABLE,
    tree::Process,
    wire::{self, Assignment, tag},
};

/// The first argument that makes this binary a monitor.
pub const ARGUMENT: &str = "__monitor";

/// What runs in the monitor beside the command and understands it.
pub trait Companion: Sync {
    /// What the daemon sends along with the job.
    type Brief: DeserializeOwned;

    fn new(brief: Self::Brief) -> Self;

    /// Starts processes that the command needs. Returns their pids, and additions to the command's
    /// environment. They may write to its `stderr`. They are killed with the command, and not counted as its orphans.
    fn start_helpers(&self, job: &Job, stderr: &OwnedFd) -> (Vec<i32>, Vec<(String, String)>);

    /// Sees all output before anything can be dropped. A line comes in one piece unless it is
    /// overlong. Returns whether the piece may be logged.
    fn observe(&self, stream: Stream, piece: &[u8], ends_line: bool) -> bool;

    /// When the command said that it had finished.
    fn finished_at(&self) -> Option<Instant>;

    /// Since when a worker has owed an answer to a health check.
    fn silent_since(&self, pid: i32) -> Option<Instant>;

    /// The stacks of a worker that is about to be killed, if there is a better way than SIGQUIT.
    fn stacks(&self, worker: &Process) -> Option<String>;

    /// Stores the result, once no process is left. Returns what could not be stored.
    fn finish(&self, outcome: &Outcome) -> Option<Vec<u8>>;

    /// Runs last, after the daemon has been told everything. The monitor's locks are still held.
    fn linger(&self);
}

/// Prepares to run a program as part of a job: in its directory, environment and mark.
pub fn command(job: &Job, program: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(&job.dir)
        .envs(job.env.iter().map(|(name, value)| (name, value)))
        .env(MARK_VARIABLE, &job.mark)
        // A script's `kill 0` must not reach the monitor, which would add a second interrupt.
        .process_group(0)
        .stdin(Stdio::null());
    command
}

/// The monitor's `main`. Its standard input is the socket to the daemon.
pub fn run<C: Companion>() -> io::Result<()> {
    let (inputs, inbox) = mpsc::channel();
    detach(inputs.clone())?;
    let socket = UnixStream::from(io::stdin().as_fd().try_clone_to_owned()?);
    // What is not taken from here is a lock, held until this function returns.
    let mut descriptors = wire::receive_descriptors(&socket)?.into_iter();
    let Assignment {
        job,
        extra,
        takeover,
    } = listen(socket.try_clone()?, inputs)?;
    let readers = take_pair(&mut descriptors)?.map(File::from);

    let (companion, spool) = (C::new(extra), Spool::default());
    let pipes = Pipes::new(&job, &companion, &spool)?;
    let mut supervisor = Supervisor::new(&job, &companion, &spool);
    match takeover {
        Some(takeover) => supervisor.take_over(takeover),
        None => supervisor.start(take_pair(&mut descriptors)?, &inbox),
    }
    thread::scope(|outer| {
        outer.spawn(|| spool.deliver(&socket));
        let outcome = pipes.read_during(readers, || supervisor.run(&inbox));
        if let Some(gift) = companion.finish(&outcome) {
            spool.send(tag::PARTING_GIFT, &gift);
        }
        spool.send_json(tag::OUTCOME, &outcome);
        spool.close();
        companion.linger();
    });
    Ok(())
}

/// Leaves the daemon's session, so that no signal meant for the daemon reaches the command.
fn detach(inputs: Sender<Input>) -> io::Result<()> {
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    // The job holds secrets, and the command runs as the same user.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_name(c"provisionerd-m")?;
    // Handling them also keeps the command from inheriting an order to ignore them, as a daemon
    // gets from a shell that starts it in the background.
    let mut signals = Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT])?;
    thread::spawn(move || {
        for signal in &mut signals {
            let _ = inputs.send(match signal {
                SIGCHLD => Input::ChildEnded,
                _ => Input::Stop(Stop::MonitorSignalled),
            });
        }
    });
    Ok(())
}

/// Reads the assignment, and from then on passes the daemon's cancel or death to the supervisor.
fn listen<Brief: DeserializeOwned>(
    socket: UnixStream,
    inputs: Sender<Input>,
) -> io::Result<Assignment<Brief>> {
    let (mut socket, mut line) = (BufReader::new(socket), String::new());
    socket.read_line(&mut line)?;
    let assignment: Assignment<Brief> = serde_json::from_str(&line)?;
    let outlives_daemon = assignment.job.outlives_daemon;
    thread::spawn(move || {
        let stop = match socket.read_exact(&mut [0]) {
            Ok(()) => Stop::Cancelled,
            Err(_) if outlives_daemon => return,
            Err(_) => Stop::DaemonGone,
        };
        let _ = inputs.send(Input::Stop(stop));
    });
    Ok(assignment)
}

fn take_pair(descriptors: &mut impl Iterator<Item = OwnedFd>) -> io::Result<[OwnedFd; 2]> {
    let pair = descriptors.next().zip(descriptors.next());
    Ok(pair.ok_or(io::ErrorKind::InvalidInput)?.into())
}
