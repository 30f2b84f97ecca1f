//! Wall time, CPU time and memory.

use std::{
    thread,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use procfs::process::{Process, StatFlags};

use crate::support::{Signal, kill};

/// In seconds.
pub struct Cost {
    wall: f64,
    cpu: f64,
}

#[derive(Default)]
pub struct Series(Vec<Cost>);

impl Cost {
    /// The CPU time is that of a process and of all the descendants that it has reaped.
    pub fn of(pid: i32, work: impl FnOnce()) -> Self {
        let cpu = || {
            let stat = Process::new(pid).unwrap().stat().unwrap();
            ((stat.utime + stat.stime) as f64 + (stat.cutime + stat.cstime) as f64)
                / procfs::ticks_per_second() as f64
        };
        let (before, start) = (cpu(), Instant::now());
        work();
        Self {
            wall: start.elapsed().as_secs_f64(),
            cpu: cpu() - before,
        }
    }

    pub fn of_own(work: impl FnOnce()) -> Self {
        Self::of(std::process::id().cast_signed(), work)
    }
}

impl Series {
    pub fn push(&mut self, cost: Cost) {
        self.0.push(cost);
    }

    pub fn extend(&mut self, costs: impl Iterator<Item = Cost>) {
        self.0.extend(costs);
    }

    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn wall(&self) -> f64 {
        self.median(|cost| cost.wall)
    }

    pub fn cpu(&self) -> f64 {
        self.median(|cost| cost.cpu)
    }

    fn median(&self, figure: fn(&Cost) -> f64) -> f64 {
        let mut figures: Vec<_> = self.0.iter().map(figure).collect();
        figures.sort_by(f64::total_cmp);
        figures[figures.len() / 2]
    }
}

/// The most resident memory that a process has had.
pub fn peak_memory(pid: i32) -> ByteSize {
    ByteSize::kib(Process::new(pid).unwrap().status().unwrap().vmhwm.unwrap())
}

/// The most memory that some work adds to that of this process's descendants, a daemon included,
/// with a shared page counted once. It is the median of several tries.
pub fn added_memory(tries: usize, work: impl Fn() + Sync) -> ByteSize {
    let once = |_| {
        let before = memory_of_descendants();
        thread::scope(|scope| {
            let (work, mut peak) = (scope.spawn(&work), before);
            while !work.is_finished() {
                peak = peak.max(memory_of_descendants());
                thread::sleep(Duration::from_millis(5));
            }
            peak - before
        })
    };
    let mut peaks = Vec::from_iter((0..tries).map(once));
    peaks.sort_unstable();
    ByteSize(peaks[tries / 2])
}

/// They are paused meanwhile. Otherwise a short peak would pass unseen, and a page would count for
/// more than one if its sharers changed between two readings.
fn memory_of_descendants() -> u64 {
    let own = std::process::id().cast_signed();
    loop {
        let all = descendants(own);
        all.iter().for_each(|&pid| _ = kill(pid, Signal::STOP));
        let processes = all.iter().filter_map(|&pid| Process::new(pid).ok());
        let sum = (processes.filter(has_own_memory))
            .filter_map(proportional_size)
            .sum();
        let is_whole = descendants(own) == all;
        all.iter().for_each(|&pid| _ = kill(pid, Signal::CONT));
        if is_whole {
            return sum;
        }
    }
}

/// Until it has called `exec`, a child can have its parent's whole memory, and would count it again.
fn has_own_memory(process: &Process) -> bool {
    let flags = process.stat().and_then(|stat| stat.flags());
    flags.is_ok_and(|it| !it.contains(StatFlags::PF_FORKNOEXEC))
}

fn proportional_size(process: Process) -> Option<u64> {
    let rollup = process.smaps_rollup().ok()?.memory_map_rollup;
    rollup.iter().next()?.extension.map.get("Pss").copied()
}

fn descendants(parent: i32) -> Vec<i32> {
    let threads = Process::new(parent).and_then(|process| process.tasks());
    (threads.into_iter().flatten().flatten())
        .flat_map(|thread| thread.children().unwrap_or_default())
        .map(u32::cast_signed)
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}
