//! Reads the part of the DOT language that the engines write.
//!
//! It is read by hand because the crates for DOT are under the GPL or state no licence.

use std::collections::HashMap;

use crate::terraform::address::split_quoted;

#[derive(Debug, thiserror::Error)]
pub enum GraphError {
    #[error("the engine printed no graph")]
    Missing,
    #[error("cannot read line {line} of the engine's graph: expected {expected}")]
    Syntax { line: usize, expected: &'static str },
}

/// The names of the nodes, still escaped, and the edges as positions among them.
#[derive(Default)]
pub struct Digraph<'a> {
    pub nodes: Vec<&'a str>,
    pub edges: Vec<(usize, usize)>,
    positions: HashMap<&'a str, usize>,
}

impl<'a> Digraph<'a> {
    fn node(&mut self, name: &'a str) -> usize {
        *self.positions.entry(name).or_insert_with(|| {
            self.nodes.push(name);
            self.nodes.len() - 1
        })
    }
}

/// Reads the first graph in the text. The engines print warnings to the same stream.
pub fn read(text: &str) -> Result<Digraph<'_>, GraphError> {
    let (start, keyword) = text
        .match_indices("digraph")
        .find(|&(at, _)| at == 0 || text[..at].ends_with('\n'))
        .ok_or(GraphError::Missing)?;
    let rest = &text[start + keyword.len()..];
    let mut reader = Reader { text, rest };
    let mut digraph = Digraph::default();
    reader.opening()?;
    let mut depth = 1_usize;
    while depth > 0 {
        if reader.take("}") {
            depth -= 1;
        } else if reader.take("{") {
            depth += 1;
        } else if reader.take("subgraph ") {
            reader.opening()?;
            depth += 1;
        } else {
            reader.statement(&mut digraph)?;
        }
    }
    Ok(digraph)
}

struct Reader<'a> {
    text: &'a str,
    rest: &'a str,
}

impl<'a> Reader<'a> {
    /// Reads the optional name and the brace that begin a graph or subgraph.
    fn opening(&mut self) -> Result<(), GraphError> {
        if self.take("{") {
            return Ok(());
        }
        self.name()?;
        self.expect("{")
    }

    /// Reads a setting, a node or a chain of edges.
    fn statement(&mut self, digraph: &mut Digraph<'a>) -> Result<(), GraphError> {
        let name = self.name()?;
        if self.take("=") {
            return self.name().map(drop);
        }
        let mut from = digraph.node(name);
        while self.take("->") {
            let to = digraph.node(self.name()?);
            digraph.edges.push((from, to));
            from = to;
        }
        if self.take("[") {
            while !self.take("]") {
                self.name()?;
                self.expect("=")?;
                self.name()?;
            }
        }
        Ok(())
    }

    fn name(&mut self) -> Result<&'a str, GraphError> {
        let (name, rest) = if self.take("\"") {
            split_quoted(self.rest).ok_or_else(|| self.error("a closing quote"))?
        } else {
            let ends = |c: char| !(c.is_alphanumeric() || matches!(c, '_' | '.'));
            match self.rest.find(ends).unwrap_or(self.rest.len()) {
                0 => return Err(self.error("a name")),
                end => self.rest.split_at(end),
            }
        };
        self.rest = rest;
        Ok(name)
    }

    /// Skips separators, and then the token if it comes next.
    fn take(&mut self, token: &str) -> bool {
        self.rest = self
            .rest
            .trim_start_matches([' ', '\t', '\r', '\n', ';', ',']);
        let after = self.rest.strip_prefix(token);
        self.rest = after.unwrap_or(self.rest);
        after.is_some()
    }

    fn expect(&mut self, token: &'static str) -> Result<(), GraphError> {
        if self.take(token) {
            Ok(())
        } else {
            Err(self.error(token))
        }
    }

    fn error(&self, expected: &'static str) -> GraphError {
        let read = &self.text[..self.text.len() - self.rest.len()];
        let line = 1 + read.matches('\n').count();
        GraphError::Syntax { line, expected }
    }
}
