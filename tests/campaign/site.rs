//! A daemon that may be killed and restarted, with its disk and every process that it has started.

use std::{
    fs,
    os::fd::OwnedFd,
    path::{Path, PathBuf},
    process::Command,
    sync::{Mutex, MutexGuard, PoisonError},
    thread,
    time::Duration,
};

use rustix::process::{Pid, PidfdFlags, pidfd_open, pidfd_send_signal};
use tonic::transport::Channel;

use crate::{
    DEADLINE,
    disk::Disk,
    support::{admin::admin_client::AdminClient, *},
    violation::{Check, Verdict},
};

/// What [`tagged`] looks for. Every daemon of a site gets the same value.
const TAG: &str = "TEST_TAG";

/// Short, so that a fault is over soon, but long enough for a healthy process under load.
const DEADLINES: [&str; 4] = [
    "--liveness-timeout=5s",
    "--cancel-grace=15s",
    "--keepalive-interval=1s",
    "--keepalive-timeout=5s",
];

pub struct Site {
    daemon: Mutex<Daemon>,
    pub disk: Disk,
    pub socket: PathBuf,
    tag: String,
    setup: Setup,
}

impl Site {
    pub fn start(engine: Engine) -> Self {
        let setup = Setup::new().engine(engine);
        let (disk, socket) = (Disk::mount(&setup.data_dir), setup.dir().join("socket"));
        let tag = uuid::Uuid::new_v4().to_string();
        let setup = setup
            .under(disk.entrance())
            .env(TAG, &tag)
            .args(DEADLINES)
            .args([format!("--listen=unix:{}", socket.display())])
            // Its client confirms by closing, and what it has confirmed must not stay.
            .args(["--max-sessions=4", "--closed-ttl=0s"]);
        Self {
            daemon: Mutex::new(setup.start()),
            disk,
            socket,
            tag,
            setup,
        }
    }

    /// A place outside the small disk.
    pub fn dir(&self) -> &Path {
        self.setup.dir()
    }

    /// Nobody else kills the daemon while this is held.
    pub fn daemon(&self) -> MutexGuard<'_, Daemon> {
        self.daemon.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn restart(&self, daemon: &mut Daemon, downtime: Duration) {
        daemon.wait();
        thread::sleep(downtime);
        *daemon = self.setup.start();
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

    /// Returns whether the signal reached a living process of this site.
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

    /// Only a monitor on its way out and a zombie get the time to go.
    pub fn check_no_process_left(&self) -> Verdict {
        let mut left = self.descendants();
        if left.is_empty() {
            return Ok(());
        }
        left.retain(|it| !it.command.is_empty() && !it.is_monitor());
        Check::NoProcessLeft.demand(left.is_empty(), format_args!("running: {left:#?}"))?;
        Check::NoProcessLeft.await_none(|| self.descendants())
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

    /// From the disk, rather than from the daemon.
    pub fn state_of(&self, record: &admin::Record) -> Vec<u8> {
        let (key, _) = record.id.split_once('-').unwrap();
        let ledger = self.disk.outside.join("recovery/v2").join(key);
        fs::read(ledger.join(&record.id).join("state.tfstate")).unwrap_or_default()
    }

    /// What is in the recovery store, listed or not.
    pub fn stored_records(&self) -> Vec<PathBuf> {
        files_under(&self.disk.outside.join("recovery"))
    }

    pub fn work_dirs(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.disk.outside.join("work")).unwrap();
        let paths = entries.map(|entry| entry.unwrap().path());
        paths.filter(|path| !path.ends_with(".coder")).collect()
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        self.kill_everything();
    }
}

pub fn sessions(daemon: &Daemon, workspace: &str) -> Vec<admin::Session> {
    let request = admin::ListSessionsRequest {};
    let mut all = ask(daemon, async |mut it| it.list_sessions(request).await).sessions;
    all.retain(|session| session.workspace_id == workspace);
    all
}

/// Oldest first.
pub fn records(daemon: &Daemon, workspace: &str) -> Vec<admin::Record> {
    let request = admin::ListRecordsRequest::default();
    let mut all = ask(daemon, async |mut it| it.list_records(request).await).records;
    all.retain(|record| record.workspace_id == workspace);
    all
}

fn ask<T>(
    daemon: &Daemon,
    call: impl AsyncFnOnce(AdminClient<Channel>) -> Result<tonic::Response<T>, tonic::Status>,
) -> T {
    let client = AdminClient::new(connect(&daemon.address).expect("the daemon died by itself"));
    let answer = RUNTIME.block_on(async { tokio::time::timeout(DEADLINE, call(client)).await });
    answer.expect("the daemon hangs").unwrap().into_inner()
}
