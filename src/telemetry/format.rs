//! Writes a record as text or as a line of JSON.

use serde_json::Value;

use super::record::{LogRecord, Severity};
use crate::secret::printable;

/// Starts every line of a record but its first, so that no value can pose as another record.
const CONTINUATION: &str = "\n    ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Text,
    /// One flat object a line.
    Json,
    /// As `Json`, with the severities of Google Cloud Logging.
    Stackdriver,
}

impl Format {
    pub(super) fn render(self, record: &LogRecord) -> String {
        let time = humantime::format_rfc3339_millis(record.time).to_string();
        let severity = record.severity.name();
        match self {
            Self::Text => format!("{time} {:<7} {}\n", severity.to_uppercase(), text(record)),
            Self::Json => json(record, &time, &severity),
            Self::Stackdriver => {
                let severity = record.severity.max(Severity::Debug).name();
                json(record, &time, &severity.to_uppercase())
            }
        }
    }
}

/// The message and its fields. Values of several lines, such as stacks, follow as blocks.
pub fn text(record: &LogRecord) -> String {
    let mut line = printable(&record.message).replace('\n', CONTINUATION);
    let mut blocks = String::new();
    for (name, value) in &record.fields {
        match value {
            Value::String(text) if text.contains('\n') => {
                blocks += &format!("\n  {name}:{CONTINUATION}");
                blocks += &printable(text.trim_end()).replace('\n', CONTINUATION);
            }
            Value::String(text) if is_word(text) => line += &format!(" {name}={text}"),
            other => line += &format!(" {name}={}", printable(&other.to_string())),
        }
    }
    line + &blocks
}

fn is_word(text: &str) -> bool {
    let special = |c: char| c.is_whitespace() || c.is_control() || matches!(c, '"' | '=');
    !text.is_empty() && !text.contains(special)
}

fn json(record: &LogRecord, time: &str, severity: &str) -> String {
    let fixed = [
        ("time", time),
        ("severity", severity),
        ("target", record.target),
        ("message", &record.message),
    ];
    let member = |name: &str, value: &Value| format!("{}:{value}", Value::from(name));
    let mut members = Vec::from(fixed.map(|(name, text)| member(name, &text.into())));
    for (name, value) in &record.fields {
        members.push(if fixed.iter().any(|(taken, _)| taken == name) {
            member(&format!("field_{name}"), value)
        } else {
            member(name, value)
        });
    }
    format!("{{{}}}\n", members.join(","))
}

#[cfg(test)]
mod tests {
    use std::time::UNIX_EPOCH;

    use super::*;

    fn record() -> LogRecord {
        LogRecord {
            time: UNIX_EPOCH,
            severity: Severity::Critical,
            target: "t",
            message: "one\x1b[2J\ntwo".into(),
            fields: vec![
                ("stacks", "a\r\n\tb\n".into()),
                ("severity", "low key\u{9b}".into()),
                ("pid", 7.into()),
            ],
        }
    }

    #[test]
    fn text_indents_further_lines_and_escapes_control_characters() {
        assert_eq!(
            Format::Text.render(&record()),
            "1970-01-01T00:00:00.000Z CRITICAL one\\u{1b}[2J\n    \
             two severity=\"low key\\u{9b}\" pid=7\n  stacks:\n    a\\r\n    \tb\n"
        );
    }

    #[test]
    fn json_is_one_line_whose_own_keys_no_field_replaces() {
        for (format, severity) in [
            (Format::Json, "critical"),
            (Format::Stackdriver, "CRITICAL"),
        ] {
            let line = format.render(&record());
            assert_eq!(line.lines().count(), 1);
            let object: Value = line.parse().unwrap();
            assert_eq!(object["severity"], severity);
            assert_eq!(object["field_severity"], "low key\u{9b}");
            assert_eq!(object["stacks"], "a\r\n\tb\n");
        }
    }
}
