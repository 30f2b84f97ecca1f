//! Turns a file that a person saved into text.

use std::borrow::Cow;

/// A byte-order mark chooses between UTF-8 and UTF-16, and is left out. What is not valid in that
/// encoding becomes U+FFFD.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}
