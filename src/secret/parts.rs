//! The values inside a list, a map or a JSON document, which the engine prints one by one.

use std::iter;

use crate::limits;

/// The keys and values of a secret in JSON or HCL, as they are written and if they are long enough.
/// It reads no grammar, as a secret that the engine refuses must be masked too.
pub fn of_collection(secret: &str) -> impl Iterator<Item = &str> {
    let is_collection = secret.trim_start().starts_with(['[', '{']);
    let mut rest = if is_collection { secret } else { "" };
    let separates = |c: char| c.is_whitespace() || "[]{}(),:=".contains(c);
    iter::from_fn(move || {
        loop {
            rest = rest.trim_start_matches(separates);
            let (part, is_string_value);
            if let Some(string) = rest.strip_prefix('"') {
                (part, rest) = split_string(string);
                is_string_value = !rest.trim_start().starts_with([':', '=']);
            } else if rest.is_empty() {
                return None;
            } else {
                let end = rest.find(|c| separates(c) || c == '"');
                (part, rest) = rest.split_at(end.unwrap_or(rest.len()));
                is_string_value = false;
            }
            if is_string_value || part.len() >= limits::SHORTEST_SECRET_PART {
                return Some(part);
            }
        }
    })
}

/// Turns the escapes of line breaks in a part into the breaks, and leaves all others.
pub fn with_line_breaks(part: &str) -> String {
    const BACKSLASH: &str = r"\\";
    let unescape = |text: &str| text.replace(r"\n", "\n").replace(r"\r", "\r");
    Vec::from_iter(part.split(BACKSLASH).map(unescape)).join(BACKSLASH)
}

/// What comes before the closing quote, and what after it.
fn split_string(text: &str) -> (&str, &str) {
    let is_escaped = |at: usize| (at - text[..at].trim_end_matches('\\').len()) % 2 == 1;
    match memchr::memchr_iter(b'"', text.as_bytes()).find(|at| !is_escaped(*at)) {
        Some(end) => (&text[..end], &text[end + 1..]),
        None => (text, ""),
    }
}
