//! Evaluates expressions that refer to nothing and call nothing.

use std::collections::BTreeMap;

use super::{
    cursor::too_deep,
    operators::reduce,
    tree::{Expr, For, Kind, Loop, Part, Problem, Result, Step},
    value::Value,
};
use crate::limits;

/// The summary of the problem that a reference or a call is.
pub const NOT_CONSTANT: &str = "References and function calls are not allowed here";

/// That of an operand of the wrong type.
pub const UNSUITABLE: &str = "Unsuitable value";

/// What loops have used. The constants of one input share it, or their number would multiply too.
#[derive(Default)]
pub struct Budget {
    spent: usize,
}

impl Budget {
    fn spend(&mut self, expr: &Expr, bytes: usize) -> Result<()> {
        self.spent += bytes;
        if self.spent > limits::HCL_LOOP_DATA {
            let detail = format!(
                "Loops make more than {} MiB in all.",
                limits::HCL_LOOP_DATA >> 20
            );
            return Err(Problem::new(expr.span.start, "Value too large", detail));
        }
        Ok(())
    }
}

impl Expr {
    pub fn evaluate(&self, budget: &mut Budget) -> Result<Value> {
        let names = Vec::new();
        Scope { names, budget }.value(self)
    }
}

struct Scope<'a> {
    /// The variables of the enclosing loops, innermost last.
    names: Vec<(&'a str, Value)>,
    budget: &'a mut Budget,
}

impl<'a> Scope<'a> {
    fn value(&mut self, expr: &'a Expr) -> Result<Value> {
        let value = match &expr.kind {
            Kind::Literal(value) => Ok(value.clone()),
            Kind::JsonString(text) => Ok(Value::String(text.clone())),
            Kind::Template(parts) => self.template(parts),
            Kind::Tuple(items) => self.values(items).map(Value::List),
            Kind::Object(items) => self.object(items),
            Kind::Name(name) => self.lookup(expr, name),
            Kind::Call(name) => Err(not_constant(expr, name)),
            Kind::Parenthesized(inner) => self.value(inner),
            Kind::Traversal(base, steps) => self.traversal(base, steps),
            Kind::Not(inner) => self.truth(inner).map(|truth| Value::Bool(!truth)),
            Kind::Negated(inner) => self.negated(inner),
            Kind::Operations(operands, operators) => self.operations(operands, operators),
            Kind::Conditional(cases, otherwise) => self.conditional(cases, otherwise),
            Kind::For(comprehension) => self.comprehension(comprehension),
        }?;
        if !self.names.is_empty() {
            let (bytes, depth) = value.measure();
            if depth > limits::HCL_DEPTH {
                return Err(too_deep(expr.span.start));
            }
            self.budget.spend(expr, bytes + names_read(expr))?;
        }
        Ok(value)
    }

    fn truth(&mut self, expr: &'a Expr) -> Result<bool> {
        (self.value(expr)?.to_bool()).ok_or_else(|| unsuitable(expr, "true or false"))
    }

    fn text(&mut self, expr: &'a Expr) -> Result<String> {
        (self.value(expr)?.to_text()).ok_or_else(|| unsuitable(expr, "a string"))
    }

    fn negated(&mut self, expr: &'a Expr) -> Result<Value> {
        let number = match self.value(expr)? {
            Value::Number(number) => Some(number),
            other => other.to_number().map(Into::into),
        };
        (number.map(|number| Value::Number(-number))).ok_or_else(|| unsuitable(expr, "a number"))
    }

    fn conditional(&mut self, cases: &'a [(Expr, Expr)], otherwise: &'a Expr) -> Result<Value> {
        for (condition, result) in cases {
            if self.truth(condition)? {
                return self.value(result);
            }
        }
        self.value(otherwise)
    }

    fn lookup(&self, expr: &Expr, name: &str) -> Result<Value> {
        let found = self.names.iter().rfind(|(each, _)| *each == name);
        (found.map(|(_, value)| value.clone())).ok_or_else(|| not_constant(expr, name))
    }

    fn values(&mut self, items: &'a [Expr]) -> Result<Vec<Value>> {
        items.iter().map(|item| self.value(item)).collect()
    }

    fn object(&mut self, items: &'a [(Expr, Expr)]) -> Result<Value> {
        let mut map = BTreeMap::new();
        for (key, value) in items {
            map.insert(self.text(key)?, self.value(value)?);
        }
        Ok(Value::Map(map))
    }

    fn template(&mut self, parts: &'a [Part]) -> Result<Value> {
        // A lone interpolation keeps its type.
        if let [Part::Interpolation(only)] = parts {
            return self.value(only);
        }
        let mut text = String::new();
        self.render(parts, &mut text)?;
        Ok(Value::String(text))
    }

    fn render(&mut self, parts: &'a [Part], out: &mut String) -> Result<()> {
        for part in parts {
            match part {
                Part::Text(text) => {
                    self.budget.spent += if self.names.is_empty() { 0 } else { text.len() };
                    *out += text;
                }
                Part::Interpolation(value) => *out += &self.text(value)?,
                Part::If(condition, yes, no) => {
                    let chosen = if self.truth(condition)? { yes } else { no };
                    self.render(chosen, out)?;
                }
                Part::For(over, body) => self.each(over, &mut |scope| scope.render(body, out))?,
            }
        }
        Ok(())
    }

    fn each(
        &mut self,
        over: &'a Loop,
        body: &mut dyn FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let items = entries(self.value(&over.collection)?)
            .ok_or_else(|| unsuitable(&over.collection, "a list or map"))?;
        let outer = self.names.len();
        for (key, value) in items {
            self.budget.spend(&over.collection, size_of::<Value>())?;
            self.names.push((over.key.as_deref().unwrap_or(""), key));
            self.names.push((&over.value, value));
            body(self)?;
            self.names.truncate(outer);
        }
        Ok(())
    }

    fn comprehension(&mut self, each: &'a For) -> Result<Value> {
        let (mut list, mut map) = (Vec::new(), BTreeMap::new());
        self.each(&each.over, &mut |scope| {
            if let Some(condition) = &each.condition
                && !scope.truth(condition)?
            {
                return Ok(());
            }
            let value = scope.value(&each.value)?;
            let Some(key) = &each.key else {
                list.push(value);
                return Ok(());
            };
            let slot = map.entry(scope.text(key)?);
            match slot.or_insert(Value::List(Vec::new())) {
                Value::List(group) if each.grouped => group.push(value),
                only => *only = value,
            }
            Ok(())
        })?;
        Ok(match each.key {
            Some(_) => Value::Map(map),
            None => Value::List(list),
        })
    }

    fn traversal(&mut self, base: &'a Expr, steps: &'a [Step]) -> Result<Value> {
        let splats = |step: &&Step| matches!(step, Step::FullSplat);
        if steps.iter().filter(splats).count() > limits::HCL_DEPTH {
            return Err(too_deep(base.span.start));
        }
        let value = self.value(base)?;
        let mut keys = Vec::new();
        for step in steps {
            keys.push(match step {
                Step::Attribute(name) => name.clone(),
                Step::Index(key) => self.text(key)?,
                Step::AttributeSplat | Step::FullSplat => String::new(),
            });
        }
        let value = self.follow(base, value, steps, &keys)?;
        if value.measure().1 > limits::HCL_DEPTH {
            return Err(too_deep(base.span.start));
        }
        Ok(value)
    }

    /// Takes `steps` from `value`. `keys` has the evaluated name or index of each.
    fn follow(
        &mut self,
        base: &Expr,
        mut value: Value,
        steps: &[Step],
        keys: &[String],
    ) -> Result<Value> {
        let mut next = 0;
        while let Some(step) = steps.get(next) {
            next += 1;
            let is_attribute = |step: &&Step| matches!(step, Step::Attribute(_));
            let end = match step {
                Step::FullSplat => steps.len(),
                Step::AttributeSplat => {
                    next + steps[next..].iter().take_while(is_attribute).count()
                }
                Step::Attribute(_) | Step::Index(_) => {
                    value = element(value, &keys[next - 1])
                        .ok_or_else(|| unsuitable(base, "a collection that has this element"))?;
                    continue;
                }
            };
            let items = match value {
                Value::List(items) => items,
                Value::Null => Vec::new(),
                single => vec![single],
            };
            let read: usize = keys[next..end].iter().map(|key| 1 + key.len()).sum();
            let mut results = Vec::new();
            for item in items {
                self.budget.spend(base, size_of::<Value>() + read)?;
                results.push(self.follow(base, item, &steps[next..end], &keys[next..end])?);
            }
            (value, next) = (Value::List(results), end);
        }
        Ok(value)
    }

    fn operations(&mut self, operands: &'a [Expr], operators: &[&str]) -> Result<Value> {
        reduce(self.values(operands)?, operators)
            .ok_or_else(|| unsuitable(&operands[0], "operands that suit their operators"))
    }
}

fn entries(collection: Value) -> Option<Vec<(Value, Value)>> {
    match collection {
        Value::List(items) => Some(
            (0..)
                .map(|n| Value::Number(f64::from(n).into()))
                .zip(items)
                .collect(),
        ),
        Value::Map(items) => {
            let entry = |(key, value)| (Value::String(key), value);
            Some(items.into_iter().map(entry).collect())
        }
        _ => None,
    }
}

fn element(collection: Value, key: &str) -> Option<Value> {
    match collection {
        Value::Map(mut items) => items.remove(key),
        Value::List(items) => items.into_iter().nth(key.parse().ok()?),
        _ => None,
    }
}

/// The bytes of the names that an expression itself looks up, which its value does not show.
fn names_read(expr: &Expr) -> usize {
    let length = |step: &Step| match step {
        Step::Attribute(name) => name.len(),
        _ => 1,
    };
    match &expr.kind {
        Kind::Name(name) => name.len(),
        Kind::Traversal(_, steps) => steps.iter().map(length).sum(),
        _ => 0,
    }
}

fn not_constant(expr: &Expr, name: &str) -> Problem {
    let detail = format!("The value must be a constant, but it uses `{name}`.");
    Problem::new(expr.span.start, NOT_CONSTANT, detail)
}

fn unsuitable(expr: &Expr, wanted: &str) -> Problem {
    let detail = format!("Expected {wanted}.");
    Problem::new(expr.span.start, UNSUITABLE, detail)
}
