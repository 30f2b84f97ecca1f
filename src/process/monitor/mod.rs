//! The monitor process: a subreaper in a session of its own that sees one command to its end.

mod descriptors;
mod hooks;
mod lines;
mod meter;
mod pipes;
mod spool;
mod supervisor;
mod watch;

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read},
    os::{
        fd::{AsFd, OwnedFd},
        unix::net::UnixStream,
    },
    sync::mpsc::{self, Sender},
    thread,
};

use rustix::process::{
    DumpableBehavior, getpid, set_child_subreaper, set_dumpable_behavior, setsid,
};
use serde::de::DeserializeOwned;
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM},
    iterator::Signals,
};

pub use self::{
    hooks::{Hooks, command, run_into},
    supervisor::longest_stop,
};
use self::{
    pipes::Pipes,
    spool::Spool,
    supervisor::{Input, Supervisor},
};
pub use super::wire::ARGUMENT;
use super::{
    job::Stop,
    sweep,
    wire::{self, Assignment, tag},
};

/// The monitor's `main`. Its standard input is the socket to the daemon.
pub fn run<C: Hooks>() -> io::Result<()> {
    descriptors::raise_limit();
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

    let (hooks, spool) = (C::new(extra), Spool::default());
    let pipes = Pipes::new(&job, &hooks, &spool)?;
    let mut supervisor = Supervisor::new(&job, &hooks, &spool);
    match takeover {
        Some(takeover) => supervisor.take_over(takeover),
        None => supervisor.start(take_pair(&mut descriptors)?, &inbox),
    }
    thread::scope(|outer| {
        outer.spawn(|| spool.deliver(&socket));
        let mut outcome = pipes.read_during(readers, || supervisor.run(&inbox));
        if let Some(result) = hooks.finish(&job, &outcome) {
            spool.send(tag::UNSAVED_RESULT, &result);
        }
        outcome.has_survivors = job.reach.is_some() && !sweep::until_childless();
        if let Some(cgroup) = job.cgroup() {
            cgroup.remove();
        }
        spool.send_json(tag::OUTCOME, &outcome);
        spool.close();
        hooks.before_exit();
    });
    Ok(())
}

/// Leaves the daemon's session, so that no signal meant for the daemon reaches the command.
fn detach(inputs: Sender<Input>) -> io::Result<()> {
    setsid()?;
    set_child_subreaper(Some(getpid()))?;
    // The job holds secrets, and the command runs as the same user.
    set_dumpable_behavior(DumpableBehavior::NotDumpable)?;
    rustix::thread::set_name(wire::NAME)?;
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
fn listen<Task: DeserializeOwned>(
    socket: UnixStream,
    inputs: Sender<Input>,
) -> io::Result<Assignment<Task>> {
    let (mut socket, mut line) = (BufReader::new(socket), String::new());
    socket.read_line(&mut line)?;
    let assignment: Assignment<Task> = serde_json::from_str(&line)?;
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
