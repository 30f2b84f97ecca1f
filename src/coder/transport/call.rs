//! One dRPC call on a yamux stream of its own.

use std::fmt::Display;

use futures_util::{AsyncWriteExt, StreamExt};
use prost::Message;

use super::frame::{Decoder, Encoder, Kind};
use crate::limits;

#[derive(Debug, thiserror::Error)]
pub enum CallError {
    /// The server's verdict. Repeating the call would not change it.
    #[error("{0}")]
    Refused(String),
    /// No usable reply came, so the server may or may not have acted.
    #[error("{0}")]
    Lost(String),
    /// Nothing was sent: the server would close the stream without saying why.
    #[error("the message has {0} bytes, and Coder accepts at most {most}", most = limits::CODER_MESSAGE)]
    TooLarge(usize),
}

impl CallError {
    pub fn ended() -> Self {
        Self::Lost("the call ended before the server replied".into())
    }

    pub fn garbled(cause: impl Display) -> Self {
        Self::Lost(format!("the server's reply is garbled: {cause}"))
    }
}

/// Dropping a call resets its stream, which cancels the server's handler.
pub struct Call {
    stream: yamux::Stream,
    encoder: Encoder,
    decoder: Decoder,
    /// Whether the server has ended the call in both directions.
    ended: bool,
}

impl Call {
    pub(super) async fn begin(stream: yamux::Stream, path: &str) -> Result<Self, CallError> {
        let mut call = Self {
            stream,
            encoder: Encoder::default(),
            decoder: Decoder::default(),
            ended: false,
        };
        call.write(Kind::Invoke, path.as_bytes()).await?;
        Ok(call)
    }

    pub async fn send(&mut self, message: &impl Message) -> Result<(), CallError> {
        match message.encoded_len() {
            size if size > limits::CODER_MESSAGE => Err(CallError::TooLarge(size)),
            _ => self.write(Kind::Message, &message.encode_to_vec()).await,
        }
    }

    /// Says that no more messages follow.
    pub async fn close_send(&mut self) -> Result<(), CallError> {
        self.write(Kind::CloseSend, &[]).await
    }

    /// The next message, or `None` if the server has no more. Dropping the future loses nothing.
    pub async fn receive<M: Message + Default>(&mut self) -> Result<Option<M>, CallError> {
        let packet = loop {
            if let Some(packet) = self.decoder.packet().map_err(CallError::garbled)? {
                break packet;
            }
            match self.stream.next().await {
                Some(Ok(bytes)) => self.decoder.feed(bytes.as_ref()),
                _ => return Err(CallError::ended()),
            }
        };
        self.ended = matches!(packet.kind, Kind::Error | Kind::Cancel | Kind::Close);
        match packet.kind {
            Kind::Message => M::decode(packet.payload)
                .map(Some)
                .map_err(CallError::garbled),
            Kind::Error => Err(CallError::Refused(packet.error_text())),
            Kind::Cancel | Kind::Close | Kind::CloseSend => Ok(None),
            Kind::Invoke | Kind::InvokeMetadata => Err(CallError::garbled("it begins a call")),
        }
    }

    /// Waits for the only reply, and ends the call.
    pub async fn reply<M: Message + Default>(mut self) -> Result<M, CallError> {
        let reply = self.receive().await;
        self.close().await;
        reply?.ok_or_else(CallError::ended)
    }

    /// Ends the call politely. Its outcome is known by now, so a failure here changes nothing.
    pub async fn close(mut self) {
        if !self.ended {
            let _ = self.write(Kind::Close, &[]).await;
        }
        let _ = self.stream.close().await;
    }

    async fn write(&mut self, kind: Kind, payload: &[u8]) -> Result<(), CallError> {
        let mut frames = Vec::new();
        self.encoder.encode(kind, payload, &mut frames);
        let written = self.stream.write_all(&frames).await;
        written.map_err(|_| CallError::ended())
    }
}
