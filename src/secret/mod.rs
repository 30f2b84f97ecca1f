//! Makes text safe to show: without secrets, and without control over a terminal.

use std::{borrow::Cow, collections::BTreeSet};

use aho_corasick::{AhoCorasick, AhoCorasickKind};

use crate::limits;

const MARKER: &str = "[masked]";

/// The parts of a secret must be longer, as they are often no secret at all (`name: x`).
const SHORTEST_PART: usize = 8;

/// A longer secret is matched in pieces of this size, which keeps the automaton shallow and still
/// finds it in a line that was cut.
const PIECE: usize = 256;

/// Replaces known secrets in text, also where they are JSON-escaped or spread over lines.
#[derive(Clone, Default)]
pub struct Masker(Option<AhoCorasick>);

impl Masker {
    pub fn new(secrets: &[String]) -> Self {
        let mut patterns = BTreeSet::new();
        for form in secrets.iter().flat_map(|secret| forms(secret)) {
            let form = form.as_bytes();
            patterns.extend(form.chunks_exact(PIECE).map(<[u8]>::to_vec));
            patterns.insert(form[form.len().saturating_sub(PIECE)..].to_vec());
        }
        Self((!patterns.is_empty()).then(|| {
            AhoCorasick::builder()
                .kind(Some(AhoCorasickKind::NoncontiguousNFA))
                .build(patterns)
                .expect("a message's secrets fit an automaton")
        }))
    }

    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        match self.mask_bytes(text.as_bytes()) {
            Cow::Borrowed(_) => Cow::Borrowed(text),
            Cow::Owned(masked) => Cow::Owned(String::from_utf8_lossy(&masked).into_owned()),
        }
    }

    pub fn mask_bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        let Some(automaton) = &self.0 else {
            return Cow::Borrowed(text);
        };
        // Overlapping secrets merge into one range, so that no tail of either shows.
        let mut ranges: Vec<(usize, usize)> = Vec::new();
        for found in automaton.find_overlapping_iter(text) {
            let mut start = found.start();
            while let Some((earlier, _)) = ranges.pop_if(|(_, end)| *end >= start) {
                start = start.min(earlier);
            }
            ranges.push((start, found.end()));
        }
        if ranges.is_empty() {
            return Cow::Borrowed(text);
        }
        let (mut masked, mut copied) = (Vec::new(), 0);
        for (start, end) in ranges {
            masked.extend_from_slice(&text[copied..start]);
            masked.extend_from_slice(MARKER.as_bytes());
            copied = end;
        }
        masked.extend_from_slice(&text[copied..]);
        Cow::Owned(masked)
    }
}

/// The ways in which a secret turns up in an engine's output.
fn forms(secret: &str) -> BTreeSet<String> {
    let whole = Some(secret.trim()).filter(|whole| whole.len() >= limits::SHORTEST_SECRET);
    // A list, map or JSON document is printed value by value.
    let structured = secret.trim_start().starts_with(['[', '{']);
    let values = secret.split('"').skip(1).step_by(2).filter(|_| structured);
    let parts = secret.lines().chain(values).map(str::trim);
    let mut forms: BTreeSet<String> = whole
        .into_iter()
        .chain(parts.filter(|part| part.len() >= SHORTEST_PART))
        .map(str::to_owned)
        .collect();
    // A key in a resource's address is an HCL string, in which these would begin a template.
    let as_key = |form: &String| form.replace("${", "$${").replace("%{", "%%{");
    forms.extend(Vec::from_iter(forms.iter().map(as_key)));
    // Twice, because a JSON diagnostic quotes a command that is itself quoted.
    for _ in 0..2 {
        let escaped: Vec<String> = forms.iter().flat_map(|form| escapes(form)).collect();
        forms.extend(escaped);
    }
    forms
}

/// The text inside a JSON string, as most encoders write it and as Go's does.
fn escapes(text: &str) -> [String; 2] {
    let quoted = serde_json::Value::from(text).to_string();
    let plain = quoted[1..quoted.len() - 1].to_owned();
    let go = plain
        .replace('<', "\\u003c")
        .replace('>', "\\u003e")
        .replace('&', "\\u0026");
    [plain, go]
}

/// Escapes control characters other than newline and tab, which could drive a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let unsafe_char = |c: char| c.is_control() && !matches!(c, '\n' | '\t');
    if !text.contains(unsafe_char) {
        return Cow::Borrowed(text);
    }
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        if unsafe_char(c) {
            escaped.extend(c.escape_default());
        } else {
            escaped.push(c);
        }
    }
    Cow::Owned(escaped)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn masked(secrets: &[&str], text: &str) -> String {
        let secrets: Vec<_> = secrets.iter().map(|secret| secret.to_string()).collect();
        Masker::new(&secrets).mask(text).into_owned()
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
    fn overlapping_secrets_leave_no_tail() {
        assert_eq!(
            masked(&["abcdef", "defghi", "bcde"], "-abcdefghi-"),
            "-[masked]-"
        );
    }

    #[test]
    fn masks_a_long_secret_whole() {
        let secret: String = (0..1000).map(|n| format!("{n}é")).collect();
        assert_eq!(masked(&[&secret], &format!("<{secret}>")), "<[masked]>");
    }

    #[test]
    fn leaves_text_alone_for_tiny_or_no_secrets() {
        assert_eq!(masked(&["", "1", " a "], "a 1"), "a 1");
    }

    #[test]
    fn control_characters_become_text() {
        assert_eq!(printable("a\x1b[2J\r\n\tb"), "a\\u{1b}[2J\\r\n\tb");
    }
}
