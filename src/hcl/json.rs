//! Reads a file in Terraform's JSON syntax.

use serde::de::IgnoredAny;

use super::{
    cursor::Cursor,
    tree::{Attribute, Block, Body, Expr, Kind, Problem, Result},
    value::Value,
};
use crate::limits;

/// The blocks of a file, as far as `labels_of` knows them.
pub fn read_json(text: &str) -> Result<Body> {
    Builder::default().body("", root_members(text)?)
}

/// The members of a file that holds values only, as a variable file does.
pub fn read_json_values(text: &str) -> Result<Body> {
    Builder::default().body("values", root_members(text)?)
}

fn root_members(text: &str) -> Result<Vec<(Expr, Expr)>> {
    // With the syntax settled here, the reader below has only to find the values and their places.
    serde_json::from_str::<IgnoredAny>(text).map_err(|error| {
        let lines = text.split_inclusive('\n');
        let at = lines.take(error.line().saturating_sub(1)).map(str::len);
        Problem::new(at.sum(), "Invalid JSON", format!("{error}."))
    })?;
    members(Cursor::new(text, false).json_value()?)
}

/// JSON does not tell blocks from objects. This says which are blocks, and how many labels they have.
fn labels_of(parent: &str, name: &str) -> Option<usize> {
    match (parent, name) {
        ("", "resource" | "data" | "ephemeral" | "action") | ("check", "data") => Some(2),
        ("", "variable" | "provider" | "module" | "output" | "check")
        | ("terraform", "backend" | "state_store")
        | ("resource" | "removed", "provisioner") => Some(1),
        ("", _)
        | ("terraform", "required_providers" | "cloud" | "encryption")
        | ("language", "compatible_with") => Some(0),
        _ => None,
    }
}

/// Turns objects into blocks.
#[derive(Default)]
struct Builder {
    /// The bytes of kinds and labels so far.
    copied: usize,
}

impl Builder {
    fn body(&mut self, kind: &str, members: Vec<(Expr, Expr)>) -> Result<Body> {
        let mut body = Body::default();
        for (key, value) in members {
            let at = key.span.start;
            let name = into_text(key);
            match labels_of(kind, &name) {
                _ if name == "//" => {}
                Some(missing) => self.blocks(&name, at, &[], missing, value, &mut body.blocks)?,
                None => body.attributes.push(Attribute { name, value }),
            }
        }
        Ok(body)
    }

    fn blocks(
        &mut self,
        kind: &str,
        at: usize,
        labels: &[&str],
        missing: usize,
        value: Expr,
        found: &mut Vec<Block>,
    ) -> Result<()> {
        if missing > 0 {
            for (label, value) in members(value)? {
                let (at, label) = (label.span.start, into_text(label));
                let labels = [labels, &[&label]].concat();
                self.blocks(kind, at, &labels, missing - 1, value, found)?;
            }
            return Ok(());
        }
        for object in one_or_many(value) {
            self.copied += kind.len() + labels.iter().copied().map(str::len).sum::<usize>();
            if self.copied > limits::HCL_JSON_LABELS {
                let limit = limits::HCL_JSON_LABELS >> 20;
                let detail =
                    format!("The types and labels of a file's blocks may take {limit} MiB.");
                return Err(Problem::new(at, "File too large", detail));
            }
            found.push(Block {
                at,
                kind: kind.to_owned(),
                labels: labels.iter().copied().map(str::to_owned).collect(),
                body: self.body(kind, members(object)?)?,
            });
        }
        Ok(())
    }
}

fn one_or_many(value: Expr) -> Vec<Expr> {
    match value.kind {
        Kind::Tuple(items) => items,
        Kind::Literal(Value::Null) => Vec::new(),
        _ => vec![value],
    }
}

/// The members of an object, or of each object in an array.
fn members(value: Expr) -> Result<Vec<(Expr, Expr)>> {
    let mut all = Vec::new();
    for object in one_or_many(value) {
        let Kind::Object(members) = object.kind else {
            let detail = "A block is written as an object, or an array of objects.";
            let at = object.span.start;
            return Err(Problem::new(at, "Incorrect JSON value type", detail));
        };
        all.extend(members);
    }
    Ok(all)
}

fn into_text(key: Expr) -> String {
    match key.kind {
        Kind::JsonString(text) => text,
        _ => String::new(),
    }
}

impl Cursor<'_> {
    /// Moves past space and separators, which valid JSON has only where they belong.
    fn json_token(&mut self) -> Option<u8> {
        let rest = self.rest();
        let token = rest.trim_start_matches([' ', '\t', '\r', '\n', ',', ':']);
        self.advance(rest.len() - token.len());
        token.bytes().next()
    }

    fn json_value(&mut self) -> Result<Expr> {
        let first = self.json_token();
        let start = self.at;
        let kind = match first {
            Some(b'[') => Kind::Tuple(self.json_items(Self::json_value)?),
            Some(b'{') => Kind::Object(
                self.json_items(|cursor| Ok((cursor.json_value()?, cursor.json_value()?)))?,
            ),
            Some(b'"') => Kind::JsonString(self.json_string()),
            _ => Kind::Literal(self.json_word()),
        };
        self.finish(start, kind)
    }

    fn json_items<T>(&mut self, item: fn(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        self.advance(1);
        let mut items = Vec::new();
        while !matches!(self.json_token(), Some(b']' | b'}')) {
            items.push(self.nested(item)?);
        }
        self.advance(1);
        Ok(items)
    }

    fn json_string(&mut self) -> String {
        let bytes = self.rest().as_bytes();
        let mut end = 1;
        while bytes[end] != b'"' {
            end += 1 + usize::from(bytes[end] == b'\\');
        }
        let quoted = self.advance(end + 1);
        // Half a surrogate pair is no reason to refuse a file that Terraform takes.
        serde_json::from_str(quoted).unwrap_or_else(|_| quoted[1..end].to_owned())
    }

    fn json_word(&mut self) -> Value {
        let in_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
        match self.advance(self.rest().bytes().take_while(in_word).count()) {
            "true" => Value::Bool(true),
            "false" => Value::Bool(false),
            word => word.parse().map_or(Value::Null, Value::Number),
        }
    }
}
