//! What a monitor needs from the code that understands its command.

use std::{
    fs::File,
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Command, Stdio},
    time::Instant,
};

use rustix::process::{Pid, Signal, kill_process_group};
use serde::de::DeserializeOwned;

use super::descriptors;
use crate::process::{
    handle::Handle,
    job::{Job, Outcome, Stop, Stream},
    tree::Process,
    wire::MARK_VARIABLE,
};

/// What runs in the monitor beside the command and understands it.
pub trait Hooks: Sync {
    /// What the daemon sends along with the job.
    type Task: DeserializeOwned;

    fn new(task: Self::Task) -> Self;

    /// Starts what the command needs beside it, and returns additions to its environment.
    fn start_helpers(&self, job: &Job) -> Vec<(&'static str, &'static str)>;

    /// Runs once the command has ended. Returns the processes that are neither its orphans nor its
    /// lost workers, however they end.
    fn stop_helpers(&self) -> Vec<i32>;

    /// Sees all output before anything can be dropped. A line comes in one piece unless it is
    /// overlong. Returns whether the piece may be logged.
    fn observe(&self, stream: Stream, piece: &[u8], ends_line: bool) -> bool;

    /// Why the command must stop, or not start, if it must.
    fn stop(&self) -> Option<Stop>;

    /// When the command said that it had finished.
    fn finished_at(&self) -> Option<Instant>;

    /// Since when a worker has owed an answer to a health check.
    fn silent_since(&self, pid: i32) -> Option<Instant>;

    /// The stacks of a worker that is about to be killed, if there is a better way than SIGQUIT.
    fn stacks(&self, worker: &Process) -> Option<String>;

    /// Stores the result, once no process is left. Returns what could not be stored.
    fn finish(&self, job: &Job, outcome: &Outcome) -> Option<Vec<u8>>;

    /// Runs last, after the daemon has been told everything. The monitor's locks are still held.
    fn before_exit(&self);
}

/// Prepares to run a program as part of a job: in its directory, environment, mark and sandbox.
pub fn command(job: &Job, program: &Path) -> Command {
    let mut command = Command::new(program);
    command
        .current_dir(&job.dir)
        .envs(job.env.iter().map(|(name, value)| (name, value)))
        .env(MARK_VARIABLE, &job.mark)
        // A script's `kill 0` must not reach the monitor, which would add a second interrupt.
        .process_group(0)
        .stdin(Stdio::null());
    if let Some(cgroup) = job.cgroup() {
        cgroup.receive(&mut command);
    }
    if let Some(reach) = &job.reach {
        reach.confine(&mut command);
    }
    descriptors::restore_limit_for(&mut command);
    command
}

/// Runs the job's program once more, briefly, with its stdout in a file. Returns whether it succeeded.
pub fn run_into(job: &Job, args: &[String], stdout: File) -> io::Result<bool> {
    let mut command = command(job, &job.program);
    let mut child = command
        .args(args)
        .stdout(stdout)
        .stderr(Stdio::null())
        .spawn()?;
    let pid = Pid::from_child(&child);
    if let Some(handle) = Process::read(pid.as_raw_pid()).and_then(|it| Handle::open(it.id)) {
        handle.ended_within(job.liveness);
    }
    // Until it has been waited for, its group's id cannot be anyone else's.
    let _ = kill_process_group(pid, Signal::KILL);
    Ok(child.wait()?.success())
}
