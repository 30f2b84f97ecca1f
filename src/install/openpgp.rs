//! Checks a detached OpenPGP signature (RFC 9580) against keys that are already trusted.
//!
//! Trust comes from having the key, so certifications and expiry dates are not read.

use std::io::Read;

use pgp::{
    armor::Dearmor,
    crypto::hash::HashAlgorithm::{Sha256, Sha384, Sha512},
    packet::{Packet, PacketParser, PublicKey, PublicSubkey, Signature, SignatureType},
    ser::Serialize,
    types::{KeyDetails, PublicParams},
};

use crate::text;

/// Each costs a pass over the document, and a file has room for thousands. Publishers make one.
const MOST_SIGNATURES: usize = 16;
const FEWEST_RSA_BITS: u16 = 2048;

#[derive(Clone, Debug)]
pub struct Keyring(Vec<(String, Key)>);

#[derive(Clone, Debug)]
enum Key {
    Primary(PublicKey),
    Subkey(PublicSubkey),
}

#[derive(Debug, thiserror::Error)]
#[error("it holds no OpenPGP public key that is Ed25519, or RSA of {FEWEST_RSA_BITS} bits or more")]
pub struct NoKey;

impl Keyring {
    /// Reads the output of `gpg --export`, with or without `--armor`, as it is on disk.
    pub fn parse(exported: &[u8]) -> Result<Self, NoKey> {
        let bytes = dearmor(exported).ok_or(NoKey)?;
        let keys = PacketParser::new(&bytes[..]).filter_map(|packet| match packet.ok()? {
            Packet::PublicKey(key) => Some((fingerprint_if_strong(&key)?, Key::Primary(key))),
            Packet::PublicSubkey(key) => Some((fingerprint_if_strong(&key)?, Key::Subkey(key))),
            _ => None,
        });
        let keys: Vec<_> = keys.collect();
        (!keys.is_empty()).then_some(Self(keys)).ok_or(NoKey)
    }

    /// Narrows the trust to the key or subkey with this fingerprint.
    pub fn only(mut self, fingerprint: &str) -> Self {
        self.0.retain(|(own, _)| own == fingerprint);
        self
    }

    pub fn fingerprints(&self) -> Vec<&str> {
        self.0.iter().map(|(own, _)| own.as_str()).collect()
    }

    /// Whether one of these keys made `signature` for exactly this document.
    pub fn signed(&self, document: &[u8], signature: &[u8]) -> bool {
        let bytes = dearmor(signature).unwrap_or_default();
        let packets = PacketParser::new(&bytes[..]).take(MOST_SIGNATURES);
        packets
            .flatten()
            .any(|packet| matches!(packet, Packet::Signature(it) if self.made(&it, document)))
    }

    fn made(&self, signature: &Signature, document: &[u8]) -> bool {
        signature.typ() == Some(SignatureType::Binary)
            && matches!(signature.hash_alg(), Some(Sha256 | Sha384 | Sha512))
            && self.0.iter().any(|(_, key)| match key {
                Key::Primary(key) => signature.verify(key, document).is_ok(),
                Key::Subkey(key) => signature.verify(key, document).is_ok(),
            })
    }
}

fn fingerprint_if_strong(key: &impl KeyDetails) -> Option<String> {
    let strong = match key.public_params() {
        // The modulus comes first, after its length in bits.
        PublicParams::RSA(rsa) => {
            u16::from_be_bytes(*rsa.to_bytes().ok()?.first_chunk()?) >= FEWEST_RSA_BITS
        }
        PublicParams::Ed25519(_) | PublicParams::EdDSALegacy(_) => true,
        _ => false,
    };
    strong.then(|| format!("{:X}", key.fingerprint()))
}

/// The packets of a file that is binary or armored. The library reads one block with nothing in
/// its margins, where people join several and indent them.
fn dearmor(file: &[u8]) -> Option<Vec<u8>> {
    const BEGIN: &str = "-----BEGIN PGP ";
    let text: String = text::decode(file)
        .lines()
        .flat_map(|line| [line.trim(), "\n"])
        .collect();
    if !text.contains(BEGIN) {
        return Some(file.to_vec());
    }
    let mut bytes = Vec::new();
    for (at, _) in text.match_indices(BEGIN) {
        Dearmor::new(&text.as_bytes()[at..])
            .read_to_end(&mut bytes)
            .ok()?;
    }
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// GnuPG made these files.
    fn read(name: &str) -> Vec<u8> {
        fs_err::read(format!("testdata/engines/{name}")).unwrap()
    }

    const BINARY: &str = "terraform/1.5.7/terraform_1.5.7_SHA256SUMS";
    const ARMORED: &str = "tofu/1.11.5/tofu_1.11.5_SHA256SUMS";

    #[test]
    fn accepts_a_signature_only_for_its_document() {
        let key = String::from_utf8(read("key.asc")).unwrap();
        let from_windows = format!("\u{feff}{}", key.replace('\n', "\r\n"));
        let keyring = Keyring::parse(from_windows.as_bytes()).unwrap();
        let binary = read(&format!("{BINARY}.sig"));
        let armored = read(&format!("{ARMORED}.gpgsig"));
        assert!(keyring.signed(&read(BINARY), &binary));
        assert!(keyring.signed(&read(ARMORED), &armored));
        assert!(!keyring.signed(&read(ARMORED), &binary));
        assert!(!keyring.only("other").signed(&read(BINARY), &binary));
    }

    #[test]
    fn refuses_a_cut_or_altered_signature() {
        let keyring = Keyring::parse(&read("key.asc")).unwrap();
        let (document, signature) = (read(BINARY), read(&format!("{BINARY}.sig")));
        // Nine bytes of headers end with the length of the signed attributes.
        let header = 9 + usize::from(u16::from_be_bytes([signature[7], signature[8]]));
        for at in 0..signature.len() {
            assert!(!keyring.signed(&document, &signature[..at]), "cut at {at}");
            let mut altered = signature.clone();
            altered[at] ^= 1;
            let is_signed_part = at < header || at >= signature.len() - 250;
            assert!(
                !(keyring.signed(&document, &altered) && is_signed_part),
                "{at}"
            );
        }
    }

    #[test]
    fn only_the_first_signatures_of_a_file_are_tried() {
        let keyring = Keyring::parse(&read("key.asc")).unwrap();
        let right = read(&format!("{BINARY}.sig"));
        let wrong = read(&format!("{ARMORED}.gpgsig"));
        let wrong = dearmor(&wrong).unwrap();
        let after =
            |count| keyring.signed(&read(BINARY), &[&wrong.repeat(count), &right[..]].concat());
        assert!(after(MOST_SIGNATURES - 1) && !after(MOST_SIGNATURES));
    }

    #[test]
    fn reads_an_ed25519_key_alone_or_after_another() {
        let (key, signature) = (read("ed25519/key.asc"), read("ed25519/SHA256SUMS.sig"));
        let joined = [read("key.asc"), key.clone()].concat();
        for file in [dearmor(&key).unwrap(), key, joined] {
            let keyring = Keyring::parse(&file).unwrap();
            assert!(keyring.signed(&read(BINARY), &signature));
            assert!(!keyring.signed(&read(ARMORED), &signature));
            assert!(!keyring.signed(&read(BINARY), &read("ed25519/text-mode.sig")));
        }
    }

    #[test]
    fn other_files_are_no_keys() {
        assert!(Keyring::parse(&read("rsa1024.asc")).is_err());
        for file in [&b""[..], b"\xff\xff\xff", &read(&format!("{BINARY}.sig"))] {
            assert!(Keyring::parse(file).is_err());
        }
    }
}
