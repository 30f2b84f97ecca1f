//! Collects `variable` blocks as Parse reports them, merging overrides as Terraform does.

use std::collections::HashMap;

use super::{outline::Notation, source::Source};
use crate::{
    hcl::{Block, Budget, Expr, Kind, Problem, UNSUITABLE, Value},
    proto::TemplateVariable,
};

#[derive(Default)]
pub struct Declarations {
    /// In the order of their blocks.
    variables: Vec<Declared>,
    /// Each name's place in `variables`, and the file that declares it.
    known: HashMap<String, (usize, String)>,
    budget: Budget,
}

/// An override can change the type or the default alone, and the default's text depends on both.
struct Declared {
    variable: TemplateVariable,
    notation: Notation,
    default: Option<Value>,
}

impl Declared {
    /// Gives the default as the text that, sent as the variable's value, is read as that default.
    fn report(self) -> TemplateVariable {
        let required = self.default.is_none();
        let default_value = match self.default {
            // The protocol has no null. To get it, a client sends no value.
            None | Some(Value::Null) => String::new(),
            Some(Value::String(text)) if self.notation != Notation::Expression => text,
            Some(Value::Number(number)) if self.variable.r#type == "string" => number.to_string(),
            Some(other) => other.to_json(),
        };
        TemplateVariable {
            default_value,
            required,
            ..self.variable
        }
    }
}

impl Declarations {
    pub fn finish(self) -> Vec<TemplateVariable> {
        self.variables.into_iter().map(Declared::report).collect()
    }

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
        self.variables.push(Declared {
            variable: TemplateVariable {
                name: name.to_owned(),
                ..TemplateVariable::default()
            },
            notation: Notation::Text,
            default: None,
        });
        index
    }
}

fn merge(
    declared: &mut Declared,
    source: &Source,
    block: &Block,
    budget: &mut Budget,
) -> Result<(), Problem> {
    if let Some(old_style) = block.body.blocks("default").next() {
        let detail = "`default` is an argument; write `default = { ... }`.";
        return Err(Problem::new(old_style.at, "Unsupported block", detail));
    }
    let variable = &mut declared.variable;
    if let Some(expr) = block.body.get("type") {
        declared.notation = Notation::of(expr);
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
        declared.default = Some(expr.evaluate(budget)?);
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
        value => convert(&value).ok_or_else(|| Problem::new(expr.span.start, UNSUITABLE, rule)),
    }
}
