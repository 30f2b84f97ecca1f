//! Lets in clients that send a unix socket's path as their `:authority`.
//!
//! gRPC's C core (Python, Ruby, C++) sends `run%2Fd.sock`, and some Go programs `/run/d.sock`. The
//! `h2` crate resets such streams before we see them, and this file can go once it stops
//! (<https://github.com/hyperium/h2/issues/487>). We have no use for the value, so its offending
//! characters become hyphens on the way in. Every length stays as it was, which keeps both sides'
//! compression tables in step without decoding any other header.

use std::io;

use bytes::BytesMut;
use tokio::io::AsyncRead;
use tokio_util::{
    codec::{Decoder, FramedRead},
    io::StreamReader,
};

const PREFACE: usize = 24;
const FRAME_HEADER: usize = 9;
const HEADERS_FRAME: u8 = 1;

/// The protocol's default limit; a larger frame is `h2`'s to refuse.
const LARGEST_FRAME: usize = 16 << 10;

/// How many of HPACK's Huffman codes have each length. Only these encode printable characters.
const CODES_OF_LENGTH: [u32; 16] = [0, 0, 0, 0, 0, 10, 26, 32, 6, 0, 5, 3, 2, 6, 2, 3];

/// The six-bit codes of space, `%` and `/`.
const OFFENDING_CODES: [u32; 3] = [0x14, 0x15, 0x18];
const HYPHEN_CODE: u8 = 0x16;

/// Wraps what a client sends, from the first byte of the connection.
pub fn mend(client: impl AsyncRead + Unpin) -> impl AsyncRead + Unpin {
    let frames = Frames { untouched: PREFACE };
    StreamReader::new(FramedRead::with_capacity(client, frames, 4 * LARGEST_FRAME))
}

struct Frames {
    /// How many of the coming bytes pass as they are.
    untouched: usize,
}

impl Decoder for Frames {
    type Item = BytesMut;
    type Error = io::Error;

    fn decode(&mut self, input: &mut BytesMut) -> io::Result<Option<BytesMut>> {
        if self.untouched == 0 {
            let Some(&[high, middle, low, kind, flags, ..]) = input.first_chunk::<FRAME_HEADER>()
            else {
                return Ok(None);
            };
            let length = u32::from_be_bytes([0, high, middle, low]) as usize;
            if kind == HEADERS_FRAME && length <= LARGEST_FRAME {
                let Some(payload) = input.get_mut(FRAME_HEADER..FRAME_HEADER + length) else {
                    return Ok(None);
                };
                let (padded, prioritised) = (flags & 0x08 != 0, flags & 0x20 != 0);
                mend_block(payload, usize::from(padded) + 5 * usize::from(prioritised));
            }
            self.untouched = FRAME_HEADER + length;
        }
        let count = self.untouched.min(input.len());
        self.untouched -= count;
        Ok((count > 0).then(|| input.split_to(count)))
    }
}

/// Walks the header block that starts at `at`, and gives up on one that is malformed.
fn mend_block(block: &mut [u8], mut at: usize) -> Option<()> {
    loop {
        let (prefix_bits, literal) = match *block.get(at)? {
            0x80.. => (7, false),
            0x40.. => (6, true),
            0x20.. => (5, false),
            _ => (4, true),
        };
        let index = integer(block, &mut at, prefix_bits)?;
        if !literal {
            continue;
        }
        let is_authority = match index {
            0 => string(block, &mut at)?.0 == b":authority",
            index => index == 1,
        };
        let (value, huffman) = string(block, &mut at)?;
        if is_authority {
            if huffman {
                mend_huffman(value)
            } else {
                mend_plain(value)
            }
            return Some(());
        }
    }
}

fn integer(block: &[u8], at: &mut usize, prefix_bits: u32) -> Option<usize> {
    let mut next = || {
        *at += 1;
        block.get(*at - 1).copied().map(usize::from)
    };
    let full = (1 << prefix_bits) - 1;
    let mut value = next()? & full;
    if value < full {
        return Some(value);
    }
    for shift in [0, 7, 14, 21] {
        let byte = next()?;
        value += (byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}

/// The string's bytes, and whether they are Huffman-coded.
fn string<'a>(block: &'a mut [u8], at: &mut usize) -> Option<(&'a mut [u8], bool)> {
    let huffman = *block.get(*at)? >= 0x80;
    let length = integer(block, at, 7)?;
    *at += length;
    Some((block.get_mut(*at - length..*at)?, huffman))
}

fn mend_plain(value: &mut [u8]) {
    for byte in value {
        if !byte.is_ascii_alphanumeric() {
            *byte = b'-';
        }
    }
}

/// The code is canonical: those of one length are consecutive, and start where the shorter end.
fn mend_huffman(value: &mut [u8]) {
    let (mut code, mut length, mut first_of_length) = (0, 0, 0);
    for bit in 0..value.len() * 8 {
        code = code << 1 | u32::from(value[bit / 8] >> (7 - bit % 8) & 1);
        length += 1;
        let Some(count) = CODES_OF_LENGTH.get(length) else {
            return;
        };
        if code >= first_of_length + count {
            first_of_length = (first_of_length + count) << 1;
            continue;
        }
        if length == 6 && OFFENDING_CODES.contains(&code) {
            for back in 0..6 {
                let (byte, shift) = (&mut value[(bit - back) / 8], 7 - (bit - back) % 8);
                *byte = *byte & !(1 << shift) | (HYPHEN_CODE >> back & 1) << shift;
            }
        }
        (code, length, first_of_length) = (0, 0, 0);
    }
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    fn frame(kind: u8, payload: &[u8]) -> Vec<u8> {
        [&[0, 0, payload.len() as u8, kind, 0, 0, 0, 0, 1], payload].concat()
    }

    /// What comes out when the bytes arrive one at a time.
    fn mended(frames: &[u8]) -> Vec<u8> {
        let mut decoder = Frames { untouched: 0 };
        let (mut input, mut output) = (BytesMut::new(), Vec::new());
        for byte in frames {
            input.extend([byte]);
            while let Some(chunk) = decoder.decode(&mut input).unwrap() {
                output.extend(chunk);
            }
        }
        output
    }

    #[test]
    fn changes_the_authority_and_nothing_else() {
        let block =
            |authority: &[u8]| [b"\x83\x44\x02/a\x40\x0a:authority\x05", authority].concat();
        let data = frame(0, &block(b"a%2Fb"));
        assert_eq!(
            mended(&[data.clone(), frame(1, &block(b"a%2Fb"))].concat()),
            [data, frame(1, &block(b"a-2Fb"))].concat()
        );
    }

    #[test]
    fn changes_huffman_codes_in_place() {
        // `/` is 011000, `a` 00011, `w` 1111000, `%` 010101 and `-` 010110.
        let block = |bits: u32| [&[0x41, 0x83], &bits.to_be_bytes()[1..]].concat();
        assert_eq!(
            mended(&frame(1, &block(0b0110_0000_0111_1110_0001_0101))),
            frame(1, &block(0b0101_1000_0111_1110_0001_0110))
        );
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn any_block_passes_with_its_length(block in prop::collection::vec(any::<u8>(), 0..60)) {
            let huffman = [&[0x41, 0x80 | block.len() as u8], &block[..]].concat();
            for frame in [frame(1, &block), frame(1, &huffman)] {
                prop_assert_eq!(mended(&frame).len(), frame.len());
            }
        }
    }
}
