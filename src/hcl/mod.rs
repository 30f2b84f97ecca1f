//! Reads HCL, native or JSON, into one tree that remembers where each part was written.
//!
//! The grammar is small, and the crates for it reject files that Terraform accepts: duplicate
//! object keys, a `? :` over several lines in a `for`, a heredoc line that begins with the marker.
//!
//! Chains of operators, conditions and steps are lists, so a tree is never deeper than the
//! brackets of its source, and those are limited. Whatever walks a tree may therefore recurse.

mod cursor;
mod evaluate;
mod expression;
mod json;
mod number;
mod operators;
mod strings;
mod structure;
mod tree;
mod value;

pub use cursor::is_identifier;
pub use evaluate::{Budget, NOT_CONSTANT, UNSUITABLE};
pub use expression::read_expression;
pub use json::{read_json, read_json_values};
pub use structure::read_native;
pub use tree::{Attribute, Block, Body, Expr, Kind, Problem, Step};
pub use value::{Value, quoted};

#[cfg(test)]
pub mod tests;
