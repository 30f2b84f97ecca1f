//! A position in source text, and the tokens that can be taken from it.

use super::tree::{Expr, Kind, Problem, Result};
use crate::limits;

pub struct Cursor<'a> {
    text: &'a str,
    pub at: usize,
    /// Where the latest token ended.
    end: usize,
    depth: usize,
    nodes: usize,
    /// Line ends separate items in bodies and objects, and are mere space in other brackets.
    lines_matter: bool,
    /// The text had invalid UTF-8, which is now U+FFFD. Only comments may hold any.
    pub lossy: bool,
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, lines_matter: bool) -> Self {
        Self {
            text,
            at: 0,
            end: 0,
            depth: 0,
            nodes: 0,
            lines_matter,
            lossy: false,
        }
    }

    pub fn rest(&self) -> &'a str {
        &self.text[self.at..]
    }

    pub fn advance(&mut self, bytes: usize) -> &'a str {
        let taken = &self.rest()[..bytes];
        self.at += bytes;
        self.end = self.at;
        taken
    }

    /// Moves to the next token and returns the text from there on.
    pub fn peek(&mut self) -> &'a str {
        self.skip(!self.lines_matter)
    }

    /// Like `peek`, but passes line ends even where they matter.
    pub fn peek_past_lines(&mut self) -> &'a str {
        self.skip(true)
    }

    fn skip(&mut self, lines: bool) -> &'a str {
        loop {
            let rest = &self.text.as_bytes()[self.at..];
            self.at += match rest {
                [b' ' | b'\t', ..] | [b'\r', b'\n', ..] => 1,
                [b'\n', ..] if lines => 1,
                [b'#', ..] | [b'/', b'/', ..] => memchr::memchr(b'\n', rest).unwrap_or(rest.len()),
                [b'/', b'*', inside @ ..] => match memchr::memmem::find(inside, b"*/") {
                    Some(length) => length + 4,
                    None => return self.rest(),
                },
                _ => return self.rest(),
            };
        }
    }

    /// Takes `token` if it comes next.
    pub fn eat(&mut self, token: &str) -> bool {
        let found = self.peek().starts_with(token);
        if found {
            self.advance(token.len());
        }
        found
    }

    pub fn expect(&mut self, token: &str, summary: &'static str) -> Result<()> {
        if self.eat(token) {
            return Ok(());
        }
        Err(self.unexpected(summary, &format!("`{token}`")))
    }

    pub fn identifier(&mut self) -> Option<&'a str> {
        let name = leading_identifier(self.peek());
        (!name.is_empty()).then(|| self.advance(name.len()))
    }

    pub fn expect_identifier(&mut self, summary: &'static str) -> Result<&'a str> {
        self.identifier()
            .ok_or_else(|| self.unexpected(summary, "a name"))
    }

    /// Takes `keyword` if it comes next as a whole word.
    pub fn eat_keyword(&mut self, keyword: &str) -> bool {
        leading_identifier(self.peek()) == keyword && self.eat(keyword)
    }

    /// Reads one level further in.
    pub fn nested<T>(&mut self, read: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth == limits::HCL_DEPTH {
            return Err(too_deep(self.at));
        }
        self.depth += 1;
        let result = read(self);
        self.depth -= 1;
        result
    }

    /// Reads what brackets enclose, which have their own rule for line ends.
    pub fn enclosed<T>(
        &mut self,
        lines_matter: bool,
        read: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let outside = std::mem::replace(&mut self.lines_matter, lines_matter);
        let result = read(self);
        self.lines_matter = outside;
        result
    }

    /// Counts one more piece of the tree.
    pub fn count(&mut self) -> Result<()> {
        self.nodes += 1;
        if self.nodes > limits::HCL_EXPRESSIONS {
            let detail = format!(
                "A file may hold {} expressions; split this one.",
                limits::HCL_EXPRESSIONS
            );
            return Err(Problem::new(self.at, "File too large", detail));
        }
        Ok(())
    }

    /// The expression that began at `start` and ended with the latest token.
    pub fn finish(&mut self, start: usize, kind: Kind) -> Result<Expr> {
        self.count()?;
        let span = start..self.end;
        Ok(Expr { span, kind })
    }

    pub fn unexpected(&self, summary: &'static str, wanted: &str) -> Problem {
        let found = match self.rest().chars().next() {
            None => "the end of the text".to_owned(),
            Some('\n') => "the end of the line".to_owned(),
            Some('/') if self.rest().starts_with("/*") => "a comment that never ends".to_owned(),
            Some(c) if c.is_ascii_graphic() => format!("`{c}`"),
            Some(c) => format!("the character U+{:04X}", u32::from(c)),
        };
        Problem::new(
            self.at,
            summary,
            format!("Expected {wanted}, but found {found}."),
        )
    }
}

pub fn too_deep(at: usize) -> Problem {
    let detail = format!(
        "Blocks and expressions may nest {} levels deep.",
        limits::HCL_DEPTH
    );
    Problem::new(at, "Nested too deeply", detail)
}

pub fn leading_identifier(text: &str) -> &str {
    if !text.starts_with(|c: char| c.is_alphabetic() || c == '_') {
        return "";
    }
    // Other scripts continue their words with marks that are not letters.
    let continues = |c: char| match c {
        'a'..='z' | 'A'..='Z' | '0'..='9' | '_' | '-' => true,
        _ => !c.is_ascii() && !c.is_whitespace() && c != char::REPLACEMENT_CHARACTER,
    };
    &text[..text.find(|c| !continues(c)).unwrap_or(text.len())]
}

pub fn is_identifier(text: &str) -> bool {
    !text.is_empty() && leading_identifier(text) == text
}
