//! Wall time, CPU time and memory.

use std::time::Instant;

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
