//! Reads the blocks and attributes of a file in native syntax.

use std::collections::HashSet;

use super::{
    cursor::Cursor,
    tree::{Attribute, Block, Body, Kind, Problem, Result},
    value::Value,
};

/// Reads up to the first mistake, and returns the top-level blocks that were whole by then.
///
/// In a `lossy` text U+FFFD stands for invalid bytes, which the engines allow only in comments.
pub fn read_native(text: &str, lossy: bool) -> (Body, Option<Problem>) {
    let mut cursor = Cursor::new(text, true);
    cursor.lossy = lossy;
    let mut body = Body::default();
    let problem = cursor.items(&mut body).err().or_else(|| {
        let stray = !cursor.rest().is_empty();
        stray.then(|| cursor.unexpected(NO_ITEM, "a name"))
    });
    (body, problem)
}

const NO_ITEM: &str = "Argument or block definition required";

impl Cursor<'_> {
    /// Reads lines until a closing brace or the end of the text.
    fn items(&mut self, body: &mut Body) -> Result<()> {
        let mut names = HashSet::new();
        while !matches!(self.peek_past_lines().as_bytes(), [] | [b'}', ..]) {
            let at = self.at;
            let name = self.expect_identifier(NO_ITEM)?;
            if !self.eat("=") {
                body.blocks.push(self.block(at, name)?);
            } else if names.insert(name) {
                body.attributes.push(self.attribute(name)?);
            } else {
                let detail = format!("`{name}` is already set in this block.");
                return Err(Problem::new(at, "Attribute redefined", detail));
            }
            if !self.eat("\n") && !self.rest().is_empty() {
                return Err(self.unexpected("Missing newline", "the end of the line"));
            }
        }
        Ok(())
    }

    fn attribute(&mut self, name: &str) -> Result<Attribute> {
        Ok(Attribute {
            name: name.to_owned(),
            value: self.expression()?,
        })
    }

    fn block(&mut self, at: usize, kind: &str) -> Result<Block> {
        let mut labels = Vec::new();
        while !self.eat("{") {
            labels.push(self.label()?);
        }
        self.count()?;
        let mut body = Body::default();
        if self.eat("\n") {
            self.nested(|cursor| cursor.items(&mut body))?;
        } else if let Some(name) = self.identifier() {
            self.expect("=", "Invalid single-line block")?;
            body.attributes.push(self.attribute(name)?);
        }
        if self.peek().is_empty() {
            let detail = format!("This `{kind}` block has no closing brace.");
            return Err(Problem::new(at, "Unclosed configuration block", detail));
        }
        self.expect("}", "Invalid single-line block")?;
        Ok(Block {
            at,
            kind: kind.to_owned(),
            labels,
            body,
        })
    }

    fn label(&mut self) -> Result<String> {
        self.count()?;
        if let Some(name) = self.identifier() {
            return Ok(name.to_owned());
        }
        if !self.rest().starts_with('"') {
            return Err(self.unexpected("Invalid block definition", "`=`, a label or `{`"));
        }
        let at = self.at;
        match self.quoted()? {
            Kind::Literal(Value::String(label)) => Ok(label),
            _ => Err(Problem::new(
                at,
                "Invalid block label",
                "A label is plain text, without `${` or `%{`.",
            )),
        }
    }
}
