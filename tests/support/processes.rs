//! Finds the processes of one test, by a variable that all of them inherit.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};

use super::wait_until;

pub const TAG: &str = "TEST_TAG";

#[derive(Clone, Debug)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    pub state: char,
    pub command: String,
}

impl Process {
    pub fn is_monitor(&self) -> bool {
        self.command.contains("__monitor")
    }

    pub fn is_stand_in(&self) -> bool {
        self.command.contains("__provider")
    }
}

/// The processes that carry the tag, and their children. The children include zombies, and
/// monitors, whose environment only root can read.
pub fn tagged(tag: &str, roots: &[i32]) -> Vec<Process> {
    let entry = format!("{TAG}={tag}\0");
    let all = procfs::process::all_processes()
        .unwrap()
        .flatten()
        .filter_map(|process| {
            let (stat, environment) = (
                process.stat().ok()?,
                fs::read(format!("/proc/{}/environ", process.pid)),
            );
            let has_tag =
                String::from_utf8_lossy(&environment.unwrap_or_default()).contains(&entry);
            let command = process.cmdline().unwrap_or_default().join(" ");
            Some((
                has_tag,
                Process {
                    pid: stat.pid,
                    parent: stat.ppid,
                    state: stat.state,
                    command,
                },
            ))
        });
    let (found, mut rest): (Vec<_>, Vec<_>) =
        all.partition(|(has_tag, process)| *has_tag || roots.contains(&process.pid));
    let mut found: Vec<_> = found.into_iter().map(|(_, process)| process).collect();
    let mut next = 0;
    while let Some(Process { pid, parent, .. }) = found.get(next).cloned() {
        let is_kin = |(_, other): &mut (bool, Process)| {
            other.parent == pid || (other.pid == parent && other.is_monitor())
        };
        found.extend(rest.extract_if(.., is_kin).map(|(_, process)| process));
        next += 1;
    }
    found
}

/// Returns whether the process was still there.
pub fn kill(pid: i32, signal: Signal) -> bool {
    kill_process(Pid::from_raw(pid).unwrap(), signal).is_ok()
}

/// Stops a process, and waits until that has taken effect.
#[track_caller]
pub fn pause(pid: i32) {
    assert!(kill(pid, Signal::STOP));
    let process = procfs::process::Process::new(pid).unwrap();
    wait_until("the stop", || process.stat().unwrap().state == 'T');
}
