//! Reads quoted strings and heredocs, with their interpolations and directives.

use super::{
    cursor::{Cursor, leading_identifier},
    tree::{Expr, Kind, Loop, Part, Problem, Result},
    value::Value,
};

/// A template before its directives are paired. In a heredoc, text is split into lines.
enum Token {
    Text(String),
    Interpolation(Expr),
    If(Expr),
    For(Loop),
    /// `else`, `endif` or `endfor`.
    End(&'static str),
}

#[derive(Default)]
struct Tokens {
    list: Vec<Token>,
    text: String,
    /// The latest sequence ended in `~}`.
    trim_next: bool,
}

impl Tokens {
    fn end_text(&mut self) {
        let mut text = std::mem::take(&mut self.text);
        let trim = std::mem::take(&mut self.trim_next);
        if !text.is_empty() {
            if trim {
                text = text.trim_start().to_owned();
            }
            self.list.push(Token::Text(text));
        }
    }

    /// Removes the indentation that all lines with content share, as `<<-` asks.
    fn unindent(&mut self) {
        let mut indented = Vec::new();
        let mut starts_line = true;
        for token in &mut self.list {
            let Token::Text(text) = token else {
                if starts_line {
                    return;
                }
                continue;
            };
            let ends_line = text.ends_with('\n');
            if starts_line && !(ends_line && text.trim_start().is_empty()) {
                indented.push(text);
            }
            starts_line = ends_line;
        }
        let indent = |text: &str| text.chars().take_while(|c| c.is_whitespace()).count();
        let shared = indented.iter().map(|text| indent(text)).min().unwrap_or(0);
        for text in indented {
            *text = text.chars().skip(shared).collect();
        }
    }
}

impl Cursor<'_> {
    pub(super) fn quoted(&mut self) -> Result<Kind> {
        let start = self.at;
        self.advance(1);
        let mut tokens = Tokens::default();
        loop {
            match self.rest().as_bytes() {
                [b'"', ..] => break,
                [] | [b'\n' | b'\r', ..] => {
                    let detail = "A quoted string ends on its line; use `\\n` or a heredoc.";
                    return Err(Problem::new(start, "Unterminated string", detail));
                }
                [b'\\', ..] => tokens.text.push(self.escape()?),
                _ => self.piece(&mut tokens)?,
            }
        }
        self.advance(1);
        tokens.end_text();
        self.template(start, tokens)
    }

    pub(super) fn heredoc(&mut self) -> Result<Kind> {
        let start = self.at;
        let indented = self.rest().starts_with("<<-");
        self.advance(2 + usize::from(indented));
        let marker = self.advance(leading_identifier(self.rest()).len());
        let line_end = ["\n", "\r\n"]
            .into_iter()
            .find(|end| !marker.is_empty() && self.rest().starts_with(end))
            .ok_or_else(|| self.unexpected("Invalid heredoc", "a marker and a new line"))?;
        self.advance(line_end.len());

        let mut tokens = Tokens::default();
        loop {
            let Some((line, _)) = self.rest().split_once('\n') else {
                let detail = format!("No whole line after this one holds only `{marker}`.");
                return Err(Problem::new(start, "Unterminated heredoc", detail));
            };
            if line.trim() == marker {
                self.advance(line.len());
                break;
            }
            self.heredoc_line(&mut tokens)?;
        }
        if indented {
            tokens.unindent();
        }
        self.template(start, tokens)
    }

    fn heredoc_line(&mut self, tokens: &mut Tokens) -> Result<()> {
        while !self.rest().is_empty() && !tokens.text.ends_with('\n') {
            self.piece(tokens)?;
        }
        tokens.end_text();
        self.count()
    }

    /// Reads a sequence, an escaped opening of one, or a run of plain text.
    fn piece(&mut self, tokens: &mut Tokens) -> Result<()> {
        let special = |byte: &u8| matches!(byte, b'$' | b'%' | b'"' | b'\\' | b'\n' | b'\r');
        let at = self.at;
        let text = match self.rest().as_bytes() {
            [b'$' | b'%', b'{', ..] => return self.sequence(tokens),
            [b'$', b'$', b'{', ..] | [b'%', b'%', b'{', ..] => &self.advance(3)[1..],
            rest => self.advance(rest.iter().position(special).unwrap_or(rest.len()).max(1)),
        };
        if self.lossy && text.contains(char::REPLACEMENT_CHARACTER) {
            let detail = "This string is not UTF-8; save the file as UTF-8.";
            return Err(Problem::new(at, "Invalid character encoding", detail));
        }
        tokens.text += text;
        Ok(())
    }

    /// Reads `${ ... }` or `%{ ... }`.
    fn sequence(&mut self, tokens: &mut Tokens) -> Result<()> {
        let interpolates = self.advance(2) == "${";
        tokens.end_text();
        if self.rest().starts_with('~') {
            self.advance(1);
            if let Some(Token::Text(before)) = tokens.list.last_mut() {
                before.truncate(before.trim_end().len());
            }
        }
        self.enclosed(false, |cursor| {
            tokens.list.push(if interpolates {
                Token::Interpolation(cursor.expression()?)
            } else {
                cursor.directive()?
            });
            tokens.trim_next = cursor.eat("~}");
            if tokens.trim_next {
                return Ok(());
            }
            cursor.expect("}", "Unclosed template sequence")
        })
    }

    fn directive(&mut self) -> Result<Token> {
        if self.eat_keyword("if") {
            return self.expression().map(Token::If);
        }
        if self.eat_keyword("for") {
            return self.loop_head().map(Token::For);
        }
        self.count()?;
        let end = ["else", "endif", "endfor"]
            .into_iter()
            .find(|keyword| self.eat_keyword(keyword));
        end.map(Token::End).ok_or_else(|| {
            let wanted = "`if`, `for`, `else`, `endif` or `endfor` (write `%%{` for plain text)";
            self.unexpected("Invalid template directive", wanted)
        })
    }

    fn escape(&mut self) -> Result<char> {
        let rest = self.rest();
        let code_point = |length: usize| {
            let digits = rest.get(2..length).filter(|all| !all.starts_with('+'))?;
            Some((
                char::from_u32(u32::from_str_radix(digits, 16).ok()?)?,
                length,
            ))
        };
        let escape = match rest.as_bytes().get(1) {
            Some(b'n') => Some(('\n', 2)),
            Some(b'r') => Some(('\r', 2)),
            Some(b't') => Some(('\t', 2)),
            Some(b'"') => Some(('"', 2)),
            Some(b'\\') => Some(('\\', 2)),
            Some(b'u') => code_point(6),
            Some(b'U') => code_point(10),
            _ => None,
        };
        let (character, length) = escape.ok_or_else(|| {
            let detail = "Write `\\\\` for a backslash.";
            Problem::new(self.at, "Invalid escape sequence", detail)
        })?;
        self.advance(length);
        Ok(character)
    }

    fn template(&mut self, start: usize, tokens: Tokens) -> Result<Kind> {
        let texts = tokens.list.iter().map(|token| match token {
            Token::Text(text) => Some(text.as_str()),
            _ => None,
        });
        if let Some(text) = texts.collect() {
            return Ok(Kind::Literal(Value::String(text)));
        }
        let (parts, _) = self.parts(start, &mut tokens.list.into_iter(), &[""])?;
        Ok(Kind::Template(parts))
    }

    /// Pairs directives up to one of `ends`, of which the empty one is the end of the template.
    fn parts(
        &mut self,
        start: usize,
        tokens: &mut std::vec::IntoIter<Token>,
        ends: &[&str],
    ) -> Result<(Vec<Part>, &'static str)> {
        let mut parts = Vec::new();
        loop {
            let token = tokens.next().unwrap_or(Token::End(""));
            let mut until = |ends: &[&str]| self.nested(|cursor| cursor.parts(start, tokens, ends));
            parts.push(match token {
                Token::Text(text) => Part::Text(text),
                Token::Interpolation(value) => Part::Interpolation(value),
                Token::For(over) => Part::For(over, until(&["endfor"])?.0),
                Token::If(condition) => match until(&["else", "endif"])? {
                    (then, "else") => Part::If(condition, then, until(&["endif"])?.0),
                    (then, _) => Part::If(condition, then, Vec::new()),
                },
                Token::End(end) if ends.contains(&end) => return Ok((parts, end)),
                Token::End(_) => {
                    let detail = "Each `if` needs its `endif`, and each `for` its `endfor`.";
                    return Err(Problem::new(start, "Unbalanced template directive", detail));
                }
            });
        }
    }
}
