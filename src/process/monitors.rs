//! Finds the monitors that run on this machine, whichever daemon started them.

use std::io;

use rustix::{
    io::Errno,
    process::{Pid, Signal, test_kill_process},
};

use super::{
    handle::Handle,
    sweep,
    tree::{self, Process},
};

pub struct Monitor {
    pub process: Process,
    /// Of its job.
    pub mark: String,
    /// Whether the daemon that started it is gone.
    pub is_orphan: bool,
}

impl Monitor {
    pub fn all() -> io::Result<Vec<Self>> {
        let processes = tree::all()?.into_iter();
        (processes.filter_map(|it| Self::of(it).transpose())).collect()
    }

    pub fn of_session(id: &str) -> io::Result<Vec<Self>> {
        let (mut monitors, prefix) = (Self::all()?, format!("{id}/"));
        monitors.retain(|monitor| monitor.mark.starts_with(&prefix));
        Ok(monitors)
    }

    fn of(process: Process) -> io::Result<Option<Self>> {
        if !sweep::is_monitor(&process)? {
            return Ok(None);
        }
        let (mark, is_orphan) = match &process.arguments()?[..] {
            [_, _, mark, daemon] => (Some(mark.clone()), *daemon != process.parent.to_string()),
            // The monitor of an earlier release does not say.
            _ => {
                let below = tree::descendants(process.id.pid)?;
                let mark = below.iter().find_map(|it| sweep::mark_of(it).transpose());
                (mark.transpose()?, true)
            }
        };
        Ok(mark.map(|mark| Self {
            process,
            mark,
            is_orphan,
        }))
    }

    /// Asks it to stop its command gracefully.
    pub fn interrupt(&self) -> io::Result<()> {
        if let Some(monitor) = Handle::find(self.process.id)? {
            monitor.signal(Signal::TERM);
            monitor.signal(Signal::CONT);
        }
        Ok(())
    }

    /// Every deadline is the monitor's to keep, so it must not stay stopped. Returns whether it was.
    pub fn resume_if_stopped(&self) -> bool {
        let is_stopped = self.process.state == 'T';
        if is_stopped {
            Handle::signal_to(self.process.id, Signal::CONT);
        }
        is_stopped
    }
}

/// Whether a process may be part of a build: it descends from a monitor or from this process, or it
/// has gone and nobody can tell.
pub fn may_be_supervised(mut pid: i32) -> bool {
    while pid > 1 {
        match Process::read(pid) {
            Some(process) if sweep::is_monitor(&process).unwrap_or(true) => return true,
            Some(process) if process.parent == tree::own_pid() && process.parent > 1 => {
                return true;
            }
            Some(process) => pid = process.parent,
            // Another user's processes may be hidden.
            None => {
                return test_kill_process(Pid::from_raw(pid).expect("it is positive"))
                    != Err(Errno::PERM);
            }
        }
    }
    false
}
