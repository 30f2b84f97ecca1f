//! Checks that a supervised provider still answers `grpc.health.v1.Health/Check`.

use std::{
    error::Error,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant},
};

use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper_util::rt::{TokioExecutor, TokioIo};

use super::{lock, runtime};

/// Most commands are over before the first check.
const INTERVAL: Duration = Duration::from_secs(1);

/// An uncompressed gRPC message of 8 bytes: `service: "plugin"`.
const REQUEST: &[u8] = b"\0\0\0\0\x08\x0a\x06plugin";

#[derive(Default)]
pub struct Heartbeat(Mutex<Option<Instant>>);

impl Heartbeat {
    /// Checks until the monitor exits.
    pub fn start(socket: PathBuf) -> Arc<Self> {
        let heartbeat = Arc::new(Self::default());
        let asked = Arc::clone(&heartbeat);
        thread::spawn(move || {
            loop {
                thread::sleep(INTERVAL);
                *lock(&asked.0) = Some(Instant::now());
                // Any end of the call is a sign of life or of death. Only silence means a hang.
                let _ = runtime().map(|runtime| runtime.block_on(check(&socket)));
                *lock(&asked.0) = None;
            }
        });
        heartbeat
    }

    /// When the check was sent that has not been answered yet.
    pub fn silent_since(&self) -> Option<Instant> {
        *lock(&self.0)
    }
}

async fn check(socket: &Path) -> Result<(), Box<dyn Error>> {
    let stream = TokioIo::new(tokio::net::UnixStream::connect(socket).await?);
    let (mut sender, connection) =
        hyper::client::conn::http2::handshake(TokioExecutor::new(), stream).await?;
    tokio::spawn(connection);
    let request = http::Request::post("http://plugin/grpc.health.v1.Health/Check")
        .header("content-type", "application/grpc")
        .header("te", "trailers")
        .body(Full::new(Bytes::from_static(REQUEST)))?;
    sender.send_request(request).await?.collect().await?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_check_stays_owed_until_the_provider_answers_or_dies() {
        let dir = tempfile::tempdir().unwrap();
        let socket = dir.path().join("plugin");
        let listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
        let heartbeat = Heartbeat::start(socket);

        let unanswered = listener.accept().unwrap();
        let asked = heartbeat.silent_since().unwrap();
        drop(unanswered);
        let _next = listener.accept().unwrap();
        assert!(heartbeat.silent_since().unwrap() > asked);
    }
}
