//! Copies the engine's state file into the recovery record whenever it is whole.
//!
//! The engine truncates and rewrites the file in place, so during a busy apply it is empty or torn
//! much of the time.

use std::{
    path::{Path, PathBuf},
    sync::mpsc::{self, RecvTimeoutError, Sender},
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use crate::{
    fs::{self, Stamp, stamp},
    recovery::Record,
    terraform::state::Header,
};

const POLL: Duration = Duration::from_millis(20);
/// For a file that is being rewritten, which takes only a moment.
const RETRY: Duration = Duration::from_millis(3);
/// Resting this many times as long as the work took holds its cost to a tenth, whatever the size.
const REST_FACTOR: u32 = 9;
const MAX_REST: Duration = Duration::from_secs(5);

pub struct Checkpoints {
    running: Sender<()>,
    thread: JoinHandle<()>,
}

impl Checkpoints {
    /// The file belongs in the folder `top`.
    pub fn start(top: PathBuf, file: PathBuf, record: Record) -> Self {
        let (running, stopped) = mpsc::channel();
        let mut seen = stamp(&file);
        let thread = thread::spawn(move || {
            let mut rest = POLL;
            while stopped.recv_timeout(rest) == Err(RecvTimeoutError::Timeout) {
                let (start, now) = (Instant::now(), stamp(&file));
                if now == seen {
                    rest = POLL;
                    continue;
                }
                let whole = read_whole(&top, &file, now);
                // A copy that the disk refuses is tried again.
                if whole.is_none_or(|state| record.write_state(&state).is_ok()) {
                    seen = now;
                }
                rest = (start.elapsed() * REST_FACTOR).clamp(RETRY, MAX_REST);
            }
        });
        Self { running, thread }
    }

    pub fn stop(self) {
        drop(self.running);
        let _ = self.thread.join();
    }
}

fn read_whole(top: &Path, file: &Path, expected: Stamp) -> Option<Vec<u8>> {
    let state = fs::read_within(top, file).ok()??;
    // Parts of two versions could happen to parse.
    (stamp(file) == expected && Header::parse(&state).is_some()).then_some(state)
}
