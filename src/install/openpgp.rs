//! Checks a detached OpenPGP signature (RFC 9580) against keys that are already trusted.
//!
//! This reads only what the engines' publishers use: version 4 RSA keys and signatures. Trust comes
//! from having the key, so certifications and expiry dates are not read, and `ring` does the
//! cryptography.

use std::borrow::Cow;

use base64::{Engine, engine::general_purpose::STANDARD};
use ring::{digest, signature as rsa};

const SIGNATURE_PACKET: u8 = 2;
const KEY_PACKETS: [u8; 2] = [6, 14];
const VERSION: u8 = 4;
const RSA: u8 = 1;
const BINARY_DOCUMENT: u8 = 0;
const SHA256: u8 = 8;
const SHA384: u8 = 9;
const SHA512: u8 = 10;

/// Each costs a pass over the document, and a file has room for thousands. Publishers make one.
const MOST_SIGNATURES: usize = 16;

#[derive(Clone, Debug)]
pub struct Keyring(Vec<Key>);

#[derive(Debug, thiserror::Error)]
#[error("it holds no OpenPGP public key of the RSA kind")]
pub struct NoKey;

impl Keyring {
    /// Reads the output of `gpg --export`, with or without `--armor`.
    pub fn parse(exported: &[u8]) -> Result<Self, NoKey> {
        let bytes = dearmor(exported).ok_or(NoKey)?;
        let keys: Vec<_> = packets(&bytes)
            .filter(|(tag, _)| KEY_PACKETS.contains(tag))
            .filter_map(|(_, body)| Key::parse(body))
            .collect();
        (!keys.is_empty()).then_some(Self(keys)).ok_or(NoKey)
    }

    /// Narrows the trust to the key or subkey with this fingerprint.
    pub fn only(mut self, fingerprint: &str) -> Self {
        self.0.retain(|key| key.fingerprint == fingerprint);
        self
    }

    pub fn fingerprints(&self) -> Vec<&str> {
        self.0.iter().map(|key| key.fingerprint.as_str()).collect()
    }

    /// Whether one of these keys made `signature` for exactly this document.
    pub fn signed(&self, document: &[u8], signature: &[u8]) -> bool {
        dearmor(signature).is_some_and(|bytes| {
            packets(&bytes)
                .filter(|(tag, _)| *tag == SIGNATURE_PACKET)
                .filter_map(|(_, body)| Signature::parse(body))
                .take(MOST_SIGNATURES)
                .any(|signature| self.0.iter().any(|key| key.made(&signature, document)))
        })
    }
}

#[derive(Clone, Debug)]
struct Key {
    fingerprint: String,
    components: rsa::RsaPublicKeyComponents<Vec<u8>>,
}

impl Key {
    fn parse(body: &[u8]) -> Option<Self> {
        let mut reader = Reader(body);
        let [VERSION, _, _, _, _, RSA] = reader.take(6)? else {
            return None;
        };
        let components = rsa::RsaPublicKeyComponents {
            n: reader.big_number()?.to_vec(),
            e: reader.big_number()?.to_vec(),
        };
        let length = u16::try_from(body.len()).ok()?.to_be_bytes();
        let hashed = [&[0x99], &length[..], body].concat();
        let fingerprint = digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, &hashed);
        Some(Self {
            fingerprint: hex::encode_upper(fingerprint),
            components,
        })
    }

    fn made(&self, signature: &Signature, document: &[u8]) -> bool {
        let length = (signature.header.len() as u32).to_be_bytes();
        let message = [document, signature.header, &[VERSION, 0xff], &length].concat();
        // OpenPGP drops a number's leading zeros, and PKCS #1 wants them.
        let zeros = self
            .components
            .n
            .len()
            .saturating_sub(signature.value.len());
        let value = [&vec![0; zeros], signature.value].concat();
        self.components
            .verify(signature.algorithm, &message, &value)
            .is_ok()
    }
}

struct Signature<'a> {
    /// The part of the packet that is signed together with the document.
    header: &'a [u8],
    algorithm: &'static rsa::RsaParameters,
    value: &'a [u8],
}

impl<'a> Signature<'a> {
    fn parse(body: &'a [u8]) -> Option<Self> {
        let mut reader = Reader(body);
        let algorithm = match reader.take(4)? {
            [VERSION, BINARY_DOCUMENT, RSA, SHA256] => &rsa::RSA_PKCS1_2048_8192_SHA256,
            [VERSION, BINARY_DOCUMENT, RSA, SHA384] => &rsa::RSA_PKCS1_2048_8192_SHA384,
            [VERSION, BINARY_DOCUMENT, RSA, SHA512] => &rsa::RSA_PKCS1_2048_8192_SHA512,
            _ => return None,
        };
        let _signed_attributes = reader.sized(2)?;
        let header = &body[..body.len() - reader.0.len()];
        let _unsigned_attributes = reader.sized(2)?;
        let _digest_prefix = reader.take(2)?;
        Some(Self {
            header,
            algorithm,
            value: reader.big_number()?,
        })
    }
}

/// The binary form of a key or signature that may be armored.
fn dearmor(file: &[u8]) -> Option<Cow<'_, [u8]>> {
    let Ok(text) = str::from_utf8(file) else {
        return Some(Cow::Borrowed(file));
    };
    let mut bytes = Vec::new();
    for block in text.split("-----BEGIN PGP ").skip(1) {
        let encoded: String = (block.lines().skip(1).map(str::trim))
            .filter(|line| !line.contains(':'))
            .take_while(|line| !line.starts_with("-----") && !is_checksum(line))
            .collect();
        STANDARD.decode_vec(encoded, &mut bytes).ok()?;
    }
    Some(Cow::Owned(bytes))
}

fn is_checksum(line: &str) -> bool {
    line.len() == 5 && line.starts_with('=')
}

/// The tag and body of each packet, up to the first that is malformed.
fn packets(bytes: &[u8]) -> impl Iterator<Item = (u8, &[u8])> {
    let mut reader = Reader(bytes);
    std::iter::from_fn(move || match *reader.take(1)?.first()? {
        first @ 0xc0.. => {
            let length = match reader.number(1)? {
                short @ ..192 => short,
                high @ 192..224 => (high - 192) * 256 + reader.number(1)? + 192,
                255 => reader.number(4)?,
                _ => return None,
            };
            Some((first & 0x3f, reader.take(length)?))
        }
        legacy @ 0x80.. if legacy & 3 != 3 => {
            Some((legacy >> 2 & 0xf, reader.sized(1 << (legacy & 3))?))
        }
        _ => None,
    })
}

struct Reader<'a>(&'a [u8]);

impl<'a> Reader<'a> {
    fn take(&mut self, length: usize) -> Option<&'a [u8]> {
        self.0.split_off(..length)
    }

    fn number(&mut self, width: usize) -> Option<usize> {
        let bytes = self.take(width)?.iter();
        Some(bytes.fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    /// Bytes that follow their count, which is `width` bytes wide.
    fn sized(&mut self, width: usize) -> Option<&'a [u8]> {
        let length = self.number(width)?;
        self.take(length)
    }

    fn big_number(&mut self) -> Option<&'a [u8]> {
        let bits = self.number(2)?;
        self.take(bits.div_ceil(8))
    }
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
        let (_, body) = packets(&signature).next().unwrap();
        let header = Signature::parse(body).unwrap().header.len() + signature.len() - body.len();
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
    fn other_files_are_no_keys() {
        for file in [&b""[..], b"\xff\xff\xff", &read(&format!("{BINARY}.sig"))] {
            assert!(Keyring::parse(file).is_err());
        }
    }
}
