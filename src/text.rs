//! Turns a file that a person saved into text.

use std::borrow::Cow;

use encoding_rs::UTF_8;

/// A byte-order mark chooses between UTF-8 and UTF-16, and is left out. What is not valid in that
/// encoding becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    Decoded::new(bytes).text
}

/// What [`decode`] gives, for a caller that must refuse some files.
pub struct Decoded<'a> {
    pub text: Cow<'a, str>,
    pub was_utf16: bool,
    /// Some U+FFFD in the text stands for bytes that were not valid.
    pub lossy: bool,
}

impl<'a> Decoded<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        let (text, encoding, lossy) = UTF_8.decode(bytes);
        Self {
            text,
            was_utf16: encoding != UTF_8,
            lossy,
        }
    }
}
