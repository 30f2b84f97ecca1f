//! A monitor takes all the descriptors that it may have, and its children get the limit that it got.

use std::{os::unix::process::CommandExt, process::Command, sync::LazyLock};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

static INHERITED: LazyLock<Rlimit> = LazyLock::new(|| getrlimit(Resource::Nofile));

/// Each provider instance takes several, and a process that cannot be looked at would count as gone.
pub fn raise_limit() {
    let Rlimit { maximum, .. } = *INHERITED;
    let current = maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current, maximum });
}

#[allow(unsafe_code)]
pub fn restore_limit_for(command: &mut Command) {
    let limit = *INHERITED;
    // SAFETY: it makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Nofile, limit)?)) };
}
