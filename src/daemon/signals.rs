//! What each signal means in each mode. One that a mode's table lacks keeps its default effect.

use std::{future::poll_fn, io, task::Poll};

use libc::{SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR2, c_int};
use tokio::signal::unix::{Signal, signal};

use self::Order::{Cancel, Drain, HandOver, Quit, Reload};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Stop once the running work has finished.
    Drain,
    /// Interrupt the running work, and stop once its state is saved.
    Cancel,
    /// Exit at once.
    Quit,
    /// Exit at once and with success, leaving the running applies to the next daemon.
    HandOver,
    /// Read the credentials again.
    Reload,
}

type Table = &'static [(c_int, Order)];

pub const SERVE: Table = &[
    (SIGINT, Cancel),
    (SIGTERM, Drain),
    (SIGHUP, Reload),
    (SIGUSR2, HandOver),
];

/// The first four mean what they mean to Coder's own provisioner.
pub const CONNECT: Table = &[
    (SIGQUIT, Quit),
    (SIGINT, Cancel),
    (SIGTERM, Drain),
    (SIGHUP, Drain),
    (SIGUSR2, HandOver),
];

/// For `plan`, `apply` and `destroy`. Under `nohup`, a build is meant to outlast its terminal.
pub fn build() -> Table {
    let status = procfs::process::Process::myself().and_then(|process| process.status());
    if status.is_ok_and(|status| status.sigign & (1 << (SIGHUP - 1)) != 0) {
        &[(SIGINT, Cancel), (SIGTERM, Cancel)]
    } else {
        &[(SIGINT, Cancel), (SIGTERM, Cancel), (SIGHUP, Cancel)]
    }
}

pub struct Signals(Vec<(Signal, Order)>);

impl Signals {
    pub fn listen(table: Table) -> io::Result<Self> {
        let listen = |&(number, order): &(c_int, Order)| Ok((signal(number.into())?, order));
        Ok(Self(table.iter().map(listen).collect::<io::Result<_>>()?))
    }

    pub async fn next(&mut self) -> Order {
        self.next_of(&[Drain, Cancel, Quit, HandOver, Reload]).await
    }

    /// Waits for one of the `wanted` orders. The others stay pending.
    pub async fn next_of(&mut self, wanted: &[Order]) -> Order {
        poll_fn(|context| {
            for (signal, order) in &mut self.0 {
                if wanted.contains(order) && signal.poll_recv(context).is_ready() {
                    return Poll::Ready(*order);
                }
            }
            Poll::Pending
        })
        .await
    }
}
