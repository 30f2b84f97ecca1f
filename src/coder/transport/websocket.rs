//! A WebSocket as a byte stream that notices when its peer has gone silent.
//!
//! The crates that adapt one to the other have no limit on silence or on a message's size.

use std::{
    io,
    pin::Pin,
    task::{Context, Poll, ready},
    time::Duration,
};

use bytes::{Buf, Bytes, BytesMut};
use futures_util::{AsyncRead, AsyncWrite, FutureExt, SinkExt, StreamExt};
use tokio::time::{Instant, Sleep};
use tokio_tungstenite::{
    WebSocketStream,
    tungstenite::{
        Message,
        protocol::{Role, WebSocketConfig},
    },
};

/// The server closes the connection on a message above 256 KiB.
const LARGEST_SENT: usize = 64 << 10;

/// A yamux frame is at most 1 MiB, and the server sends each body as one message.
const LARGEST_RECEIVED: usize = 2 << 20;

pub struct ByteStream {
    socket: WebSocketStream<reqwest::Upgraded>,
    unread: Bytes,
    unsent: BytesMut,
    silence_limit: Duration,
    silence: Pin<Box<Sleep>>,
}

impl ByteStream {
    pub async fn new(upgraded: reqwest::Upgraded, silence_limit: Duration) -> Self {
        let config = WebSocketConfig::default()
            .max_message_size(Some(LARGEST_RECEIVED))
            .max_frame_size(Some(LARGEST_RECEIVED));
        Self {
            socket: WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await,
            unread: Bytes::new(),
            unsent: BytesMut::new(),
            silence_limit,
            silence: Box::pin(tokio::time::sleep(silence_limit)),
        }
    }

    /// Ends any wait at the silence limit. Writes need it too: yamux stops reading while one is stuck.
    fn or_silence<T>(
        &mut self,
        cx: &mut Context<'_>,
        progress: Poll<io::Result<T>>,
    ) -> Poll<io::Result<T>> {
        if progress.is_ready() {
            return progress;
        }
        ready!(self.silence.poll_unpin(cx));
        let limit = humantime::format_duration(self.silence_limit);
        let message = format!("the server sent nothing for {limit}");
        Poll::Ready(Err(io::Error::new(io::ErrorKind::TimedOut, message)))
    }

    /// Waits for unread bytes. The library answers pings on the way.
    fn poll_fill(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        while self.unread.is_empty() {
            let message = ready!(self.socket.poll_next_unpin(cx))
                .unwrap_or(Ok(Message::Close(None)))
                .map_err(io::Error::other)?;
            let deadline = Instant::now() + self.silence_limit;
            self.silence.as_mut().reset(deadline);
            let end = match message {
                Message::Binary(bytes) => {
                    self.unread = bytes;
                    continue;
                }
                Message::Ping(_) | Message::Pong(_) | Message::Frame(_) => continue,
                Message::Text(_) => "the server sent a text message".to_owned(),
                Message::Close(None) => "the server closed the connection".to_owned(),
                Message::Close(Some(why)) => format!("the server closed the connection: {why}"),
            };
            return Poll::Ready(Err(io::Error::other(end)));
        }
        Poll::Ready(Ok(()))
    }

    /// Hands what was written to the socket as one message.
    fn poll_send(&mut self, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        if !self.unsent.is_empty() {
            ready!(self.socket.poll_ready_unpin(cx)).map_err(io::Error::other)?;
            let message = Message::Binary(self.unsent.split().freeze());
            let sent = self.socket.start_send_unpin(message);
            sent.map_err(io::Error::other)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl AsyncRead for ByteStream {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buffer: &mut [u8],
    ) -> Poll<io::Result<usize>> {
        let filled = self.poll_fill(cx);
        ready!(self.or_silence(cx, filled))?;
        let count = buffer.len().min(self.unread.len());
        self.unread.copy_to_slice(&mut buffer[..count]);
        Poll::Ready(Ok(count))
    }
}

impl AsyncWrite for ByteStream {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bytes: &[u8],
    ) -> Poll<io::Result<usize>> {
        if self.unsent.len() == LARGEST_SENT {
            let sent = self.poll_send(cx);
            ready!(self.or_silence(cx, sent))?;
        }
        let count = bytes.len().min(LARGEST_SENT - self.unsent.len());
        self.unsent.extend_from_slice(&bytes[..count]);
        Poll::Ready(Ok(count))
    }

    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let sent = self.poll_send(cx);
        ready!(self.or_silence(cx, sent))?;
        let flushed = self.socket.poll_flush_unpin(cx).map_err(io::Error::other);
        self.or_silence(cx, flushed)
    }

    fn poll_close(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        ready!(self.as_mut().poll_flush(cx))?;
        let closed = self.socket.poll_close_unpin(cx).map_err(io::Error::other);
        self.or_silence(cx, closed)
    }
}
