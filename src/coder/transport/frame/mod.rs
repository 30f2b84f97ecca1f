//! dRPC framing: packets to bytes and back.
//!
//! It is written by hand because no maintained crate speaks dRPC.
//!
//! A frame is a control byte, three varints (stream id, message id, length) and the payload. The
//! control byte holds, from its lowest bit: "last frame of this packet", six bits of kind, and
//! "ignore this packet if its kind is unknown".

use bytes::{Buf, BufMut, Bytes, BytesMut};

use crate::limits;

const MAX_FRAME: usize = 64 << 10;
const LAST: u8 = 0x01;
const OPTIONAL: u8 = 0x80;

/// Every call has a yamux stream of its own, and so is the first on its dRPC connection.
const STREAM: u64 = 1;

#[derive(Clone, Copy, Debug, PartialEq, Eq, prost::Enumeration)]
#[repr(i32)]
pub enum Kind {
    Invoke = 1,
    Message = 2,
    Error = 3,
    Cancel = 4,
    Close = 5,
    CloseSend = 6,
    InvokeMetadata = 7,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Packet {
    pub kind: Kind,
    pub payload: Bytes,
}

impl Packet {
    /// The text of an `Error` packet, which follows an 8-byte code.
    pub fn error_text(&self) -> String {
        String::from_utf8_lossy(self.payload.get(8..).unwrap_or(&self.payload)).into_owned()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FrameError {
    #[error("a number in a frame header does not fit 64 bits")]
    Varint,
    #[error("a packet is larger than {most} bytes", most = limits::CODER_MESSAGE)]
    TooLarge,
    #[error("a packet's id is lower than that of an earlier one")]
    StaleId,
    #[error("a packet changes its kind from one frame to the next")]
    KindChanged,
    #[error("a packet has the unknown kind {0}")]
    UnknownKind(u8),
}

/// Numbers and splits the packets of one direction of a call.
#[derive(Debug, Default)]
pub struct Encoder {
    sent: u64,
}

impl Encoder {
    pub fn encode(&mut self, kind: Kind, mut payload: &[u8], out: &mut Vec<u8>) {
        self.sent += 1;
        loop {
            let (piece, rest) = payload.split_at(payload.len().min(MAX_FRAME));
            out.push((kind as u8) << 1 | if rest.is_empty() { LAST } else { 0 });
            for number in [STREAM, self.sent, piece.len() as u64] {
                prost::encoding::encode_varint(number, out);
            }
            out.put_slice(piece);
            if rest.is_empty() {
                return;
            }
            payload = rest;
        }
    }
}

/// Reassembles the packets of one direction of a call.
#[derive(Debug)]
pub struct Decoder {
    unread: BytesMut,
    /// The stream and message id of the packet under way, or the lowest that the next may have.
    id: (u64, u64),
    /// The kind of the packet under way.
    kind: Option<u8>,
    payload: BytesMut,
}

impl Default for Decoder {
    fn default() -> Self {
        Self {
            unread: BytesMut::new(),
            id: (STREAM, 1),
            kind: None,
            payload: BytesMut::new(),
        }
    }
}

impl Decoder {
    pub fn feed(&mut self, bytes: &[u8]) {
        self.unread.extend_from_slice(bytes);
    }

    /// The next whole packet, if the bytes so far hold one.
    pub fn packet(&mut self) -> Result<Option<Packet>, FrameError> {
        while let Some(header) = Header::parse(&self.unread)? {
            self.admit(&header)?;
            let length = header.length as usize;
            if self.unread.len() < header.size + length {
                break;
            }
            self.unread.advance(header.size);
            self.payload.unsplit(self.unread.split_to(length));
            if header.control & LAST != 0
                && let Some(packet) = self.finish(&header)?
            {
                return Ok(Some(packet));
            }
        }
        Ok(None)
    }

    /// Judges a frame by its header, so that an oversized one is refused before it is buffered.
    fn admit(&mut self, header: &Header) -> Result<(), FrameError> {
        if header.id < self.id {
            return Err(FrameError::StaleId);
        }
        if header.id > self.id {
            self.id = header.id;
            self.kind = None;
            self.payload.clear();
        }
        if *self.kind.get_or_insert(header.kind()) != header.kind() {
            return Err(FrameError::KindChanged);
        }
        if header.length > (limits::CODER_MESSAGE - self.payload.len()) as u64 {
            return Err(FrameError::TooLarge);
        }
        Ok(())
    }

    fn finish(&mut self, last: &Header) -> Result<Option<Packet>, FrameError> {
        self.id.1 = self.id.1.saturating_add(1);
        self.kind = None;
        let payload = self.payload.split().freeze();
        match Kind::try_from(i32::from(last.kind())) {
            Ok(kind) => Ok(Some(Packet { kind, payload })),
            Err(_) if last.control & OPTIONAL != 0 => Ok(None),
            Err(_) => Err(FrameError::UnknownKind(last.kind())),
        }
    }
}

struct Header {
    control: u8,
    id: (u64, u64),
    length: u64,
    /// How many bytes the header itself takes.
    size: usize,
}

impl Header {
    fn parse(bytes: &[u8]) -> Result<Option<Self>, FrameError> {
        let Some((&control, mut rest)) = bytes.split_first() else {
            return Ok(None);
        };
        let mut numbers = [0; 3];
        for number in &mut numbers {
            if rest.len() < 10 && rest.iter().all(|byte| byte & 0x80 != 0) {
                return Ok(None);
            }
            *number = prost::encoding::decode_varint(&mut rest).map_err(|_| FrameError::Varint)?;
        }
        Ok(Some(Self {
            control,
            id: (numbers[0], numbers[1]),
            length: numbers[2],
            size: bytes.len() - rest.len(),
        }))
    }

    fn kind(&self) -> u8 {
        (self.control & !OPTIONAL) >> 1
    }
}

#[cfg(test)]
mod tests;
