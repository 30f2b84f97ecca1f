//! Two daemons that serve the same workspaces: on one data directory, or as a fleet.

use std::{
    fs,
    path::PathBuf,
    sync::{Arc, Mutex},
    thread,
    time::Duration,
};

use crate::{
    admin,
    clock::Clock,
    disk::Disk,
    replica::Replica,
    support::{admin::Record, postgres::Postgres, *},
    violation::{Check, Verdict},
};

pub const LEASE: Duration = Duration::from_secs(10);

const FLAGS: [&str; 7] = [
    // Short, so that a fault is over soon, but long enough for a healthy process under load.
    "--liveness-timeout=5s",
    "--cancel-grace=15s",
    "--keepalive-interval=1s",
    "--keepalive-timeout=5s",
    "--max-sessions=4",
    "--run-max-size=4MiB",
    // What a client has confirmed by closing must not stay.
    "--closed-ttl=0s",
];

#[derive(Clone, Copy, Debug)]
pub struct Layout {
    pub engine: Engine,
    pub is_fleet: bool,
    pub is_sandboxed: bool,
}

pub struct Site {
    pub replicas: [Replica; 2],
    pub clock: Clock,
    /// A place outside the small disks, which builds can write to.
    pub machines: PathBuf,
    database: Option<Mutex<Postgres>>,
}

impl Site {
    pub fn start(layout: Layout, flags: &[&str]) -> Self {
        let mut setup = Setup::new().engine(layout.engine).args(FLAGS).args(flags);
        if layout.is_sandboxed {
            setup = setup.sandboxed();
        }
        let (clock, machines) = (Clock::new(setup.dir().join("clock")), setup.open_dir());
        let (setup, database) = (clock.govern(setup), layout.is_fleet.then(Postgres::start));
        let mut shared = None;
        let replicas = ["a", "b"].map(|name| {
            let mut setup = setup.clone();
            if let Some(database) = &database {
                (setup.data_dir, shared) = (setup.dir().join(format!("data-{name}")), None);
                let lease = format!("--lease-timeout={}s", LEASE.as_secs());
                setup = setup.env("PROVISIONERD_DATABASE_URL", database.url());
                setup = setup.args([&lease, "--replica-name", name]);
            }
            let disk = shared.get_or_insert_with(|| Arc::new(Disk::mount(&setup.data_dir)));
            Replica::start(setup, name, Arc::clone(disk))
        });
        Self {
            replicas,
            clock,
            machines,
            database: database.map(Mutex::new),
        }
    }

    pub fn crash_database(&self, downtime: Duration) {
        let mut database = self.database.as_ref().unwrap().lock().unwrap();
        database.crash();
        thread::sleep(downtime);
        database.resume();
    }

    /// A replica does not start without its database, and its supervisor would try again.
    pub fn restart(&self, replica: &Replica, daemon: &mut Daemon, downtime: Duration) {
        daemon.wait();
        thread::sleep(downtime);
        let _is_up = self.database.as_ref().map(|it| it.lock().unwrap());
        *daemon = replica.setup.start();
    }

    /// Ends the faults that last.
    pub fn relieve(&self) {
        self.replicas.iter().for_each(|it| it.disk.make_room());
        self.clock.step(0);
    }

    /// Returns whether the signal reached a living process of this site.
    pub fn signal(&self, pid: i32, signal: Signal) -> bool {
        self.replicas.iter().any(|it| it.signal(pid, signal))
    }

    pub fn sessions(&self, workspace: &str) -> Vec<proto::admin::Session> {
        self.of_all(|replica| admin::sessions(&replica.daemon(), workspace))
    }

    pub fn records(&self, workspace: &str) -> Vec<Record> {
        admin::records(&self.replicas[0].daemon(), workspace, false)
    }

    pub fn all_records(&self, workspace: &str) -> Vec<Record> {
        admin::records(&self.replicas[0].daemon(), workspace, true)
    }

    pub fn descendants(&self) -> Vec<Process> {
        self.of_all(Replica::descendants)
    }

    pub fn work_dirs(&self) -> Vec<PathBuf> {
        self.of_all(Replica::work_dirs)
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

    /// Without a database it comes from the disk, rather than from a daemon.
    pub fn state_of(&self, record: &Record) -> Vec<u8> {
        if self.database.is_some() {
            return admin::state(&self.replicas[0].daemon(), &record.id);
        }
        let (key, _) = record.id.split_once('-').unwrap();
        let ledger = self.replicas[0].disk.outside.join("recovery/v2").join(key);
        fs::read(ledger.join(&record.id).join("state.tfstate")).unwrap_or_default()
    }

    /// What is in the recovery store, listed or not.
    pub fn stored_records(&self) -> Vec<String> {
        let files = self.of_all(|replica| files_under(&replica.disk.outside.join("recovery")));
        let mut all = Vec::from_iter(files.iter().map(|file| file.display().to_string()));
        if let Some(database) = &self.database {
            let rows = database
                .lock()
                .unwrap()
                .sql("select id from provisionerd_records");
            all.extend(rows.lines().map(String::from));
        }
        all
    }

    fn of_all<T>(&self, each: impl Fn(&Replica) -> Vec<T>) -> Vec<T> {
        self.replicas.iter().flat_map(each).collect()
    }
}
