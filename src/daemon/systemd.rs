//! What systemd hands a service, and what it wants to hear. Without systemd all of it does nothing.

use std::{
    env,
    ffi::OsStr,
    io, iter,
    os::{
        linux::net::SocketAddrExt,
        unix::{
            ffi::OsStrExt,
            net::{SocketAddr, UnixDatagram},
        },
    },
    path::{Path, PathBuf},
    time::Duration,
};

use listenfd::ListenFd;
use parking_lot::Mutex;
use sd_notify::NotifyState;
use tokio_util::task::AbortOnDropHandle;

use crate::{server::Endpoint, task::blocking};

const STATUS_INTERVAL: Duration = Duration::from_secs(1);

/// How long a service manager that has stopped reading may hold up a message.
const SEND_TIMEOUT: Duration = Duration::from_secs(1);

/// Whether systemd has been told that we are ready, and not yet that we are stopping. It stays
/// locked while a message that depends on it is sent.
static SERVING: Mutex<bool> = Mutex::new(false);

/// The file of a `LoadCredential=` or `SetCredential=` with this name, if the unit has one.
pub fn credential(name: &str) -> Option<PathBuf> {
    let directory = env::var_os("CREDENTIALS_DIRECTORY").filter(|path| !path.is_empty())?;
    let path = Path::new(&directory).join(name);
    // One that cannot be looked at must fail when it is read, not count as absent.
    path.try_exists().unwrap_or(true).then_some(path)
}

/// Takes the sockets of socket activation, each with its `FileDescriptorName=`.
///
/// This changes the environment, so it must come before the first thread.
pub fn activated_sockets() -> Vec<(String, io::Result<Endpoint>)> {
    let names = env::var("LISTEN_FDNAMES").unwrap_or_default();
    let names = names.split(':').chain(iter::repeat("")).map(str::to_owned);
    let mut sockets = ListenFd::from_env();
    let endpoints = (0..sockets.len()).map(|index| take(&mut sockets, index));
    names.zip(endpoints).collect()
}

fn take(sockets: &mut ListenFd, index: usize) -> io::Result<Endpoint> {
    if let Ok(Some(tcp)) = sockets.take_tcp_listener(index) {
        let address = tcp.local_addr()?;
        return Ok(Endpoint::InheritedTcp(tcp, address));
    }
    let Ok(Some(socket)) = sockets.take_unix_listener(index) else {
        return Err(io::Error::other(
            "it is not a stream socket; use ListenStream=",
        ));
    };
    match socket.local_addr()?.as_pathname() {
        Some(path) => Ok(Endpoint::InheritedUnix(socket, path.to_owned())),
        None => Err(io::Error::other(
            "an abstract socket has no mode to guard it; give it a path",
        )),
    }
}

/// Says that the service is ready, and keeps the status line current until the handle is dropped.
///
/// The watchdog is fed from the runtime after each call of `status`, so a hang of either shows.
pub fn ready(status: impl Fn() -> String + Send + 'static) -> Option<AbortOnDropHandle<()>> {
    let mut shown = status();
    notify(&[NotifyState::Ready, NotifyState::Status(&shown)]);
    *SERVING.lock() = true;
    let watchdog = sd_notify::watchdog_enabled();
    let interval = watchdog.map_or(STATUS_INTERVAL, |limit| STATUS_INTERVAL.min(limit / 3));
    let report = async move {
        loop {
            tokio::time::sleep(interval).await;
            let mut current = status();
            if !*SERVING.lock() {
                current.insert_str(0, "draining: ");
            }
            if current != shown {
                shown = current;
                notify(&[NotifyState::Status(&shown)]);
            }
            if watchdog.is_some() {
                notify(&[NotifyState::Watchdog]);
            }
        }
    };
    env::var_os("NOTIFY_SOCKET")?;
    Some(AbortOnDropHandle::new(tokio::spawn(report)))
}

pub fn stopping() {
    let mut serving = SERVING.lock();
    *serving = false;
    notify(&[NotifyState::Stopping]);
}

/// Begins a reload, as `Type=notify-reload` expects to hear of it.
pub fn reloading() {
    let serving = SERVING.lock();
    if *serving && let Ok(now) = NotifyState::monotonic_usec_now() {
        notify(&[NotifyState::Reloading, now]);
    }
}

pub fn reloaded() {
    let serving = SERVING.lock();
    if *serving {
        notify(&[NotifyState::Ready]);
    }
}

fn notify(states: &[NotifyState<'_>]) {
    if let Some(socket) = env::var_os("NOTIFY_SOCKET")
        && let Err(error) = blocking(|| send(&socket, states))
    {
        tracing::warn!(%error, "cannot notify systemd");
    }
}

/// `sd_notify::notify` takes the name of an abstract socket for a path, and waits without limit.
fn send(socket: &OsStr, states: &[NotifyState<'_>]) -> io::Result<()> {
    let address = match socket.as_bytes().strip_prefix(b"@") {
        Some(name) => SocketAddr::from_abstract_name(name)?,
        None => SocketAddr::from_pathname(socket)?,
    };
    let message: String = states.iter().map(|state| format!("{state}\n")).collect();
    let sender = UnixDatagram::unbound()?;
    sender.set_write_timeout(Some(SEND_TIMEOUT))?;
    sender.send_to_addr(message.as_bytes(), &address).map(drop)
}
