//! Compares what a command uses with its allowance.

use std::{
    os::unix::fs::MetadataExt,
    time::{Duration, Instant},
};

use walkdir::WalkDir;

use crate::process::{
    allowance::{Allowance, CEILING, Excess},
    cgroup::Cgroup,
    job::Job,
    tree::Process,
};

/// Counting files is followed by a rest this many times as long.
const REST: u32 = 20;
/// The least that a file counts for, which also bounds the time that counting takes.
const BLOCK: u64 = 4096;

pub struct Meter<'a> {
    allowance: &'a Allowance,
    cgroup: Option<Cgroup>,
    disk: u64,
    counted: Instant,
    rest: Duration,
}

pub struct Reading {
    pub excess: Excess,
    pub is_over_ceiling: bool,
}

impl<'a> Meter<'a> {
    pub fn new(job: &'a Job) -> Self {
        Self {
            allowance: &job.allowance,
            cgroup: job.cgroup(),
            disk: 0,
            counted: Instant::now(),
            rest: Duration::ZERO,
        }
    }

    /// The worst excess, if there is any.
    pub fn read(&mut self, family: &[Process]) -> Option<Reading> {
        self.count_files();
        let sum = |figure: fn(&Process) -> u64| family.iter().map(figure).sum::<u64>();
        let uses = [
            (
                self.allowance.memory.map(Excess::Memory),
                sum(|it| it.own_bytes),
            ),
            (
                self.allowance.processes.map(Excess::Processes),
                sum(|it| it.threads),
            ),
            (self.allowance.disk.map(Excess::Disk), self.disk),
        ];
        let measured = uses.into_iter().filter_map(|(limit, used)| {
            limit
                .filter(|it| used > it.allowed())
                .map(|excess| Reading {
                    excess,
                    is_over_ceiling: used / CEILING >= excess.allowed(),
                })
        });
        let enforced = self.enforced().map(|excess| Reading {
            excess,
            is_over_ceiling: false,
        });
        measured.chain(enforced).max_by_key(|it| it.is_over_ceiling)
    }

    /// An excess that the kernel has acted on.
    pub fn enforced(&self) -> Option<Excess> {
        self.cgroup.as_ref()?.excess(self.allowance)
    }

    fn count_files(&mut self) {
        let Some(allowed) = self
            .allowance
            .disk
            .filter(|_| self.counted.elapsed() >= self.rest)
        else {
            return;
        };
        let (began, folders) = (Instant::now(), self.allowance.folders.iter());
        self.disk = 0;
        for file in folders
            .flat_map(WalkDir::new)
            .flatten()
            .flat_map(|it| it.path().symlink_metadata())
        {
            self.disk += (file.blocks() * 512).max(BLOCK);
            if self.disk / CEILING >= allowed {
                break;
            }
        }
        (self.counted, self.rest) = (Instant::now(), began.elapsed() * REST);
    }
}
