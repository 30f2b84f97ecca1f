//! Gets a stuck process to say where it is stuck.

use std::{
    fmt::Write,
    io::{ErrorKind, Read},
    os::unix::fs::{FileTypeExt, OpenOptionsExt},
    thread,
    time::{Duration, Instant},
};

use rustix::process::Signal;

use super::{handle::Handle, tree::Process};

const PATIENCE: Duration = Duration::from_secs(2);
const MAX_BYTES: u64 = 4 << 20;

/// Kills a Go program with SIGQUIT and returns the goroutine stacks that it prints.
///
/// Its stderr is a pipe to its parent, which would discard them, so the parent is paused meanwhile.
pub(super) fn by_quitting(process: &Process) -> Option<String> {
    let target = Handle::open(process.id)?;
    let stderr = process.entry("fd/2");
    let mut options = std::fs::File::options();
    let pipe = options
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .open(stderr)
        .ok();
    let mut pipe = pipe
        .filter(|pipe| pipe.metadata().is_ok_and(|it| it.file_type().is_fifo()))?
        .take(MAX_BYTES);
    let reader = Process::read(process.parent)
        .filter(|parent| parent.session == process.session && parent.id.pid != parent.session)
        .and_then(|parent| pause(&parent));

    target.signal(Signal::QUIT);
    target.signal(Signal::CONT);
    let (mut dump, deadline) = (Vec::new(), Instant::now() + PATIENCE);
    let mut ended = false;
    while pipe
        .read_to_end(&mut dump)
        .is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
    {
        if ended || Instant::now() > deadline {
            break;
        }
        ended = target.ended_within(Duration::from_millis(10));
    }
    reader.iter().for_each(|reader| reader.signal(Signal::CONT));
    (!dump.is_empty()).then(|| String::from_utf8_lossy(&dump).into_owned())
}

/// Stops a process and waits for that, since its threads run on until one has taken the signal.
fn pause(process: &Process) -> Option<Handle> {
    let (handle, deadline) = (Handle::open(process.id)?, Instant::now() + PATIENCE);
    handle.signal(Signal::STOP);
    let is_running =
        || Process::read(process.id.pid).is_some_and(|it| it.is_alive() && it.state != 'T');
    while is_running() && Instant::now() < deadline {
        thread::sleep(Duration::from_millis(1));
    }
    Some(handle)
}

/// What each thread waits for in the kernel. Reading it does not disturb the process.
pub fn in_kernel(process: &Process) -> String {
    let mut text = String::new();
    for thread in crate::fs::children(&process.entry("task")).unwrap_or_default() {
        let read = |name| std::fs::read_to_string(thread.join(name)).unwrap_or_default();
        let id = thread.file_name().unwrap_or_default().display();
        // Only root may read `stack`; `wchan` is its top frame.
        let _ = write!(text, "thread {id} [{}]\n{}", read("wchan"), read("stack"));
    }
    text
}
