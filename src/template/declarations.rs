//! Collects `variable` blocks as Parse reports them, merging overrides as Terraform does.

use std::collections::HashMap;

use super::source::Source;
use crate::{
    hcl::{Block, Budget, Expr, Kind, Problem, Value},
    proto::TemplateVariable,
};

#[derive(Default)]
pub struct Declarations {
    /// In the order of their blocks.
    pub variables: Vec<TemplateVariable>,
    /// Each name's place in `variables`, and the file that declares it.
    known: HashMap<String, (usize, String)>,
    budget: Budget,
}

impl Declarations {
    pub fn add(&mut self, source: &Source, block: &Block) -> Result<(), Problem> {
        let [name] = block.labels.as_slice() else {
            let detail = "A `variable` block has one label, its name.";
            return Err(Problem::new(block.at, "Invalid variable block", detail));
        };
        let index = match (self.known.get(name), source.is_override()) {
            (Some((index, _)), true) => *index,
            (None, false) => self.declare(source, name),
            (Some((_, file)), false) => {
                let detail = format!("`{name}` is already declared in {file}.");
                return Err(Problem::new(block.at, "Duplicate variable", detail));
            }
            (None, true) => {
                let detail = format!("No other file declares `{name}`.");
                return Err(Problem::new(block.at, "No variable to override", detail));
            }
        };
        merge(&mut self.variables[index], source, block, &mut self.budget)
    }

    fn declare(&mut self, source: &Source, name: &str) -> usize {
        let index = self.variables.len();
        self.known
            .insert(name.to_owned(), (index, source.name.clone()));
        self.variables.push(TemplateVariable {
            name: name.to_owned(),
            required: true,
            ..TemplateVariable::default()
        });
        index
    }
}

fn merge(
    variable: &mut TemplateVariable,
    source: &Source,
    block: &Block,
    budget: &mut Budget,
) -> Result<(), Problem> {
    if let Some(old_style) = block.body.blocks("default").next() {
        let detail = "`default` is an argument; write `default = { ... }`.";
        return Err(Problem::new(old_style.at, "Unsupported block", detail));
    }
    if let Some(expr) = block.body.get("type") {
        variable.r#type = match &expr.kind {
            Kind::Literal(Value::String(text)) | Kind::JsonString(text) => text.clone(),
            _ => source.text_of(expr).to_owned(),
        };
    }
    if let Some(expr) = block.body.get("description") {
        variable.description =
            constant(expr, budget, Value::to_text, "`description` is a string.")?;
    }
    if let Some(expr) = block.body.get("sensitive") {
        variable.sensitive = constant(
            expr,
            budget,
            Value::to_bool,
            "`sensitive` is true or false.",
        )?;
    }
    if let Some(expr) = block.body.get("default") {
        // The protocol has no null, and an empty default would read as an empty string.
        (variable.default_value, variable.required) = match expr.evaluate(budget)? {
            Value::Null => (String::new(), true),
            Value::String(text) => (text, false),
            other => (other.to_json(), false),
        };
    }
    Ok(())
}

fn constant<T: Default>(
    expr: &Expr,
    budget: &mut Budget,
    convert: fn(&Value) -> Option<T>,
    rule: &str,
) -> Result<T, Problem> {
    match expr.evaluate(budget)? {
        Value::Null => Ok(T::default()),
        value => {
            convert(&value).ok_or_else(|| Problem::new(expr.span.start, "Unsuitable value", rule))
        }
    }
}
