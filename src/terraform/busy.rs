//! Recognises "text file busy" in init's error output.

use std::{collections::BTreeSet, path::PathBuf};

pub const PHRASE: &str = "text file busy";

/// The files that the output calls busy, or `None` if it does not speak of any.
///
/// The paths are the engine's word, and a template can make it say anything.
pub fn find(errors: &str) -> Option<BTreeSet<PathBuf>> {
    let text = unwrap_lines(errors);
    let mut before: Vec<&str> = text.split(PHRASE).collect();
    before.pop();
    let paths = before.iter().filter_map(|text| {
        let text = text.strip_suffix(": ")?;
        let after = |verb: &str| text.rfind(verb).map(|at| at + verb.len());
        let start = [": open ", "fork/exec "]
            .into_iter()
            .filter_map(after)
            .max();
        Some(PathBuf::from(&text[start.or_else(|| after("open "))?..]))
    });
    (!before.is_empty()).then(|| paths.collect())
}

/// Undoes the wrapping of plain output, with the colour codes and margin that may come with it.
pub fn unwrap_lines(text: &str) -> String {
    let plain = anstream::adapter::strip_str(text).to_string();
    let words = plain.split_whitespace().filter(|word| *word != "│");
    words.collect::<Vec<_>>().join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_path_however_the_line_is_wrapped() {
        for ending in [
            "text file busy",
            "text file\nbusy",
            "text\n\x1b[31m│\x1b[0m \x1b[0mfile busy",
        ] {
            let errors =
                format!("Error while installing a/b v1.0.0: open\n/my cache/p_v1:\n{ending}\n");
            assert_eq!(find(&errors), Some(["/my cache/p_v1".into()].into()));
        }
    }

    #[test]
    fn the_phrase_counts_without_a_path_and_nothing_else_does() {
        assert_eq!(find("text file busy"), Some(BTreeSet::new()));
        assert_eq!(find("open /a: permission denied"), None);
    }
}
