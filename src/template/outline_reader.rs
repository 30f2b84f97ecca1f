//! Makes an outline from a module's files.

use std::collections::BTreeMap;

use regex_lite::Regex;

use super::{
    outline::{Backend, Notation, Outline, Variable},
    refusal::RefusedFile,
    source::{Source, is_tofu_file},
};
use crate::hcl::{self, Block, Body, Budget, Expr, Kind, Step};

pub fn read(sources: impl Iterator<Item = Source>, budget: &mut Budget) -> Outline {
    let mut reader = Reader {
        outline: Outline::default(),
        overriding: false,
        in_tofu_file: false,
        modules: BTreeMap::new(),
        budget,
    };
    reader.outline.complete = true;
    sources.for_each(|source| reader.file(&source));
    reader.finish()
}

struct Reader<'a> {
    outline: Outline,
    /// The current file overrides earlier ones.
    overriding: bool,
    in_tofu_file: bool,
    modules: BTreeMap<String, ModuleCall>,
    budget: &'a mut Budget,
}

#[derive(Default)]
struct ModuleCall {
    source: Option<String>,
    version_varies: bool,
}

impl Reader<'_> {
    fn file(&mut self, source: &Source) {
        self.overriding = source.is_override();
        self.in_tofu_file = is_tofu_file(&source.name);
        self.outline.complete &= source.body.attributes.is_empty();
        for block in &source.body.blocks {
            self.block(block);
        }
        if source.problem.is_none() {
            return;
        }
        self.outline.complete = false;
        if let Some(detail) = source.misreading {
            let refused = RefusedFile::misread(&source.name, detail);
            self.outline.refused.get_or_insert(refused);
        }
        if self.overriding {
            for variable in self.outline.variables.values_mut() {
                variable.notation = Notation::Unknown;
            }
        }
        if self.outline.backend.is_none() {
            self.outline.backend = apparent_backend(&source.text);
        }
    }

    fn block(&mut self, block: &Block) {
        match block.kind.as_str() {
            "terraform" => self.settings(&block.body),
            "language" => self.language(&block.body),
            "variable" => self.variable(block),
            "provider" => self.provider(block),
            "module" => self.module(block),
            "resource" | "data" | "ephemeral" | "action" => self.resource(block),
            "import" | "moved" | "removed" => {
                self.addresses(&block.body);
                self.resource(block);
            }
            "check" => (block.body.blocks("data")).for_each(|data| self.resource(data)),
            "locals" | "output" => {}
            _ => self.outline.complete = false,
        }
    }

    fn settings(&mut self, body: &Body) {
        if let Some(expr) = body.get("required_version") {
            let constraint = self.required_text(expr);
            if self.overriding {
                self.outline.required_version.clear();
            }
            if self.in_tofu_file {
                self.outline.tofu_version.extend(constraint.clone());
            }
            self.outline.required_version.extend(constraint);
        }
        for block in &body.blocks {
            let kind = match block.kind.as_str() {
                "backend" => Some(block.first_label()),
                kind @ ("cloud" | "state_store") => Some(kind),
                "encryption" => {
                    self.outline.encrypts_state = true;
                    None
                }
                "required_providers" => {
                    for entry in &block.body.attributes {
                        self.requirement(&entry.name, &entry.value);
                    }
                    continue;
                }
                _ => continue,
            };
            self.outline.needs_variables_early |= !is_constant_body(&block.body, self.budget);
            if let Some(kind) = kind {
                self.outline.backend = Some(Backend { kind: kind.into() });
            }
        }
    }

    fn language(&mut self, body: &Body) {
        self.outline.has_language_block = true;
        for block in body.blocks("compatible_with") {
            let constraint = block
                .body
                .get("opentofu")
                .and_then(|expr| self.required_text(expr));
            self.outline.tofu_version.extend(constraint);
        }
    }

    fn requirement(&mut self, name: &str, value: &Expr) {
        let (mut source, mut constraint) = (None, None);
        if let Kind::Object(items) = &value.kind {
            for (key, value) in items {
                match self.required_text(key).as_deref() {
                    Some("source") => source = self.required_text(value),
                    Some("version") => constraint = self.required_text(value),
                    Some("configuration_aliases") => {}
                    _ => self.outline.complete = false,
                }
            }
        } else {
            constraint = self.required_text(value);
        }
        let provider = self.outline.providers.entry(name.to_owned()).or_default();
        if self.overriding {
            provider.constraints.clear();
        }
        provider.source = source;
        provider.constraints.extend(constraint);
    }

    fn variable(&mut self, block: &Block) {
        let name = block.first_label().to_owned();
        let variable = self.outline.variables.entry(name).or_insert(Variable {
            sensitive: false,
            ephemeral: false,
            notation: Notation::Text,
        });
        if let Some(declared) = block.body.get("type") {
            variable.notation = Notation::of(declared);
        }
        for (name, flag) in [
            ("sensitive", &mut variable.sensitive),
            ("ephemeral", &mut variable.ephemeral),
        ] {
            if let Some(expr) = block.body.get(name) {
                let stated = expr.evaluate(self.budget).ok().and_then(|it| it.to_bool());
                *flag = stated.unwrap_or(true);
            }
        }
    }

    fn provider(&mut self, block: &Block) {
        let version = block.body.get("version");
        let constraint = version.and_then(|version| self.required_text(version));
        let name = block.first_label().to_owned();
        let provider = self.outline.providers.entry(name).or_default();
        provider.constraints.extend(constraint);
        if !self.overriding || provider.blocks == 0 {
            provider.blocks += 1;
        }
        self.outline.needs_variables_early |= block
            .body
            .get("for_each")
            .is_some_and(|set| !is_constant(set, self.budget));
    }

    fn module(&mut self, block: &Block) {
        let name = block.first_label().to_owned();
        let call = self.modules.entry(name).or_default();
        if let Some(source) = block.body.get("source") {
            call.source = constant_text(source, self.budget);
        }
        if let Some(version) = block.body.get("version") {
            call.version_varies = !is_constant(version, self.budget);
        }
    }

    fn resource(&mut self, block: &Block) {
        let declared = block.labels.first();
        self.outline.types.extend(declared.cloned());
        let provider = match block.body.get("provider") {
            Some(reference) => root_name(reference),
            None if block.labels.is_empty() || self.overriding => return,
            None => block.first_label().split('_').next(),
        };
        let Some(name) = provider else {
            self.outline.complete = false;
            return;
        };
        let provider = self.outline.providers.entry(name.to_owned()).or_default();
        let declared = declared.map(|name| (block.kind.clone(), name.clone()));
        provider.declared.extend(declared);
    }

    fn addresses(&mut self, body: &Body) {
        for address in ["from", "to"].into_iter().filter_map(|name| body.get(name)) {
            match names_in(address) {
                Some(names) => self.outline.types.extend(names),
                None => self.outline.complete = false,
            }
        }
    }

    /// A constant without which the outline is not complete.
    fn required_text(&mut self, expr: &Expr) -> Option<String> {
        let text = constant_text(expr, self.budget);
        self.outline.complete &= text.is_some();
        text
    }

    fn finish(mut self) -> Outline {
        for call in self.modules.into_values() {
            let source = call.source.filter(|_| !call.version_varies);
            self.outline.needs_variables_early |= source.is_none();
            self.outline.module_sources.push(source);
        }
        self.outline
    }
}

/// The names in an address such as `module.a["x"].aws_vpc.b`, which may also be written in quotes.
fn names_in(address: &Expr) -> Option<Vec<String>> {
    match &address.kind {
        Kind::Name(name) => Some(vec![name.clone()]),
        Kind::Traversal(base, steps) => {
            let attributes = steps.iter().filter_map(|step| match step {
                Step::Attribute(name) => Some(name.clone()),
                _ => None,
            });
            Some(names_in(base)?.into_iter().chain(attributes).collect())
        }
        Kind::JsonString(text) => names_in(&hcl::read_expression(text).ok()?),
        _ => None,
    }
}

/// `aws` for `aws.west`, which may also be written in quotes.
fn root_name(reference: &Expr) -> Option<&str> {
    match &reference.kind {
        Kind::Name(name) => Some(name),
        // The null provider's name is also a keyword.
        Kind::Literal(hcl::Value::Null) => Some("null"),
        Kind::Traversal(base, _) => root_name(base),
        Kind::JsonString(text) | Kind::Literal(hcl::Value::String(text)) => {
            let name = text.split(['.', '[']).next();
            name.filter(|name| hcl::is_identifier(name))
        }
        _ => None,
    }
}

fn is_constant(expr: &Expr, budget: &mut Budget) -> bool {
    match &expr.kind {
        Kind::JsonString(text) => !text.contains("${") && !text.contains("%{"),
        Kind::Tuple(items) => items.iter().all(|item| is_constant(item, budget)),
        Kind::Object(items) => {
            (items.iter()).all(|(key, item)| is_constant(key, budget) && is_constant(item, budget))
        }
        _ => expr.evaluate(budget).is_ok(),
    }
}

fn is_constant_body(body: &Body, budget: &mut Budget) -> bool {
    body.attributes
        .iter()
        .all(|each| is_constant(&each.value, budget))
        && body
            .blocks
            .iter()
            .all(|each| is_constant_body(&each.body, budget))
}

fn constant_text(expr: &Expr, budget: &mut Budget) -> Option<String> {
    let value = expr
        .evaluate(budget)
        .ok()
        .filter(|_| is_constant(expr, budget));
    value?.to_text()
}

/// Looks for a backend in text that does not parse, since whose state it is depends on it.
fn apparent_backend(text: &str) -> Option<Backend> {
    const OPENING: &str = r#"(?mx)
          ^ [\ \t]* (?: backend [\ \t]+ "? (\w+) | (cloud) [\ \t]* \{ | (state_store) [\ \t]+ " )
        | "backend" \s* : [\s\[]* \{ \s* "(\w+)""#;
    let found = Regex::new(OPENING).ok()?.captures(text)?;
    let kind = found.iter().skip(1).flatten().next()?.as_str();
    Some(Backend { kind: kind.into() })
}
