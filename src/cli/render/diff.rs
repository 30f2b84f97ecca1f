//! Colours the diff that the engine prints. The engine's own colours could not be told from a template's.

use anstyle::Style;

use super::format::{BOLD, GREEN, RED, YELLOW};
use crate::secret::printable;

const FORCES: &str = "# forces replacement";

/// From the start of the name that a heredoc is given to, its signs stand this much further right.
const HEREDOC_SIGN: usize = 2;

pub fn coloured(diff: &str) -> String {
    // The column of the current heredoc's name, which is also that of its end.
    let mut heredoc = None;
    let mut text = String::new();
    for line in printable(diff).trim_matches('\n').lines() {
        let content = line.trim_start_matches(' ');
        let indent = line.len() - content.len();
        let sign = sign(content).filter(|_| heredoc.is_none_or(|at| indent == at + HEREDOC_SIGN));
        let style = match (sign, heredoc) {
            (Some((_, style)), _) => style,
            (None, None) if indent <= 2 && content.starts_with("# ") => BOLD,
            _ => Style::new(),
        };
        heredoc = match heredoc {
            Some(at) if indent <= at && content.starts_with("EOT") => None,
            None if line.trim_end_matches(FORCES).trim_end().ends_with("<<-EOT") => {
                Some(indent + sign.map_or(0, |(sign, _)| sign.len()))
            }
            same => same,
        };
        text += &match line.strip_suffix(FORCES) {
            Some(line) => format!("{style}{line}{style:#}{RED}{FORCES}{RED:#}\n"),
            None => format!("{style}{line}{style:#}\n"),
        };
    }
    text
}

fn sign(content: &str) -> Option<(&'static str, Style)> {
    let signs = [
        ("+ ", GREEN),
        ("- ", RED),
        ("~ ", YELLOW),
        ("-/+ ", RED),
        ("+/- ", RED),
    ];
    signs
        .into_iter()
        .find(|(sign, _)| content.starts_with(sign))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_engines_signs_choose_a_colour() {
        let plain = Style::new();
        let lines = [
            (BOLD, "  # a.b will be updated in-place"),
            (YELLOW, "      ~ list = <<-EOT"),
            (plain, "            - kept"),
            (plain, "            EOT"),
            (RED, "          - + old"),
            (GREEN, "          + - new"),
            (plain, "        EOT"),
            (GREEN, "      + next = 1"),
        ];
        let diff = lines.map(|(_, line)| line).join("\n");
        let expected = lines.map(|(style, line)| format!("{style}{line}{style:#}\n"));
        assert_eq!(coloured(&diff), expected.concat());
    }
}
