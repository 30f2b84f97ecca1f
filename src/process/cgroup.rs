//! A command's cgroup, with which the kernel holds it under its ceilings between the monitor's looks.

use std::{
    ffi::CString,
    io,
    os::unix::{ffi::OsStringExt, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
};

use rustix::fs::{Mode, OFlags};

use super::allowance::{Allowance, CEILING, Excess};
use crate::fs;

const PREFIX: &str = "command-";

pub(super) struct Cgroup(PathBuf);

/// Makes a delegated cgroup ready for those of commands, and removes the empty ones in it.
pub fn prepare(delegated: &Path) -> io::Result<()> {
    let controllers = fs_err::read_to_string(delegated.join("cgroup.controllers"))?;
    for needed in ["memory", "pids"] {
        if !controllers.split_whitespace().any(|it| it == needed) {
            return Err(io::Error::other(format!(
                "{} lacks the controller `{needed}`",
                delegated.display()
            )));
        }
    }
    fs_err::write(delegated.join("cgroup.subtree_control"), "+memory +pids")?;
    let is_ours = |path: &PathBuf| fs::file_name(path).starts_with(PREFIX);
    (fs::children(delegated)?.into_iter().filter(is_ours)).for_each(|path| Cgroup(path).remove());
    Ok(())
}

impl Cgroup {
    /// That of the command with this mark, if it is to have one.
    pub fn of(allowance: &Allowance, mark: &str) -> Option<Self> {
        let name = mark.trim_end_matches('/').replace('/', "-");
        Some(Self(
            allowance.cgroup.as_ref()?.join(format!("{PREFIX}{name}")),
        ))
    }

    pub fn create(&self, allowance: &Allowance) -> io::Result<()> {
        fs_err::create_dir(&self.0)?;
        for (file, allowed) in [
            ("memory.max", allowance.memory),
            ("pids.max", allowance.processes),
        ] {
            if let Some(allowed) = allowed {
                fs_err::write(
                    self.0.join(file),
                    allowed.saturating_mul(CEILING).to_string(),
                )?;
            }
        }
        Ok(())
    }

    /// If the command cannot enter, it does not start.
    #[allow(unsafe_code)]
    pub fn receive(&self, command: &mut Command) {
        let members = self.0.join("cgroup.procs").into_os_string().into_vec();
        let members = CString::new(members).unwrap_or_default();
        let enter = move || {
            let flags = OFlags::WRONLY | OFlags::CLOEXEC;
            rustix::io::write(
                rustix::fs::open(members.as_c_str(), flags, Mode::empty())?,
                b"0",
            )?;
            Ok(())
        };
        // SAFETY: `enter` only makes system calls. It neither allocates, frees nor takes a lock.
        unsafe { command.pre_exec(enter) };
    }

    /// The allowance for which the kernel has killed a process or refused one.
    pub fn excess(&self, allowance: &Allowance) -> Option<Excess> {
        let has_counted = |file, event| {
            let counts = std::fs::read_to_string(self.0.join(file)).unwrap_or_default();
            let mut counts = counts.lines().filter_map(|line| line.split_once(' '));
            counts.any(|(name, count)| name == event && count != "0")
        };
        let memory = allowance
            .memory
            .filter(|_| has_counted("memory.events", "oom"));
        let processes = allowance
            .processes
            .filter(|_| has_counted("pids.events", "max"));
        memory
            .map(Excess::Memory)
            .or(processes.map(Excess::Processes))
    }

    /// One that still has a process stays.
    pub fn remove(&self) {
        let _ = std::fs::remove_dir(&self.0);
    }
}
