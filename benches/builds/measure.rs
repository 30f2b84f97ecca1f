//! Wall time, CPU time and memory.

use std::{
    thread,
    time::{Duration, Instant},
};

use bytesize::ByteSize;
use procfs::process::Process;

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

/// The most memory that the processes which start during some work hold at once, with a shared page
/// counted once. So the daemon is left out, and its monitors are not.
pub fn peak_of_builds(work: impl FnOnce() + Send) -> ByteSize {
    let me = std::process::id().cast_signed();
    let earlier = descendants(me);
    thread::scope(|scope| {
        let (work, mut peak) = (scope.spawn(work), 0);
        while !work.is_finished() {
            let new = descendants(me)
                .into_iter()
                .filter(|pid| !earlier.contains(pid));
            peak = peak.max(new.filter_map(proportional_size).sum());
            thread::sleep(Duration::from_millis(5));
        }
        ByteSize(peak)
    })
}

fn proportional_size(pid: i32) -> Option<u64> {
    let rollup = Process::new(pid).ok()?.smaps_rollup().ok()?;
    rollup
        .memory_map_rollup
        .iter()
        .next()?
        .extension
        .map
        .get("Pss")
        .copied()
}

fn descendants(parent: i32) -> Vec<i32> {
    let threads = Process::new(parent).and_then(|process| process.tasks());
    (threads.into_iter().flatten().flatten())
        .flat_map(|thread| thread.children().unwrap_or_default())
        .map(u32::cast_signed)
        .flat_map(|child| [vec![child], descendants(child)].concat())
        .collect()
}
