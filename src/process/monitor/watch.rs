//! The heartbeat: follows the command and its workers from one sample of `/proc` to the next.

use std::{
    collections::{BTreeMap, HashMap},
    time::Instant,
};

use crate::process::{
    handle::Handle,
    job::{EndedProcess, Exit},
    tree::{Identity, Process},
};

#[derive(Default)]
pub struct Watch {
    living: HashMap<Identity, Watched>,
    departed: Vec<Watched>,
}

struct Watched {
    process: Process,
    handle: Handle,
    /// Since when it has been unable to run. Neither silence nor idleness says as much: a healthy
    /// process that waits for a slow server shows both.
    stuck_since: Option<Instant>,
    /// Known for the monitor's own children.
    exit: Option<Exit>,
    condemned: bool,
}

impl Watch {
    pub fn sample(&mut self, processes: Vec<Process>) {
        for process in processes.into_iter().filter(Process::is_alive) {
            match self.living.get_mut(&process.id) {
                Some(watched) => watched.update(process),
                None => self
                    .living
                    .extend(Watched::new(process).map(|new| (new.process.id, new))),
            }
        }
        let ended = self
            .living
            .extract_if(|_, it| it.handle.ended_within(Default::default()));
        for (_, watched) in ended {
            // Workers come and go by the hundred in a long command, and each holds a descriptor.
            self.departed.retain(|earlier| {
                earlier.process.name != watched.process.name
                    || matches!(earlier.exit(), Exit::Signal(_)) && watched.exit() == Exit::Code(0)
            });
            self.departed.push(watched);
        }
    }

    /// Each process that has not been dealt with, and since when it has been unable to run.
    pub fn living(&self) -> impl Iterator<Item = (&Process, Option<Instant>)> {
        let living = self.living.values().filter(|watched| !watched.condemned);
        living.map(|watched| (&watched.process, watched.stuck_since))
    }

    /// Notes that the monitor is about to end this process itself.
    pub fn expect_death(&mut self, id: Identity) {
        if let Some(watched) = self.living.get_mut(&id) {
            watched.condemned = true;
        }
    }

    pub fn reaped(&mut self, pid: i32, exit: &Exit) {
        if let Some(watched) = self.find(pid) {
            watched.exit = Some(exit.clone());
        }
    }

    pub fn peak_bytes(&mut self, pid: i32) -> u64 {
        self.find(pid)
            .map_or(0, |watched| watched.process.peak_bytes)
    }

    /// The processes that ended neither in good order nor by the monitor's hand, one of each name.
    pub fn lost(&self) -> Vec<EndedProcess> {
        let lost = self
            .departed
            .iter()
            .filter(|it| !it.condemned && it.exit() != Exit::Code(0));
        let by_name: BTreeMap<_, _> = lost.map(|it| (&it.process.name, it)).collect();
        by_name.into_values().map(Watched::departed).collect()
    }

    fn find(&mut self, pid: i32) -> Option<&mut Watched> {
        let mut all = self.living.values_mut().chain(&mut self.departed);
        all.find(|watched| watched.process.id.pid == pid)
    }
}

impl Watched {
    fn new(process: Process) -> Option<Self> {
        let handle = Handle::open(process.id)?;
        Some(Self {
            process,
            handle,
            stuck_since: None,
            exit: None,
            condemned: false,
        })
    }

    fn update(&mut self, now: Process) {
        let stuck = now.cpu_ticks == self.process.cpu_ticks && now.cannot_run();
        self.stuck_since = stuck.then(|| self.stuck_since.unwrap_or_else(Instant::now));
        // A dying process has given up its memory, and with it its name and its figures.
        if now.peak_bytes > 0 {
            self.process = now;
        }
    }

    fn exit(&self) -> Exit {
        self.exit.clone().unwrap_or_else(|| self.handle.exit())
    }

    fn departed(&self) -> EndedProcess {
        EndedProcess {
            name: self.process.name.clone(),
            pid: self.process.id.pid,
            exit: self.exit(),
            peak_bytes: self.process.peak_bytes,
        }
    }
}
