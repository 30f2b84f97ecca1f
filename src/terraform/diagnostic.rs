//! Lays a `-json` diagnostic out as the engine would print it, without colour or wrapping.

use serde::Deserialize;

use crate::proto;

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Diagnostic {
    pub severity: String,
    pub summary: String,
    detail: String,
    address: String,
    range: Option<Range>,
    snippet: Option<Snippet>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Range {
    filename: String,
    start: Position,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Position {
    line: u64,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Snippet {
    context: Option<String>,
    code: String,
    start_line: u64,
    values: Option<Vec<Value>>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
struct Value {
    traversal: String,
    statement: String,
}

impl Diagnostic {
    /// If it is about a file in a folder of this name, drops the quoted source and the way there.
    pub fn hide_source_of(&mut self, folder: &str) {
        if let Some(range) = &mut self.range
            && let Some((_, name)) = range.filename.rsplit_once(&format!("/{folder}/"))
        {
            (range.filename, self.snippet) = (name.to_owned(), None);
        }
    }

    pub fn to_proto(&self) -> proto::Diagnostic {
        let place = self.range.as_ref();
        proto::Diagnostic {
            severity: self.severity.clone(),
            summary: self.summary.clone(),
            detail: self.detail.clone(),
            address: self.address.clone(),
            file: place.map(|it| it.filename.clone()).unwrap_or_default(),
            line: place.map_or(0, |it| it.start.line.try_into().unwrap_or(0)),
        }
    }

    /// Everything below the summary.
    pub fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        if let Some(Range { filename, start }) = &self.range {
            let context = self.snippet.as_ref().and_then(|it| it.context.as_ref());
            let context = context.map_or_else(String::new, |context| format!(", in {context}"));
            lines.push(format!("on {filename} line {}{context}:", start.line));
            match &self.snippet {
                Some(snippet) => lines.extend(snippet.lines()),
                None => lines.push("  (source code not available)".into()),
            }
            lines.push(String::new());
        }
        lines.extend(self.detail.split('\n').map(str::to_owned));
        lines
    }
}

/// The errors in the output of a command that has no `-json`.
pub fn errors_in(text: &str) -> Vec<proto::Diagnostic> {
    let mut found: Vec<proto::Diagnostic> = Vec::new();
    for line in text.lines() {
        let line = line.strip_prefix("│ ").unwrap_or(line);
        if let Some(summary) = line.strip_prefix("Error: ") {
            found.push(proto::Diagnostic {
                severity: "error".into(),
                summary: summary.into(),
                ..proto::Diagnostic::default()
            });
        } else if let Some(last) = found.last_mut() {
            match line
                .strip_prefix("  on ")
                .and_then(|place| place.split_once(" line "))
            {
                Some((file, rest)) if last.file.is_empty() => {
                    let number = rest.split([',', ':']).next().and_then(|it| it.parse().ok());
                    (last.file, last.line) = (file.into(), number.unwrap_or(0));
                }
                // The quoted source is indented, and the detail is wrapped.
                _ if line.starts_with([' ', '│', '╵', '╷']) => {}
                _ => last
                    .detail
                    .extend([if last.detail.is_empty() { "" } else { " " }, line]),
            }
        }
    }
    found
}

impl Snippet {
    fn lines(&self) -> Vec<String> {
        let mut lines = Vec::new();
        for (text, offset) in self.code.split('\n').zip(0..) {
            let number = self.start_line.saturating_add(offset);
            lines.push(format!("  {number}: {}", text.trim_end_matches('\r')));
        }
        let mut values: Vec<_> = self.values.iter().flatten().collect();
        values.sort_by_key(|value| &value.traversal);
        if !values.is_empty() {
            lines.push(format!("    ├{}", "─".repeat(16)));
        }
        for value in values {
            lines.push(format!("    │ {} {}", value.traversal, value.statement));
        }
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shows_source_values_and_detail() {
        let json = r#"{"detail": "One.\nTwo.", "range": {"filename": "main.tf", "start": {"line": 9}},
            "snippet": {"context": "locals", "code": "a = [\nb]", "start_line": 9, "values": [
                {"traversal": "var.z", "statement": "is 1"}, {"traversal": "var.a", "statement": "is 2"}]}}"#;
        let lines = serde_json::from_str::<Diagnostic>(json).unwrap().lines();
        let expected = [
            "on main.tf line 9, in locals:",
            "  9: a = [",
            "  10: b]",
            "    ├────────────────",
            "    │ var.a is 2",
            "    │ var.z is 1",
            "",
            "One.",
            "Two.",
        ];
        assert_eq!(lines, expected);
    }
}
