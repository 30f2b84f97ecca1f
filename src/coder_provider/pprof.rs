//! Asks the `coder/coder` provider for its goroutine stacks, over HTTP on a unix socket.

use std::{io, path::Path, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyperlocal::{UnixClientExt, UnixConnector, Uri};
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with, sockopt,
};

use crate::{fs::SocketPath, tls::root_cause};

const PATIENCE: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 1 << 20;

/// The stacks, or as much of them as came within the limits on time and size.
pub async fn goroutines(socket: &Path) -> io::Result<String> {
    let (socket, mut body) = (SocketPath::new(socket)?, Vec::new());
    let fetched = tokio::time::timeout(PATIENCE, fetch(&socket, &mut body)).await;
    let mut stacks = String::from_utf8_lossy(&body[..body.len().min(MAX_BYTES)]).into_owned();
    match fetched.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
        Err(error) if stacks.is_empty() => return Err(error),
        Err(error) => stacks.push_str(&format!("\n[cut: {error}]")),
        Ok(()) => {}
    }
    Ok(stacks)
}

async fn fetch(socket: &SocketPath, body: &mut Vec<u8>) -> io::Result<()> {
    let client: Client<UnixConnector, Empty<Bytes>> = Client::unix();
    let uri = Uri::new(socket, "/debug/pprof/goroutine?debug=2");
    // The client's own message says only that connecting failed.
    let explain = |error| io::Error::other(root_cause(&error).to_string());
    let mut response = client.get(uri.into()).await.map_err(explain)?;
    while let Some(frame) = response.frame().await {
        let frame = frame.map_err(io::Error::other)?;
        body.extend(frame.into_data().unwrap_or_default());
        if body.len() > MAX_BYTES {
            return Err(io::Error::other("the reply is over 1 MiB long"));
        }
    }
    Ok(())
}

/// The pid of the process that listens on the socket. Every provider that starts takes it over.
pub fn owner(socket: &Path) -> Option<i32> {
    let path = SocketPath::new(socket).ok()?;
    // The kernel accepts on behalf of a frozen process, and a full backlog must not block.
    let flags = SocketFlags::NONBLOCK | SocketFlags::CLOEXEC;
    let client = socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    connect(&client, &SocketAddrUnix::new(path.as_ref()).ok()?).ok()?;
    Some(sockopt::socket_peercred(&client).ok()?.pid.as_raw_pid())
}
