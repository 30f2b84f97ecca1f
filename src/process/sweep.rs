//! Finds and kills what a command left behind.

use std::{
    collections::HashSet,
    io, thread,
    time::{Duration, Instant},
};

use rustix::process::{Signal, WaitOptions, wait};

use super::{
    handle::Handle,
    tree::{self, Process},
    wire::{ARGUMENT, MARK_VARIABLE, NAME},
};

/// SIGKILL does not end a process that is stuck in the kernel, and no build may wait for that.
const PATIENCE: Duration = Duration::from_secs(5);

const RETRY: Duration = Duration::from_secs(1);

/// Kills what `find` finds until it finds nothing more, and returns what it killed. An error means
/// that some may not have been found or signalled.
pub fn kill(mut find: impl FnMut() -> io::Result<Vec<Process>>) -> io::Result<Vec<Process>> {
    let deadline = Instant::now() + PATIENCE;
    let (mut killed, mut seen) = (Vec::new(), HashSet::new());
    loop {
        let mut found = find()?;
        found.retain(Process::is_alive);
        if found.is_empty() || Instant::now() > deadline {
            return Ok(killed);
        }
        // All are signalled before any is awaited, so that none has the time to fork again.
        for process in &found {
            Handle::find(process.id)?.inspect(|handle| handle.signal(Signal::KILL));
        }
        for handle in found.iter().filter_map(|process| Handle::open(process.id)) {
            handle.ended_within(deadline.saturating_duration_since(Instant::now()));
        }
        killed.extend(found.into_iter().filter(|process| seen.insert(process.id)));
    }
}

/// Waits out any error, for a command that must not count as over while something of it may run.
pub(super) fn kill_surely(mut find: impl FnMut() -> io::Result<Vec<Process>>) -> Vec<Process> {
    loop {
        match kill(&mut find) {
            Ok(killed) => return killed,
            Err(error) => {
                tracing::warn!(%error, "cannot look for what a command has left; trying again")
            }
        }
        thread::sleep(RETRY);
    }
}

/// Kills this subreaper's descendants until there is proof that none is left, and returns whether
/// there is. A process that keeps forking and exiting can slip through a search, but it is always
/// somebody's child.
pub(super) fn until_childless() -> bool {
    let deadline = Instant::now() + PATIENCE;
    while Instant::now() < deadline {
        match wait(WaitOptions::NOHANG) {
            Ok(Some(_)) => {}
            Ok(None) => _ = kill(|| tree::descendants(tree::own_pid())),
            Err(_) => return true,
        }
    }
    false
}

/// The processes whose mark starts with `prefix`, and their kin that have shed the environment.
///
/// Kin are descendants, and members of the same process session: a marked process is either in its
/// monitor's session or in one that a descendant made, and no stranger can join either.
pub fn marked(prefix: &str) -> io::Result<Vec<Process>> {
    let (mut found, mut rest) = (Vec::new(), Vec::new());
    for process in tree::all()? {
        match mark_of(&process)? {
            _ if process.id.pid == tree::own_pid() => {}
            Some(mark) if mark.starts_with(prefix) => found.push(process),
            _ => rest.push(process),
        }
    }
    let mut next = 0;
    while let Some(member) = found.get(next) {
        let (pid, session) = (member.id.pid, member.session);
        found.extend(rest.extract_if(.., |other| other.parent == pid || other.session == session));
        next += 1;
    }
    Ok(found)
}

/// The unmarked orphans that fell to this process because a monitor died, with their descendants.
pub(super) fn strays(born_after: u64) -> io::Result<Vec<Process>> {
    let Some(me) = Process::find(tree::own_pid())?.filter(|me| me.id.pid != 1) else {
        // The first process inherits everybody's orphans, so being its child proves nothing.
        return Ok(Vec::new());
    };
    let mut strays = Vec::new();
    for child in tree::all()? {
        if child.parent == me.id.pid
            && child.session != me.session
            && child.id.started >= born_after
            && mark_of(&child)?.is_none()
            && !is_monitor(&child)?
            && child.name.as_bytes() != NAME.to_bytes()
        {
            let below = tree::descendants(child.id.pid)?;
            strays.extend([child].into_iter().chain(below));
        }
    }
    Ok(strays)
}

pub(super) fn mark_of(process: &Process) -> io::Result<Option<String>> {
    process.variable(MARK_VARIABLE)
}

pub(super) fn is_monitor(process: &Process) -> io::Result<bool> {
    Ok(process.arguments()?.get(1).is_some_and(|it| it == ARGUMENT))
}
