//! What module inputs, outputs and ids in arguments refer to, by a plan's `configuration`.
//!
//! The graph cannot tell: it merges all arguments of a block and drops implied edges.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::value::RawValue;

use crate::terraform::address::{self, Step};

/// Something that an expression mentions.
#[derive(Clone, Debug, Default, Eq, Hash, PartialEq)]
pub struct Reference {
    /// A resource, variable, local or output, named as in the graph: `module.m.var.x`.
    pub label: String,
    pub key: Option<String>,
    pub attribute: Option<String>,
}

#[derive(Clone, Debug, Default)]
pub struct References(HashMap<String, Vec<Reference>>);

impl References {
    /// What the variable or output with this label is made from; for a resource, its `agent_id` or
    /// `resource_id`. The engines do not report locals.
    pub fn of(&self, label: &str) -> Option<&[Reference]> {
        self.0.get(label).map(Vec::as_slice)
    }

    /// A configuration of an unknown shape gives no references, which leaves the graph to decide.
    pub(super) fn read(configuration: &RawValue) -> Self {
        let mut references = Self::default();
        if let Ok(Configuration { root_module }) = serde_json::from_str(configuration.get()) {
            references.add_module("", &root_module);
        }
        references
    }

    fn add_module(&mut self, prefix: &str, module: &Module) {
        let scope = Scope { prefix, module };
        for resource in &module.resources {
            let argument = |name| resource.expressions.get(name);
            if let Some(&id) = argument("agent_id").or(argument("resource_id")) {
                let found = scope.resolve(Some(id), resource.for_each_expression);
                self.0
                    .insert(format!("{prefix}{}", resource.address), found);
            }
        }
        for (name, output) in &module.outputs {
            let found = scope.resolve(output.expression, None);
            self.0.insert(format!("{prefix}output.{name}"), found);
        }
        for (name, call) in &module.module_calls {
            let inner = format!("{prefix}module.{name}.");
            for variable in call.module.variables.keys() {
                let input = call.expressions.get(variable).copied();
                let found = scope.resolve(input, call.for_each_expression);
                self.0.insert(format!("{inner}var.{variable}"), found);
            }
            self.add_module(&inner, &call.module);
        }
    }
}

/// The module in which an expression stands.
struct Scope<'a> {
    prefix: &'a str,
    module: &'a Module<'a>,
}

impl Scope<'_> {
    fn resolve(&self, expression: Option<&RawValue>, each: Option<&RawValue>) -> Vec<Reference> {
        let mut found = Vec::new();
        for traversal in traversals(expression) {
            let steps: Vec<Step> = address::steps(&traversal).collect();
            let names: Vec<&str> = steps.iter().map(|step| step.name).collect();
            match names[..] {
                ["each", "value", ..] => found.extend(self.resolve(each, None)),
                ["each" | "count" | "path" | "terraform", ..] => {}
                ["module", call] => found.extend(self.outputs(call, steps[1].key)),
                ["module", call, output, ..] => {
                    let label = format!("module.{call}.output.{output}");
                    found.push(self.reference(&label, steps[1].key, names.get(3)));
                }
                ["data" | "ephemeral", _, _, ..] => {
                    found.push(self.reference(&names[..3].join("."), steps[2].key, names.get(3)));
                }
                [_, _, ..] => {
                    found.push(self.reference(&names[..2].join("."), steps[1].key, names.get(2)));
                }
                _ => {}
            }
        }
        found
    }

    fn outputs(&self, call: &str, key: Option<&str>) -> Vec<Reference> {
        let called = self.module.module_calls.get(call).into_iter();
        let names = called.flat_map(|called| called.module.outputs.keys());
        let output = |name| self.reference(&format!("module.{call}.output.{name}"), key, None);
        names.map(output).collect()
    }

    fn reference(&self, label: &str, key: Option<&str>, attribute: Option<&&str>) -> Reference {
        Reference {
            label: format!("{}{label}", self.prefix),
            key: key.map(str::to_owned),
            attribute: attribute.map(|name| name.to_string()),
        }
    }
}

/// The engine lists `a.b[0].c` and then each of its beginnings. Only the whole is of use.
fn traversals(expression: Option<&RawValue>) -> Vec<String> {
    let parsed = expression.and_then(|raw| serde_json::from_str::<Expression>(raw.get()).ok());
    let mut traversals = parsed.unwrap_or_default().references;
    traversals.dedup_by(|later, whole| {
        let rest = whole.strip_prefix(later.as_str());
        rest.is_some_and(|rest| rest.starts_with(['.', '[']))
    });
    traversals
}

#[derive(Deserialize)]
struct Configuration<'a> {
    #[serde(borrow)]
    root_module: Module<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Module<'a> {
    #[serde(borrow)]
    resources: Vec<Resource<'a>>,
    outputs: BTreeMap<String, Output<'a>>,
    variables: HashMap<String, IgnoredAny>,
    module_calls: HashMap<String, Call<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resource<'a> {
    address: String,
    #[serde(borrow)]
    expressions: HashMap<String, &'a RawValue>,
    for_each_expression: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Output<'a> {
    #[serde(borrow)]
    expression: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Call<'a> {
    #[serde(borrow)]
    expressions: HashMap<String, &'a RawValue>,
    for_each_expression: Option<&'a RawValue>,
    module: Module<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Expression {
    references: Vec<String>,
}
