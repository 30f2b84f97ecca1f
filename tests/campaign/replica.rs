//! A daemon that may be killed and restarted, with its disk and every process that it has started.

use std::{
    fs,
    os::fd::OwnedFd,
    path::PathBuf,
    process::Command,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use rustix::process::{
    Pid, PidfdFlags, Resource, Rlimit, getrlimit, pidfd_open, pidfd_send_signal, prlimit,
};

use crate::{disk::Disk, support::*};

/// What [`tagged`] looks for. Every start of a replica gets the same value.
const TAG: &str = "TEST_TAG";

pub struct Replica {
    daemon: Mutex<Daemon>,
    pub disk: Arc<Disk>,
    pub socket: PathBuf,
    tag: String,
    pub setup: Setup,
}

impl Replica {
    pub fn start(setup: Setup, name: &str, disk: Arc<Disk>) -> Self {
        let (socket, tag) = (setup.dir().join(name), uuid::Uuid::new_v4().to_string());
        let setup = (setup.under(disk.entrance()).env(TAG, &tag))
            .args([format!("--listen=unix:{}", socket.display())]);
        Self {
            daemon: Mutex::new(setup.start()),
            disk,
            socket,
            tag,
            setup,
        }
    }

    /// Nobody else kills the daemon while this is held.
    pub fn daemon(&self) -> MutexGuard<'_, Daemon> {
        self.daemon.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Kills the daemon and its monitors, and leaves engines and providers to the next daemon.
    pub fn kill_supervisors(&self, daemon: &Daemon) {
        // Stopped, it cannot clean up after the monitors.
        daemon.signal(Signal::STOP);
        for monitor in tagged(&self.tag, &[]).iter().filter(|it| it.is_monitor()) {
            self.signal(monitor.pid, Signal::KILL);
        }
        daemon.signal(Signal::KILL);
    }

    /// Kills the daemon and all that it started, as the kill of a cgroup does.
    pub fn kill_everything(&self) {
        wait_until("every process to die", || {
            let alive = tagged(&self.tag, &[]);
            let handles: Vec<_> = alive.iter().filter_map(|it| self.open(it.pid)).collect();
            for handle in &handles {
                let _ = pidfd_send_signal(handle, Signal::KILL);
            }
            handles.is_empty()
        });
    }

    /// Returns whether the signal reached a living process of this replica.
    pub fn signal(&self, pid: i32, signal: Signal) -> bool {
        self.open(pid)
            .is_some_and(|handle| pidfd_send_signal(handle, signal).is_ok())
    }

    /// A process that has ended has no environment, and one that has inherited its pid has no tag.
    fn open(&self, pid: i32) -> Option<OwnedFd> {
        let handle = pidfd_open(Pid::from_raw(pid)?, PidfdFlags::empty()).ok()?;
        let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
        let is_ours = String::from_utf8_lossy(&environment).contains(&self.tag);
        is_ours.then_some(handle)
    }

    /// What this daemon and all before it have left, zombies included.
    pub fn descendants(&self) -> Vec<Process> {
        let daemon = self.daemon().pid();
        let mut processes = tagged(&self.tag, &[daemon]);
        processes.retain(|process| process.pid != daemon);
        processes
    }

    /// Leaves the daemon, and what it starts meanwhile, room for only so many more descriptors.
    pub fn starve(&self, daemon: &Daemon, spare: u64, time: Duration) {
        let open = procfs::process::Process::new(daemon.pid())
            .unwrap()
            .fd_count()
            .unwrap();
        let scarce = Rlimit {
            current: Some(open as u64 + spare),
            ..getrlimit(Resource::Nofile)
        };
        let limit = |to| prlimit(Pid::from_raw(daemon.pid()), Resource::Nofile, to).unwrap();
        let usual = limit(scarce);
        thread::sleep(time);
        limit(usual);
    }

    /// Returns how many entries went.
    pub fn prune_cache(&self) -> usize {
        let [program, arguments @ ..] = self.disk.entrance();
        let output = Command::new(program)
            .args(arguments)
            .arg(env!("CARGO_BIN_EXE_provisionerd"))
            .args(["cache", "prune", "--json", "--data-dir"])
            .arg(&self.setup.data_dir)
            .output()
            .unwrap();
        let printed = serde_json::from_slice::<serde_json::Value>(&output.stdout);
        let printed = printed.unwrap_or_else(|_| panic!("cache prune failed: {output:?}"));
        printed["removed"].as_array().unwrap().len()
    }

    pub fn work_dirs(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.disk.outside.join("work")).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        paths.filter(|path| !path.ends_with(".coder")).collect()
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        self.kill_everything();
    }
}
