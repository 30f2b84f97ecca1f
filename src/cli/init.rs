//! `init`: a container's first process.
//!
//! When that process exits, the kernel kills the rest of the container. So it is not the daemon,
//! which can crash, but this small parent, which stays until no monitor has an apply to finish.

use std::{
    env,
    ffi::OsString,
    io::{self, Write},
    os::unix::process::CommandExt,
    process::{self, Command},
    thread,
    time::Duration,
};

use rustix::process::{
    Pid, Signal, WaitOptions, WaitStatus, getpid, kill_process, set_child_subreaper, wait,
};
use signal_hook::{
    consts::{SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2},
    iterator::Signals,
};

use super::connect;
use crate::process::monitor;

/// Keeps a daemon that crashes as it starts from spinning.
const RESTART_PAUSE: Duration = Duration::from_secs(1);

const PANICKED: i32 = 101;
const SIGNALLED: i32 = 128;

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The subcommand to run, with its flags
    #[arg(required = true, trailing_var_arg = true, allow_hyphen_values = true)]
    subcommand: Vec<OsString>,
}

/// Exits with the subcommand's code, or with 128 plus the signal that killed it.
pub fn run(Args { subcommand }: Args) -> io::Result<()> {
    set_child_subreaper(Some(getpid()))?;
    let mut signals = Signals::new([SIGCHLD, SIGTERM, SIGINT, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2])?;
    let mut init = Init {
        child: Child::Running(start(&subcommand)?),
        may_restart: is_daemon(&subcommand),
        subcommand,
    };
    loop {
        for signal in signals.wait() {
            match signal {
                SIGCHLD => init.reap(),
                _ => init.forward(signal),
            }
        }
        if let Child::Ended(code) = init.child
            && monitors().is_empty()
        {
            process::exit(code);
        }
    }
}

struct Init {
    subcommand: Vec<OsString>,
    child: Child,
    /// True for a daemon that nobody has asked to stop.
    may_restart: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Child {
    Running(Pid),
    Ended(i32),
}

impl Init {
    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = wait(WaitOptions::NOHANG) {
            if self.child == Child::Running(pid) {
                self.child = self.after_exit(status);
            }
        }
    }

    /// With no build at stake, a restart is the orchestrator's business. With one, a container
    /// without a daemon would fail its liveness probe and be killed.
    fn after_exit(&self, status: WaitStatus) -> Child {
        let code = exit_code(status);
        if monitors().is_empty() {
            return Child::Ended(code);
        }
        // A daemon that nobody has asked to stop exits with 0 only to hand over.
        if self.may_restart && (status.signaled() || code == PANICKED || code == 0) {
            let what = match code {
                0 => "handed over".to_owned(),
                _ => format!("crashed with status {code}"),
            };
            say(&format!("the daemon {what}; restarting it"));
            thread::sleep(RESTART_PAUSE);
            match start(&self.subcommand) {
                Ok(pid) => return Child::Running(pid),
                Err(error) => say(&error.to_string()),
            }
        }
        say("waiting for running builds to end; SIGINT cancels them");
        Child::Ended(code)
    }

    fn forward(&mut self, signal: i32) {
        self.may_restart &= !matches!(signal, SIGTERM | SIGINT | SIGQUIT);
        let recipients = match self.child {
            Child::Running(pid) => vec![pid],
            Child::Ended(_) if signal == SIGINT => monitors(),
            Child::Ended(_) => Vec::new(),
        };
        // These are children that only this thread reaps, so none of the pids can have been reused.
        for pid in recipients {
            if let Some(signal) = Signal::from_named_raw(signal) {
                let _ = kill_process(pid, signal);
            }
        }
    }
}

fn is_daemon(subcommand: &[OsString]) -> bool {
    let program = [OsString::new()];
    let arguments = connect::translate([&program, subcommand].concat());
    arguments[1] == "serve" || arguments[1] == "connect"
}

fn start(subcommand: &[OsString]) -> io::Result<Pid> {
    let child = Command::new(env::current_exe()?)
        .args(subcommand)
        // Otherwise a terminal's Ctrl-C would reach it twice: directly, and forwarded.
        .process_group(0)
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot start the subcommand: {error}")))?;
    Ok(Pid::from_child(&child))
}

fn exit_code(status: WaitStatus) -> i32 {
    let signalled = || SIGNALLED + status.terminating_signal().unwrap_or(0);
    status.exit_status().unwrap_or_else(signalled)
}

/// The living monitors that this process has inherited.
fn monitors() -> Vec<Pid> {
    let this = getpid().as_raw_pid();
    let processes = procfs::process::all_processes().into_iter().flatten();
    processes
        .flatten()
        .filter(|process| process.stat().is_ok_and(|stat| stat.ppid == this))
        .filter(|process| {
            let arguments = process.cmdline().unwrap_or_default();
            arguments.get(1).is_some_and(|it| it == monitor::ARGUMENT)
        })
        .filter_map(|process| Pid::from_raw(process.pid))
        .collect()
}

fn say(message: &str) {
    // A closed stderr is no reason to take the container down.
    let _ = writeln!(io::stderr(), "provisionerd init: {message}");
}
