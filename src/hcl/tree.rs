//! The tree that both syntaxes are read into.

use std::ops::Range;

use super::value::Value;

/// A mistake in the source. Only `detail` may quote it.
#[derive(Clone, Debug, PartialEq)]
pub struct Problem {
    /// The offset in bytes.
    pub at: usize,
    pub summary: &'static str,
    pub detail: String,
}

impl Problem {
    pub fn new(at: usize, summary: &'static str, detail: impl Into<String>) -> Self {
        Self {
            at,
            summary,
            detail: detail.into(),
        }
    }
}

pub type Result<T> = std::result::Result<T, Problem>;

#[derive(Debug, Default)]
pub struct Body {
    pub attributes: Vec<Attribute>,
    pub blocks: Vec<Block>,
}

impl Body {
    pub fn get(&self, name: &str) -> Option<&Expr> {
        let found = self.attributes.iter().find(|each| each.name == name);
        found.map(|attribute| &attribute.value)
    }

    pub fn blocks<'a>(&'a self, kind: &'a str) -> impl Iterator<Item = &'a Block> {
        self.blocks.iter().filter(move |block| block.kind == kind)
    }
}

#[derive(Debug)]
pub struct Attribute {
    pub name: String,
    pub value: Expr,
}

#[derive(Debug)]
pub struct Block {
    pub at: usize,
    pub kind: String,
    pub labels: Vec<String>,
    pub body: Body,
}

impl Block {
    pub fn first_label(&self) -> &str {
        self.labels.first().map_or("", String::as_str)
    }
}

#[derive(Clone, Debug)]
pub struct Expr {
    pub span: Range<usize>,
    pub kind: Kind,
}

#[derive(Clone, Debug)]
pub enum Kind {
    Literal(Value),
    /// Literal text or a template, as the attribute that holds it decides.
    JsonString(String),
    Template(Vec<Part>),
    Tuple(Vec<Expr>),
    Object(Vec<(Expr, Expr)>),
    Name(String),
    /// No function is ever called here, so the arguments are not kept.
    Call(String),
    Parenthesized(Box<Expr>),
    Traversal(Box<Expr>, Vec<Step>),
    Not(Box<Expr>),
    Negated(Box<Expr>),
    /// Operands and the operators between them, before precedence is applied.
    Operations(Vec<Expr>, Vec<&'static str>),
    /// Conditions with their results, and the result if none holds: `a ? b : c ? d : e`.
    Conditional(Vec<(Expr, Expr)>, Box<Expr>),
    For(Box<For>),
}

#[derive(Clone, Debug)]
pub enum Step {
    Attribute(String),
    Index(Expr),
    /// `.*`, which takes in only the attributes that follow it.
    AttributeSplat,
    /// `[*]`, which takes in every step that follows it.
    FullSplat,
}

#[derive(Clone, Debug)]
pub enum Part {
    Text(String),
    Interpolation(Expr),
    If(Expr, Vec<Part>, Vec<Part>),
    For(Loop, Vec<Part>),
}

/// `for key, value in collection`.
#[derive(Clone, Debug)]
pub struct Loop {
    pub key: Option<String>,
    pub value: String,
    pub collection: Expr,
}

#[derive(Clone, Debug)]
pub struct For {
    pub over: Loop,
    /// Present if the result is an object.
    pub key: Option<Expr>,
    pub value: Expr,
    pub grouped: bool,
    pub condition: Option<Expr>,
}
