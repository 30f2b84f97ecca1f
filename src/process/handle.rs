//! A grip on one process that can never slip to another with the same pid.

use std::{
    io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::process::ExitStatusExt,
    },
    process::ExitStatus,
    time::Duration,
};

use rustix::{
    event::{PollFd, PollFlags, Timespec, poll},
    io::Errno,
    process::{Pid, PidfdFlags, Signal, pidfd_open, pidfd_send_signal},
};
use tokio::net::unix::pipe;

use super::{
    job::Exit,
    tree::{self, Identity, Process},
};

#[derive(Debug)]
pub struct Handle(OwnedFd);

impl Handle {
    /// For a caller that can do without it. [`Self::find`] tells whether the process is really gone.
    pub fn open(id: Identity) -> Option<Self> {
        Self::find(id).ok()?
    }

    pub(super) fn find(id: Identity) -> io::Result<Option<Self>> {
        let handle = tree::if_visible(Self::of_pid(id.pid))?;
        // Checked after opening: if the pid still names the process now, it did so a moment ago.
        let is_same = Process::find(id.pid)?.is_some_and(|it| it.id == id);
        Ok(handle.filter(|_| is_same))
    }

    /// Whichever process has the pid now. Unlike [`Self::open`], it works in a sandbox.
    pub fn of_pid(pid: i32) -> io::Result<Self> {
        let pid = Pid::from_raw(pid).ok_or(Errno::SRCH)?;
        Ok(Self(pidfd_open(pid, PidfdFlags::empty())?))
    }

    pub fn signal(&self, signal: Signal) {
        // It fails only for a process that is gone or that a setuid program took out of our reach.
        let _ = pidfd_send_signal(&self.0, signal);
    }

    /// Does nothing if the process is gone.
    pub fn signal_to(id: Identity, signal: Signal) {
        if let Some(handle) = Self::open(id) {
            handle.signal(signal);
        }
    }

    /// Waits for the process to end, and says whether it has.
    pub fn ended_within(&self, patience: Duration) -> bool {
        let patience = Timespec::try_from(patience).ok();
        loop {
            match poll(
                &mut [PollFd::new(&self.0, PollFlags::IN)],
                patience.as_ref(),
            ) {
                Err(Errno::INTR) => {}
                ready => return ready.is_ok_and(|count| count > 0),
            }
        }
    }

    /// Waits, without blocking a thread, for the process to end.
    pub fn into_end(self) -> io::Result<impl Future<Output = ()>> {
        // To the runtime it is a pipe, which becomes readable then.
        let pidfd = pipe::Receiver::from_owned_fd_unchecked(self.0)?;
        Ok(async move { _ = pidfd.readable().await })
    }

    /// How somebody else's child ended. Linux tells from 6.15 on, once the parent has reaped it.
    #[allow(unsafe_code)]
    pub fn exit(&self) -> Exit {
        /// The first version of `struct pidfd_info`.
        #[repr(C)]
        #[derive(Default)]
        struct Info {
            mask: u64,
            cgroup: u64,
            ids: [u32; 11],
            status: i32,
        }
        const GET_INFO: rustix::ioctl::Opcode = rustix::ioctl::opcode::read_write::<Info>(0xff, 11);
        const EXIT: u64 = 1 << 3;

        let mut info = Info {
            mask: EXIT,
            ..Info::default()
        };
        // SAFETY: the opcode carries the size of `Info`, and the kernel writes no more than that.
        let failed = unsafe { libc::ioctl(self.0.as_raw_fd(), GET_INFO as _, &raw mut info) } != 0;
        if failed || info.mask & EXIT == 0 {
            return Exit::Unknown;
        }
        ExitStatus::from_raw(info.status).into()
    }
}
