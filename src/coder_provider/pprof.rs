//! Asks the `coder/coder` provider for its goroutine stacks, over HTTP on a unix socket.

use std::{io, path::Path, time::Duration};

use bytes::Bytes;
use http::{Request, header::HOST};
use http_body_util::{BodyExt, Empty};
use hyper::client::conn::http1;
use hyper_util::rt::TokioIo;
use tokio::net::UnixStream;
use tokio_util::task::AbortOnDropHandle;

use crate::{fs::SocketPath, tls::root_cause};

const PATIENCE: Duration = Duration::from_secs(3);
const MAX_BYTES: usize = 1 << 20;

/// The stacks, or as much of them as came within the limits on time and size. Every provider that
/// starts takes the socket over, so `is_wanted` is asked about the pid of the one that answers.
pub async fn goroutines(socket: &Path, is_wanted: impl FnOnce(i32) -> bool) -> io::Result<String> {
    // The kernel accepts on behalf of a frozen process, and a full backlog is an error.
    let stream = UnixStream::connect(&SocketPath::new(socket)?).await?;
    if !is_wanted(stream.peer_cred()?.pid().unwrap_or_default()) {
        return Err(io::Error::other("another process listens there"));
    }
    let mut body = Vec::new();
    let fetched = tokio::time::timeout(PATIENCE, fetch(stream, &mut body)).await;
    let mut stacks = String::from_utf8_lossy(&body[..body.len().min(MAX_BYTES)]).into_owned();
    match fetched.unwrap_or_else(|_| Err(io::ErrorKind::TimedOut.into())) {
        Err(error) if stacks.is_empty() => return Err(error),
        Err(error) => stacks.push_str(&format!("\n[cut: {error}]")),
        Ok(()) => {}
    }
    Ok(stacks)
}

async fn fetch(stream: UnixStream, body: &mut Vec<u8>) -> io::Result<()> {
    let explain = |error| io::Error::other(root_cause(&error).to_string());
    let (mut client, connection) =
        (http1::handshake(TokioIo::new(stream)).await).map_err(explain)?;
    let _connection = AbortOnDropHandle::new(tokio::spawn(connection));
    let request = Request::get("/debug/pprof/goroutine?debug=2").header(HOST, "localhost");
    let request = (request.body(Empty::<Bytes>::new())).map_err(io::Error::other)?;
    let mut response = client.send_request(request).await.map_err(explain)?;
    while let Some(frame) = response.frame().await {
        let frame = frame.map_err(io::Error::other)?;
        body.extend(frame.into_data().unwrap_or_default());
        if body.len() > MAX_BYTES {
            return Err(io::Error::other("the reply is over 1 MiB long"));
        }
    }
    Ok(())
}
