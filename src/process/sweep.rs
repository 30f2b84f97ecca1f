//! Finds and kills what a command left behind.

use std::{
    collections::HashSet,
    time::{Duration, Instant},
};

use rustix::process::{Signal, WaitOptions, wait};

use super::{
    handle::Handle,
    tree::{self, Process},
    wire::{ARGUMENT, MARK_VARIABLE},
};

/// SIGKILL does not end a process that is stuck in the kernel, and no build may wait for that.
const PATIENCE: Duration = Duration::from_secs(5);

/// Kills what `find` finds until it finds nothing more, and returns what it killed.
pub fn kill(mut find: impl FnMut() -> Vec<Process>) -> Vec<Process> {
    let deadline = Instant::now() + PATIENCE;
    let (mut killed, mut seen) = (Vec::new(), HashSet::new());
    loop {
        let mut found = find();
        found.retain(Process::is_alive);
        if found.is_empty() || Instant::now() > deadline {
            return killed;
        }
        // All are signalled before any is awaited, so that none has the time to fork again.
        let handles = || found.iter().filter_map(|process| Handle::open(process.id));
        handles().for_each(|handle| handle.signal(Signal::KILL));
        for handle in handles() {
            handle.ended_within(deadline.saturating_duration_since(Instant::now()));
        }
        killed.extend(found.into_iter().filter(|process| seen.insert(process.id)));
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
pub fn marked(prefix: &str) -> Vec<Process> {
    let (mut found, mut rest): (Vec<_>, Vec<_>) = tree::all()
        .into_iter()
        .filter(|process| process.id.pid != tree::own_pid())
        .partition(|process| mark_of(process).is_some_and(|mark| mark.starts_with(prefix)));
    let mut next = 0;
    while let Some(member) = found.get(next) {
        let (pid, session) = (member.id.pid, member.session);
        found.extend(rest.extract_if(.., |other| other.parent == pid || other.session == session));
        next += 1;
    }
    found
}

/// The unmarked orphans that fell to this process because a monitor died, with their descendants.
pub(super) fn strays(born_after: u64) -> Vec<Process> {
    let Some(me) = Process::read(tree::own_pid()).filter(|me| me.id.pid != 1) else {
        // The first process inherits everybody's orphans, so being its child proves nothing.
        return Vec::new();
    };
    let mut strays = tree::descendants(me.id.pid);
    strays.retain(|child| {
        child.parent == me.id.pid
            && child.session != me.session
            && child.id.started >= born_after
            && mark_of(child).is_none()
            && !is_monitor(child)
    });
    let below: Vec<_> = strays
        .iter()
        .flat_map(|stray| tree::descendants(stray.id.pid))
        .collect();
    strays.extend(below);
    strays
}

pub(super) fn mark_of(process: &Process) -> Option<String> {
    let environment = std::fs::read(process.entry("environ")).ok()?;
    environment.split(|&byte| byte == 0).find_map(|entry| {
        let value = entry
            .strip_prefix(MARK_VARIABLE.as_bytes())?
            .strip_prefix(b"=")?;
        Some(String::from_utf8_lossy(value).into_owned())
    })
}

pub(super) fn is_monitor(process: &Process) -> bool {
    arguments(process)
        .get(1)
        .is_some_and(|first| first == ARGUMENT)
}

pub(super) fn arguments(process: &Process) -> Vec<String> {
    let arguments = std::fs::read(process.entry("cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&arguments)
        .split_terminator('\0')
        .map(String::from)
        .collect()
}
