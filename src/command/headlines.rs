//! The first few errors of a command, a line each, for the error that ends its request.

use crate::process::Stream;

const MAX_HEADLINES: usize = 3;
const MAX_HEADLINE: usize = 1000;

/// A headline is an error's summary and the start of its detail.
#[derive(Default)]
pub struct Headlines {
    all: Vec<String>,
    last: Progress,
}

#[derive(Default, PartialEq)]
enum Progress {
    Summary,
    Detail,
    #[default]
    Complete,
}

impl Headlines {
    /// Takes the next line of error output.
    pub fn note(&mut self, stream: Stream, line: &str) {
        let line = line.strip_prefix("│ ").unwrap_or(line);
        let line = &line[..line.floor_char_boundary(MAX_HEADLINE)];
        let quotes_source = line.is_empty()
            || line.starts_with([' ', '│'])
            || (stream == Stream::Stdout && line.starts_with("on "));
        if let Some(summary) = line.strip_prefix("Error: ") {
            self.last = Progress::Complete;
            let is_known = self.all.iter().any(|known| known.starts_with(summary));
            if self.all.len() < MAX_HEADLINES && !is_known {
                self.all.push(summary.to_owned());
                self.last = Progress::Summary;
            }
        } else if line.starts_with('╵') || line.starts_with("Warning: ") {
            self.last = Progress::Complete;
        } else if !quotes_source {
            self.add_detail(stream, line);
        }
    }

    /// In `-json` output a line is a paragraph, and the first is enough. On stderr the engine
    /// wraps its sentences, so all of them are joined.
    fn add_detail(&mut self, stream: Stream, line: &str) {
        let separator = match self.last {
            Progress::Summary => ": ",
            Progress::Detail => " ",
            Progress::Complete => return,
        };
        if let Some(headline) = self.all.last_mut() {
            headline.extend([separator, line]);
            self.last = match stream {
                Stream::Stderr if headline.len() < MAX_HEADLINE => Progress::Detail,
                _ => Progress::Complete,
            };
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.all.iter().map(String::as_str)
    }
}
