//! Holds the result that a command prints, within a budget that all sessions share.

use bytes::Bytes;
use bytesize::ByteSize;
use tokio::sync::{Semaphore, SemaphorePermit};

use crate::limits::{CAPTURED_OUTPUT, CAPTURED_OUTPUT_OF_ONE as STEP};

/// Memory belongs to the process, and so does this.
static SHARED_STEPS: Semaphore = Semaphore::const_new(CAPTURED_OUTPUT / STEP);

#[derive(Debug, thiserror::Error)]
#[error(
    "more than the daemon can hold: a command has {}, and all sessions share {} beyond that",
    ByteSize(STEP as u64),
    ByteSize(CAPTURED_OUTPUT as u64)
)]
pub struct NoRoom;

/// Its first step is its own, so that one session's flood does not fail another's usual build.
#[derive(Default)]
pub struct Capture {
    bytes: Vec<u8>,
    shared_steps: Vec<SemaphorePermit<'static>>,
}

impl Capture {
    pub fn append(&mut self, more: &[u8]) -> Result<(), NoRoom> {
        while self.bytes.len() + more.len() > self.allowed() {
            let step = SHARED_STEPS.try_acquire().map_err(|_| NoRoom)?;
            self.shared_steps.push(step);
            let room = self.allowed() - self.bytes.len();
            self.bytes.try_reserve_exact(room).map_err(|_| NoRoom)?;
        }
        self.bytes.extend_from_slice(more);
        Ok(())
    }

    /// The budget gets its share back when the last copy is dropped, which may be in a reply.
    pub fn finish(self) -> Bytes {
        Bytes::from_owner(self)
    }

    fn allowed(&self) -> usize {
        (1 + self.shared_steps.len()) * STEP
    }
}

impl AsRef<[u8]> for Capture {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
