//! Undoes quoting, so that a secret reads the same however often the engine has quoted it.
//!
//! An address quotes its key as HCL, `local-exec` its command as Go, and `-json` both again. Each
//! round only doubles backslashes, doubles the sign of `${` and `%{`, and spells characters as
//! escapes. So a run of backslashes is read as one, and a run of signs before a brace as one sign.

/// The text without its quoting, and the way back to where each byte came from.
pub struct Unquoted {
    pub text: Vec<u8>,
    /// The end of each escape, here and in the source.
    escapes: Vec<(usize, usize)>,
}

impl Unquoted {
    pub fn new(source: &[u8]) -> Self {
        let mut escapes = Vec::new();
        let text = read(source, |here, there| escapes.push((here, there)));
        Self { text, escapes }
    }

    pub fn offset_in_source(&self, offset: usize) -> usize {
        let earlier = self.escapes.partition_point(|(end, _)| *end <= offset);
        let (here, there) = self.escapes[..earlier].last().unwrap_or(&(0, 0));
        there + (offset - here)
    }
}

pub fn unquote(source: &str) -> String {
    String::from_utf8(read(source.as_bytes(), |_, _| {})).expect("only whole characters change")
}

/// Whether a backslash before this text would change how it reads.
pub fn begins_like_an_escape(text: &str) -> bool {
    escape(text.as_bytes()).is_some()
}

fn read(source: &[u8], mut escape_ended: impl FnMut(usize, usize)) -> Vec<u8> {
    let (mut text, mut rest) = (Vec::with_capacity(source.len()), source);
    while let Some(plain) = memchr::memchr3(b'\\', b'$', b'%', rest) {
        text.extend_from_slice(&rest[..plain]);
        let sign = rest[plain];
        let count = rest[plain..].iter().take_while(|it| **it == sign).count();
        rest = &rest[plain + count..];
        if sign != b'\\' {
            let count = if rest.starts_with(b"{") { 1 } else { count };
            text.resize(text.len() + count, sign);
        } else if let Some((character, length)) = escape(rest) {
            text.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
            rest = &rest[length..];
        } else {
            // What follows a secret is often `\"`, and its backslash is no part of the secret.
            let literal = usize::from(rest.first().is_some_and(|it| !b"$%".contains(it)));
            text.extend_from_slice(&rest[..literal]);
            rest = &rest[literal..];
        }
        escape_ended(text.len(), source.len() - rest.len());
    }
    text.extend_from_slice(rest);
    text
}

/// The character that this text stands for after a backslash, and how many bytes spell it.
fn escape(text: &[u8]) -> Option<(char, usize)> {
    let (code, length) = match text.first()? {
        b'a' => (0x07, 1),
        b'b' => (0x08, 1),
        b't' => (0x09, 1),
        b'n' => (0x0a, 1),
        b'v' => (0x0b, 1),
        b'f' => (0x0c, 1),
        b'r' => (0x0d, 1),
        b'x' => (hex(text.get(1..3)?)?, 3),
        b'U' => (hex(text.get(1..9)?)?, 9),
        b'u' => match hex(text.get(1..5)?)? {
            high @ 0xd800..0xdc00 => return surrogate_pair(high, text),
            code => (code, 5),
        },
        _ => return None,
    };
    Some((char::from_u32(code)?, length))
}

/// JSON's spelling of a character beyond 16 bits, such as `ud83d\ude00`.
fn surrogate_pair(high: u32, text: &[u8]) -> Option<(char, usize)> {
    let second = 5 + text[5..].iter().take_while(|it| **it == b'\\').count();
    let low = hex(text.get(second..second + 5)?.strip_prefix(b"u")?)?;
    let character = char::decode_utf16([high as u16, low as u16]).next()?.ok()?;
    Some((character, second + 5))
}

fn hex(digits: &[u8]) -> Option<u32> {
    let add = |sum: u32, digit: &u8| Some(sum << 4 | char::from(*digit).to_digit(16)?);
    digits.iter().try_fold(0, add)
}

#[cfg(test)]
mod tests {
    use proptest::{
        prelude::*,
        test_runner::{Config, RngSeed},
    };

    use super::*;

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), cases: 2000, failure_persistence: None, ..Config::default() })]

        #[test]
        fn quoting_does_not_change_how_a_text_reads(text in r#"[\\$%{"nux0aé\n\x01]{0,12}"#) {
            let json = |text: &str| serde_json::Value::from(text).to_string();
            let hcl = json(&text).replace("${", "$${").replace("%{", "%%{");
            let expected = format!("\"\"{}\"\"", unquote(&text));
            prop_assert_eq!(unquote(&json(&hcl)), expected);
        }

        #[test]
        fn offsets_stay_in_order_and_in_the_source(source in r#"(\\|\$|\{|ud83d|ude00|xe9|n|é){0,9}"#) {
            let unquoted = Unquoted::new(source.as_bytes());
            let offsets: Vec<_> = (0..=unquoted.text.len()).map(|at| unquoted.offset_in_source(at)).collect();
            prop_assert!(offsets.is_sorted());
            prop_assert_eq!(offsets.last(), Some(&source.len()));
        }
    }
}
