//! Finds secrets in text by the hashes of their pieces, at a cost that grows only with their size.

use std::{
    borrow::Cow,
    collections::HashMap,
    hash::{DefaultHasher, Hasher},
    ops::Range,
};

use icu_normalizer::ComposingNormalizerBorrowed;
use serde::{Deserialize, Serialize};

use super::{
    parts,
    quoting::{self, Unquoted, unquote},
};
use crate::limits::{SHORTEST_SECRET, SHORTEST_SECRET_PART};

const MARKER: &str = "[masked]";

/// A longer secret is matched in pieces of this size, so it is found in a line that was cut.
const PIECE: usize = u64::BITS as usize;

/// Replaces known secrets in text, however they are quoted, and also their lines and values.
///
/// Its hashes hold for one build of this program.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Masker {
    /// For the first bytes of each piece, a bit for each length that such a piece has.
    lengths: HashMap<u32, u64>,
    pieces: HashMap<u64, Margins>,
}

/// How many bytes before and after a piece are masked with it. Where a secret was cut, they are
/// what is left of the neighbouring pieces.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Margins(u8, u8);

impl Masker {
    pub fn add(&mut self, secret: &str) {
        self.add_value(secret);
        for part in parts::of_collection(secret) {
            self.add_value(&parts::with_line_breaks(part));
        }
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.mask_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(masked) => Cow::Owned(String::from_utf8_lossy(&masked).into_owned()),
        }
    }

    pub fn mask_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        if self.pieces.is_empty() {
            return Cow::Borrowed(text);
        }
        let unquoted = Unquoted::new(text);
        let (mut masked, mut copied) = (Vec::new(), 0);
        for secret in self.find(&unquoted.text) {
            masked.extend_from_slice(&text[copied..unquoted.offset_in_source(secret.start)]);
            masked.extend_from_slice(MARKER.as_bytes());
            copied = unquoted.offset_in_source(secret.end);
        }
        if masked.is_empty() {
            return Cow::Borrowed(text);
        }
        masked.extend_from_slice(&text[copied..]);
        Cow::Owned(masked)
    }

    /// Overlapping secrets merge into one range, so that no tail of either shows.
    fn find(&self, text: &[u8]) -> Vec<Range<usize>> {
        let mut found: Vec<Range<usize>> = Vec::new();
        for at in 0..text.len() {
            let known = head(&text[at..]).and_then(|head| self.lengths.get(&head));
            for length in set_bits(known.copied().unwrap_or(0)).map(|bit| bit + 1) {
                let piece = text.get(at..at + length).map(hash);
                let Some(&Margins(before, after)) = piece.and_then(|it| self.pieces.get(&it))
                else {
                    continue;
                };
                let mut range = widen(text, at..at + length, before.into(), after.into());
                while let Some(earlier) = found.pop_if(|earlier| earlier.end >= range.start) {
                    range = range.start.min(earlier.start)..range.end.max(earlier.end);
                }
                found.push(range);
            }
        }
        found
    }

    fn add_value(&mut self, value: &str) {
        self.add_quoted(value);
        if memchr::memchr2(b'\n', b'\r', value.as_bytes()).is_some() {
            for line in value.split(['\n', '\r']) {
                if line.trim().len() >= SHORTEST_SECRET_PART {
                    self.add_quoted(line);
                }
            }
        }
    }

    fn add_quoted(&mut self, quoted: &str) {
        let text = unquote(quoted);
        self.add_text(text.trim());
        // The engine composes the characters of its strings, but not those of the environment.
        if !text.is_ascii()
            && let Cow::Owned(composed) = ComposingNormalizerBorrowed::new_nfc().normalize(&text)
        {
            self.add_text(composed.trim());
        }
    }

    fn add_text(&mut self, text: &str) {
        if text.len() < SHORTEST_SECRET {
            return;
        }
        if text.len() <= PIECE {
            if quoting::begins_like_an_escape(text) {
                self.add_piece(unquote(&format!("\\{text}")).as_bytes(), Margins(0, 0));
            }
            return self.add_piece(text.as_bytes(), Margins(0, 0));
        }
        let last = text.len() - PIECE;
        for start in (0..last).step_by(PIECE).chain([last]) {
            let margins = Margins(start.min(PIECE) as u8, (last - start).min(PIECE) as u8);
            self.add_piece(&text.as_bytes()[start..start + PIECE], margins);
        }
    }

    fn add_piece(&mut self, piece: &[u8], margins: Margins) {
        if let Some(head) = head(piece) {
            *self.lengths.entry(head).or_default() |= 1 << (piece.len() - 1);
            let known = self.pieces.entry(hash(piece)).or_insert(margins);
            *known = Margins(known.0.min(margins.0), known.1.min(margins.1));
        }
    }
}

/// Adds margins to a range, and the rest of a character that they cut, but no line beside it.
fn widen(text: &[u8], range: Range<usize>, before: usize, after: usize) -> Range<usize> {
    let in_line = |byte: &&u8| **byte != b'\n';
    let (left, right) = (text[..range.start].iter().rev(), text[range.end..].iter());
    let start = range.start - left.take(before).take_while(in_line).count();
    let end = range.end + right.take(after).take_while(in_line).count();
    let is_boundary = |at: &usize| !matches!(text.get(*at), Some(0x80..0xc0));
    let start = (0..=start).rev().take(4).find(is_boundary).unwrap_or(start);
    start..(end..).take(4).find(is_boundary).unwrap_or(end)
}

fn head(text: &[u8]) -> Option<u32> {
    text.first_chunk().copied().map(u32::from_le_bytes)
}

fn hash(piece: &[u8]) -> u64 {
    let mut hasher = DefaultHasher::new();
    hasher.write(piece);
    hasher.finish()
}

fn set_bits(mut bits: u64) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lowest = (bits != 0).then_some(bits.trailing_zeros() as usize)?;
        bits &= bits - 1;
        Some(lowest)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(secrets: &[&str], text: &str) -> String {
        let mut masker = Masker::default();
        secrets.iter().for_each(|secret| masker.add(secret));
        masker.mask(text).into_owned()
    }

    #[test]
    fn masks_plain_escaped_and_partial_forms() {
        let secret = "first \"line\" <a>\nsecond line";
        assert_eq!(masked(&[secret], &format!("x {secret} y")), "x [masked] y");
        assert_eq!(
            masked(&[secret], r#"first \"line\" \u003ca\u003e\nsecond line"#),
            MARKER
        );
        assert_eq!(masked(&[secret], "out: second line"), "out: [masked]");
        assert_eq!(
            masked(&[r#"["alpha-key-1", "b"]"#], "alpha-key-1 b"),
            "[masked] b"
        );
    }

    #[test]
    fn masks_what_the_engine_requotes_and_leaves_the_quotes_around_it() {
        let secret = "a${b}%{c}\u{1}\u{a0}e\u{301}😀\\";
        for form in [
            r"a$${b}%%{c}\\u0001\\u00a0é😀",
            r"a${b}%{c}\x01\u00a0é\U0001f600",
            r"a${b}%{c}\u0001\u00a0e\u0301\ud83d\ude00",
        ] {
            let text = format!(r#"x[\"{form}\"]"#);
            assert_eq!(masked(&[secret], &text), r#"x[\"[masked]\"]"#);
        }
        assert_eq!(masked(&["token"], r"C:\token"), "C:[masked]");
    }

    #[test]
    fn masks_the_values_and_long_keys_of_a_map() {
        let map = r#"{ "user": "a\"b\\", long-bare-key = ["hunter2", 12345678, true] }"#;
        assert_eq!(
            masked(&[map], "user long-bare-key hunter2 12345678 true"),
            "user [masked] [masked] [masked] true"
        );
    }

    #[test]
    fn overlapping_secrets_leave_no_tail() {
        assert_eq!(
            masked(&["abcdef", "defghi", "bcde"], "-abcdefghi-"),
            "-[masked]-"
        );
    }

    #[test]
    fn masks_a_long_secret_whole_and_where_it_was_cut() {
        let secret: String = (0..1000).map(|n| format!("{n}é")).collect();
        assert_eq!(masked(&[&secret], &format!("<{secret}>")), "<[masked]>");
        assert_eq!(masked(&[&secret], &secret[3..300]), MARKER);
    }

    #[test]
    fn cuts_no_character_beside_a_part_of_a_secret() {
        let secret = ["a", "b", "c"].map(|it| it.repeat(PIECE)).concat();
        let text = format!("{0} {1} {0}", "é".repeat(33), "b".repeat(PIECE));
        assert_eq!(masked(&[&secret], &text), "é[masked]é");
    }

    #[test]
    fn leaves_text_alone_for_tiny_or_no_secrets() {
        assert_eq!(masked(&["", "1", " a "], "a 1"), "a 1");
    }
}
