//! The framing against known bytes of Go's dRPC, and against random input.

use proptest::{
    collection::vec,
    prelude::*,
    test_runner::{Config, RngSeed},
};

use super::*;
use crate::limits;

fn hex(text: &str) -> Vec<u8> {
    hex::decode(text.replace(' ', "")).unwrap()
}

fn packet(kind: Kind, payload: &[u8]) -> Packet {
    let payload = Bytes::copy_from_slice(payload);
    Packet { kind, payload }
}

fn encode(packets: &[Packet]) -> Vec<u8> {
    let (mut encoder, mut out) = (Encoder::default(), Vec::new());
    for packet in packets {
        encoder.encode(packet.kind, &packet.payload, &mut out);
    }
    out
}

fn decode_in_pieces(bytes: &[u8], size: usize) -> Result<Vec<Packet>, FrameError> {
    let (mut decoder, mut packets) = (Decoder::default(), Vec::new());
    for piece in bytes.chunks(size) {
        decoder.feed(piece);
        while let Some(packet) = decoder.packet()? {
            packets.push(packet);
        }
    }
    Ok(packets)
}

fn decode(text: &str) -> Result<Vec<Packet>, FrameError> {
    decode_in_pieces(&hex(text), 1)
}

#[test]
fn a_unary_call_has_the_known_bytes() {
    let path = b"/provisionerd.ProvisionerDaemon/UpdateJob";
    let sent = encode(&[
        packet(Kind::Invoke, path),
        packet(Kind::Message, b"\x0a\x02j1"),
        packet(Kind::CloseSend, b""),
        packet(Kind::Close, b""),
    ]);
    let rest = hex("05 01 02 04 0a 02 6a 31  0d 01 03 00  0b 01 04 00");
    assert_eq!(sent, [&hex("03 01 01 29")[..], path, &rest].concat());
    assert_eq!(
        decode("05 01 01 02 08 01  0d 01 02 00").unwrap(),
        [
            packet(Kind::Message, b"\x08\x01"),
            packet(Kind::CloseSend, b"")
        ]
    );
}

#[test]
fn a_cancelled_acquire_has_the_known_bytes() {
    let path = b"/provisionerd.ProvisionerDaemon/AcquireJobWithCancel";
    assert_eq!(
        encode(&[packet(Kind::Invoke, path), packet(Kind::Message, b"")]),
        [&hex("03 01 01 34")[..], path, &hex("05 01 02 00")].concat()
    );
    assert_eq!(
        decode("05 01 01 00  0b 01 02 00").unwrap(),
        [packet(Kind::Message, b""), packet(Kind::Close, b"")]
    );
}

#[test]
fn an_error_has_its_text_after_the_code() {
    let text = hex::encode("job already completed");
    let packets = decode(&format!("07 01 01 1d 00 00 00 00 00 00 00 00 {text}")).unwrap();
    assert_eq!(packets[0].kind, Kind::Error);
    assert_eq!(packets[0].error_text(), "job already completed");
    assert_eq!(packet(Kind::Error, b"short").error_text(), "short");
}

#[test]
fn a_large_packet_is_split_where_go_splits_it() {
    let sent = encode(&[
        packet(Kind::Invoke, b""),
        packet(Kind::Message, &[7; 70_000]),
    ]);
    let expected = [
        hex("03 01 01 00  04 01 02 80 80 04"),
        vec![7; 65_536],
        hex("05 01 02 f0 22"),
        vec![7; 4_464],
    ];
    assert_eq!(sent, expected.concat());
}

#[test]
fn the_size_limit_is_exact_and_needs_only_the_header() {
    let fits = [packet(Kind::Message, &vec![1; limits::CODER_MESSAGE])];
    assert!(decode_in_pieces(&encode(&fits), 16_384).unwrap() == fits);
    let over = encode(&[packet(Kind::Message, &vec![1; limits::CODER_MESSAGE + 1])]);
    assert_eq!(decode_in_pieces(&over, 16_384), Err(FrameError::TooLarge));
    assert_eq!(
        decode("05 01 01 ff ff ff ff ff ff ff ff ff 01"),
        Err(FrameError::TooLarge)
    );
}

#[test]
fn protocol_errors_are_named() {
    for (bytes, error) in [
        ("05 01 00 00", FrameError::StaleId),
        ("05 01 01 00  05 01 01 00", FrameError::StaleId),
        ("04 01 03 00  05 01 02 00", FrameError::StaleId),
        ("04 01 01 00  07 01 01 00", FrameError::KindChanged),
        ("13 01 01 00", FrameError::UnknownKind(9)),
        ("05 80 80 80 80 80 80 80 80 80 80", FrameError::Varint),
    ] {
        assert_eq!(decode(bytes), Err(error), "{bytes}");
    }
}

#[test]
fn optional_and_unfinished_packets_are_skipped() {
    assert_eq!(
        decode("93 01 01 01 aa  04 01 02 01 bb  05 01 03 01 cc  89 01 04 00").unwrap(),
        [packet(Kind::Message, b"\xcc"), packet(Kind::Cancel, b"")]
    );
}

fn packets() -> impl Strategy<Value = Vec<Packet>> {
    let length =
        prop_oneof![4 => 0..300_usize, 1 => MAX_FRAME - 2..MAX_FRAME + 2, 1 => Just(2 * MAX_FRAME)];
    let one = (1..=7, vec(any::<u8>(), 1..40), length).prop_map(|(kind, pattern, length)| {
        let payload = pattern.repeat(length / pattern.len() + 1);
        packet(Kind::try_from(kind).unwrap(), &payload[..length])
    });
    vec(one, 1..6)
}

proptest! {
    #![proptest_config(Config {
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn packets_survive_any_division_of_the_bytes(packets in packets(), size in 50..70_000_usize) {
        prop_assert_eq!(decode_in_pieces(&encode(&packets), size), Ok(packets));
    }

    #[test]
    fn a_cut_stream_gives_only_whole_packets(packets in packets(), cut in any::<usize>()) {
        let bytes = encode(&packets);
        let decoded = decode_in_pieces(&bytes[..cut % bytes.len()], 4096).unwrap();
        prop_assert!(decoded.len() < packets.len() && packets.starts_with(&decoded));
    }

    #[test]
    fn noise_means_the_same_however_it_arrives(
        noise in vec(prop_oneof![4 => 0..8_u8, 1 => any::<u8>()], 1..200),
    ) {
        prop_assert_eq!(decode_in_pieces(&noise, 1), decode_in_pieces(&noise, noise.len()));
    }

    #[test]
    fn damage_never_yields_more_than_was_sent(packets in packets(), at in 0..400_usize, byte: u8) {
        let mut bytes = encode(&packets);
        let at = at % bytes.len();
        bytes[at] = byte;
        let decoded = decode_in_pieces(&bytes, 4096).unwrap_or_default();
        prop_assert!(decoded.iter().map(|packet| packet.payload.len()).sum::<usize>() < bytes.len());
    }
}
