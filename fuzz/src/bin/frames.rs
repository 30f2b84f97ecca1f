//! dRPC frames: bytes mean the same however they arrive, and packets survive encoding.

#![no_main]

use libfuzzer_sys::fuzz_target;
use provisionerd::internals::coder::frame::{Decoder, Encoder, FrameError, Packet};

fn decode(bytes: &[u8], piece: usize) -> (Vec<Packet>, Option<FrameError>) {
    let (mut decoder, mut packets) = (Decoder::default(), Vec::new());
    for piece in bytes.chunks(piece) {
        decoder.feed(piece);
        loop {
            match decoder.packet() {
                Ok(Some(packet)) => packets.push(packet),
                Ok(None) => break,
                Err(error) => return (packets, Some(error)),
            }
        }
    }
    (packets, None)
}

fuzz_target!(|bytes: &[u8]| {
    let whole = decode(bytes, usize::MAX);
    assert_eq!(decode(bytes, 1), whole);
    assert_eq!(decode(bytes, 2 + bytes.len() % 13), whole);

    let (mut encoder, mut encoded) = (Encoder::default(), Vec::new());
    for packet in &whole.0 {
        encoder.encode(packet.kind, &packet.payload, &mut encoded);
    }
    assert_eq!(decode(&encoded, usize::MAX), (whole.0, None));
});
