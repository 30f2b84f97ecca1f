//! Asks the `coder/coder` provider for its goroutine stacks, over HTTP on a unix socket.

use std::{io, path::Path, time::Duration};

use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyperlocal::{UnixClientExt, UnixConnector, Uri};
use rustix::net::{
    AddressFamily, SocketAddrUnix, SocketFlags, SocketType, connect, socket_with, sockopt,
};

use crate::fs::SocketPath;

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
    let response = client
        .get(Uri::new(socket, "/debug/pprof/goroutine?debug=2").into())
        .await;
    // The client's own message says only that connecting failed.
    let mut response = response.map_err(|error| {
        io::Error::other(
            std::error::Error::source(&error)
                .unwrap_or(&error)
                .to_string(),
        )
    })?;
    while let Some(frame) = response.frame().await {
        body.extend(
            frame
                .map_err(io::Error::other)?
                .data_ref()
                .into_iter()
                .flatten(),
        );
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
    let client = socket_with(
        AddressFamily::UNIX,
        SocketType::STREAM,
        SocketFlags::NONBLOCK | SocketFlags::CLOEXEC,
        None,
    )
    .ok()?;
    connect(&client, &SocketAddrUnix::new(path.as_ref()).ok()?).ok()?;
    Some(sockopt::socket_peercred(&client).ok()?.pid.as_raw_pid())
}
