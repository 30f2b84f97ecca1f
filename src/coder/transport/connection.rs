//! One yamux session, which gives each call a stream.

use std::{future::poll_fn, task::Poll};

use tokio::sync::{mpsc, oneshot};
use yamux::ConnectionError;

use super::{
    call::{Call, CallError},
    websocket::ByteStream,
};
use crate::tls::root_cause;

/// Opening one stream more ends the session. A job has at most two at a time.
const MAX_STREAMS: usize = 4096;

type Opening = oneshot::Sender<yamux::Stream>;

#[derive(Clone, Debug)]
pub struct Connection {
    openings: mpsc::Sender<Opening>,
}

impl Connection {
    /// The connection, and a future that must be polled for anything to move. It ends with the cause.
    pub(super) fn new(bytes: ByteStream) -> (Self, impl Future<Output = String>) {
        let mut config = yamux::Config::default();
        config.set_max_num_streams(MAX_STREAMS);
        let session = yamux::Connection::new(bytes, config, yamux::Mode::Client);
        let (openings, wanted) = mpsc::channel(16);
        // yamux calls every failure of the socket a decoding error.
        let driver = async { root_cause(&drive(session, wanted).await).to_string() };
        (Self { openings }, driver)
    }

    /// Begins a call of the method with this path.
    pub async fn call(&self, path: &str) -> Result<Call, CallError> {
        let (opening, opened) = oneshot::channel();
        // A failed send drops `opening`, which the next line reports.
        let _ = self.openings.send(opening).await;
        let stream = opened.await.map_err(|_| CallError::ended())?;
        Call::begin(stream, path).await
    }

    pub fn is_open(&self) -> bool {
        !self.openings.is_closed()
    }
}

async fn drive(
    mut session: yamux::Connection<ByteStream>,
    mut wanted: mpsc::Receiver<Opening>,
) -> ConnectionError {
    let mut next: Option<Opening> = None;
    poll_fn(|cx| {
        loop {
            if next.is_none()
                && let Poll::Ready(opening) = wanted.poll_recv(cx)
            {
                next = opening;
            }
            if let Some(opening) = next.take() {
                match session.poll_new_outbound(cx) {
                    Poll::Ready(Ok(stream)) => {
                        drop(opening.send(stream));
                        continue;
                    }
                    Poll::Ready(Err(error)) => return Poll::Ready(error),
                    Poll::Pending => next = Some(opening),
                }
            }
            match std::task::ready!(session.poll_next_inbound(cx)) {
                // The server has no reason to open a stream. Dropping it resets it.
                Some(Ok(stream)) => drop(stream),
                Some(Err(error)) => return Poll::Ready(error),
                None => return Poll::Ready(ConnectionError::Closed),
            }
        }
    })
    .await
}
