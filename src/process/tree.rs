//! Reads processes and their family ties from `/proc`.

use std::{
    collections::HashMap,
    fmt, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use procfs::{Current, ProcError, ProcResult, process as proc};
use serde::{Deserialize, Serialize};

use crate::fs;

/// Names one process for as long as the machine is up. A pid alone may come to name another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Identity {
    pub pid: i32,
    /// Clock ticks after boot.
    pub started: u64,
}

/// A process at one moment.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Process {
    pub id: Identity,
    pub parent: i32,
    pub session: i32,
    /// The program's file name. Arguments are left out, as they may hold secrets.
    pub name: String,
    pub state: char,
    pub cpu_ticks: u64,
    pub threads: u64,
    pub resident_bytes: u64,
    /// Its memory that no file backs, swap included.
    pub own_bytes: u64,
    pub peak_bytes: u64,
}

impl Process {
    /// For a caller that can do without it. [`Self::find`] tells whether it is really gone.
    pub fn read(pid: i32) -> Option<Self> {
        Self::parse(pid).ok()
    }

    pub(super) fn find(pid: i32) -> io::Result<Option<Self>> {
        if_visible(Self::parse(pid))
    }

    fn parse(pid: i32) -> ProcResult<Self> {
        let process = proc::Process::new(pid)?;
        let stat = process.stat()?;
        let status = process.status().ok();
        let bytes = |kib: fn(&proc::Status) -> Option<u64>| {
            status.as_ref().and_then(kib).unwrap_or(0) * 1024
        };
        // `comm` is cut to 15 bytes, too few to tell programs with a common prefix apart.
        let program = process.exe().ok().and_then(|path| {
            let name = path.file_name()?.to_string_lossy();
            Some(name.trim_end_matches(" (deleted)").to_owned())
        });
        // The leader of a dying process is a zombie while its other threads still run.
        let dying = stat.state == 'Z' && stat.num_threads > 1;
        Ok(Self {
            id: Identity {
                pid,
                started: stat.starttime,
            },
            parent: stat.ppid,
            session: stat.session,
            name: program
                .filter(|name| name.starts_with(&stat.comm))
                .unwrap_or(stat.comm),
            state: if dying { 'R' } else { stat.state },
            cpu_ticks: stat.utime + stat.stime,
            threads: stat.num_threads.cast_unsigned(),
            resident_bytes: stat.rss * procfs::page_size(),
            own_bytes: bytes(|it| it.rssanon) + bytes(|it| it.rssshmem) + bytes(|it| it.vmswap),
            peak_bytes: bytes(|it| it.vmhwm),
        })
    }

    pub fn is_alive(&self) -> bool {
        !matches!(self.state, 'Z' | 'X')
    }

    /// Whether it is stopped, in the cgroup freezer, or waiting in the kernel without interruption.
    pub fn cannot_run(&self) -> bool {
        let waits_in = || std::fs::read_to_string(self.entry("wchan")).unwrap_or_default();
        matches!(self.state, 'T' | 't' | 'D') || waits_in().contains("freezer")
    }

    pub fn age(&self) -> Duration {
        let uptime = procfs::Uptime::current().map_or(0.0, |uptime| uptime.uptime);
        let started = self.id.started / procfs::ticks_per_second();
        Duration::from_secs((uptime as u64).saturating_sub(started))
    }

    pub fn working_directory(&self) -> Option<PathBuf> {
        std::fs::read_link(self.entry("cwd")).ok()
    }

    /// Empty if it is gone or hidden.
    pub(super) fn arguments(&self) -> io::Result<Vec<String>> {
        self.list("cmdline")
    }

    /// `None` also if it is gone or hidden.
    pub(super) fn variable(&self, name: &str) -> io::Result<Option<String>> {
        let value = |entry: &String| Some(entry.strip_prefix(name)?.strip_prefix('=')?.into());
        Ok(self.list("environ")?.iter().find_map(value))
    }

    fn list(&self, name: &str) -> io::Result<Vec<String>> {
        let bytes = if_visible(std::fs::read(self.entry(name)))?.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        Ok(text.split_terminator('\0').map(String::from).collect())
    }

    /// The path of one of its files in `/proc`.
    pub(super) fn entry(&self, name: &str) -> PathBuf {
        format!("/proc/{}/{name}", self.id.pid).into()
    }
}

impl fmt::Display for Process {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} (pid {})", self.name, self.id.pid)
    }
}

/// `None` for what is gone or hidden. A lack of descriptors or memory is no sign of either.
pub(super) fn if_visible<T>(read: Result<T, impl Into<ProcError>>) -> io::Result<Option<T>> {
    let is_lack = |error: &io::Error| {
        error.kind() == io::ErrorKind::OutOfMemory
            || matches!(error.raw_os_error(), Some(libc::EMFILE | libc::ENFILE))
    };
    match read.map_err(Into::into) {
        Err(ProcError::Io(error, _)) if is_lack(&error) => Err(error),
        other => Ok(other.ok()),
    }
}

/// Every process that this user can see.
pub fn all() -> io::Result<Vec<Process>> {
    let entries = fs::children("/proc".as_ref())?;
    let pids = (entries.iter()).filter_map(|entry| fs::file_name(entry).parse().ok());
    pids.filter_map(|pid| Process::find(pid).transpose())
        .collect()
}

/// The descendants of a process, parents before their children.
pub fn descendants(root: i32) -> io::Result<Vec<Process>> {
    // Few kernels lack the lists of children; without them, every process has to be read.
    let listed = Path::new("/proc/thread-self/children").exists();
    let mut by_parent: HashMap<i32, Vec<Process>> = HashMap::new();
    for process in if listed { Vec::new() } else { all()? } {
        by_parent.entry(process.parent).or_default().push(process);
    }
    let (mut found, mut unvisited) = (Vec::new(), vec![root]);
    while let Some(parent) = unvisited.pop() {
        let children = (by_parent.remove(&parent)).map_or_else(|| listed_children(parent), Ok)?;
        unvisited.extend(children.iter().map(|child| child.id.pid));
        found.extend(children);
    }
    Ok(found)
}

fn listed_children(parent: i32) -> io::Result<Vec<Process>> {
    let mut children = Vec::new();
    let threads = if_visible(std::fs::read_dir(format!("/proc/{parent}/task")))?;
    for thread in threads.into_iter().flatten().flatten() {
        let pids = if_visible(std::fs::read_to_string(thread.path().join("children")))?;
        for pid in (pids.unwrap_or_default().split_whitespace()).flat_map(str::parse) {
            // The pid may have gone to a stranger since it was listed.
            children.extend(Process::find(pid)?.filter(|child| child.parent == parent));
        }
    }
    Ok(children)
}

/// The processes that run a program file, whatever name they know it by.
pub fn running(program: &Path) -> Vec<Process> {
    let inode = |path: &Path| path.metadata().map(|file| (file.dev(), file.ino())).ok();
    let Some(wanted) = inode(program) else {
        return Vec::new();
    };
    let mut processes = all().unwrap_or_default();
    processes.retain(|process| inode(&process.entry("exe")) == Some(wanted));
    processes
}

pub(super) fn own_pid() -> i32 {
    std::process::id().cast_signed()
}
