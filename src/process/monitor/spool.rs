//! The bounded queue of frames on their way to the daemon.
//!
//! The daemon reads at its own pace, whatever its clients do, so a full spool briefly waits for it.
//! If the daemon is frozen, the oldest lines are dropped and counted instead.

use std::{collections::VecDeque, io::Write, time::Duration};

use parking_lot::{Condvar, Mutex, MutexGuard};
use serde::Serialize;

use crate::process::{
    job::Notice,
    wire::{self, tag},
};

const CAPACITY: usize = 2 << 20;
const PATIENCE: Duration = Duration::from_secs(2);

#[derive(Default)]
pub struct Spool {
    queue: Mutex<Queue>,
    changed: Condvar,
}

#[derive(Default)]
struct Queue {
    batches: VecDeque<Batch>,
    bytes: usize,
    dropped_lines: u64,
    stalled: bool,
    closed: bool,
}

/// Frames that travel together. Only a batch of lines may be dropped.
#[derive(Default)]
pub struct Batch {
    pub frames: Vec<u8>,
    pub lines: u64,
}

impl Spool {
    /// Queues a frame at once, even beyond the capacity.
    pub fn send(&self, tag: u8, payload: &[u8]) {
        self.push(self.queue.lock(), Batch::of(tag, payload));
    }

    pub fn send_json(&self, tag: u8, value: &impl Serialize) {
        self.send(tag, &serde_json::to_vec(value).unwrap_or_default());
    }

    pub fn notify(&self, notice: &Notice) {
        self.send_json(tag::NOTICE, notice);
    }

    /// Queues part of a result, which is of no use with a gap, and so waits for room without limit.
    pub fn send_captured(&self, bytes: &[u8]) {
        let mut queue = self.queue.lock();
        self.changed
            .wait_while(&mut queue, |queue| queue.bytes > CAPACITY);
        self.push(queue, Batch::of(tag::CAPTURED, bytes));
    }

    pub fn send_lines(&self, batch: Batch) {
        let worth_waiting = |queue: &mut Queue| queue.bytes > CAPACITY && !queue.stalled;
        let mut queue = self.queue.lock();
        self.changed
            .wait_while_for(&mut queue, worth_waiting, PATIENCE);
        while queue.bytes > CAPACITY {
            queue.stalled = true;
            let oldest = queue.batches.iter().position(|batch| batch.lines > 0);
            let Some(dropped) = oldest.and_then(|index| queue.batches.remove(index)) else {
                break;
            };
            queue.bytes -= dropped.frames.len();
            queue.dropped_lines += dropped.lines;
        }
        self.push(queue, batch);
    }

    pub fn close(&self) {
        self.queue.lock().closed = true;
        self.changed.notify_all();
    }

    /// Writes everything to the daemon until the spool is closed. With no daemon, it discards.
    pub fn deliver(&self, mut socket: impl Write) {
        while let Some(batch) = self.pop() {
            let _ = socket.write_all(&batch.frames);
        }
    }

    fn pop(&self) -> Option<Batch> {
        let idle = |queue: &mut Queue| queue.batches.is_empty() && !queue.closed;
        let mut queue = self.queue.lock();
        self.changed.wait_while(&mut queue, idle);
        queue.stalled = false;
        if queue.dropped_lines > 0 {
            let notice = Notice::Dropped(std::mem::take(&mut queue.dropped_lines));
            return Some(Batch::of(tag::NOTICE, &serde_json::to_vec(&notice).ok()?));
        }
        let batch = queue.batches.pop_front()?;
        queue.bytes -= batch.frames.len();
        self.changed.notify_all();
        Some(batch)
    }

    fn push(&self, mut queue: MutexGuard<Queue>, batch: Batch) {
        queue.bytes += batch.frames.len();
        queue.batches.push_back(batch);
        self.changed.notify_all();
    }
}

impl Batch {
    fn of(tag: u8, payload: &[u8]) -> Self {
        let mut batch = Self::default();
        wire::append_frame(&mut batch.frames, tag, &[payload]);
        batch
    }
}
