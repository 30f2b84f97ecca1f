//! What the daemon needs to know of a module before an engine has read it.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use regex_lite::Regex;

use super::{
    encoding::{EncodingError, misread_variable_file},
    source::{Dialect, Source, sources},
};
use crate::hcl::{self, Block, Body, Budget, Expr, Kind};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// Every file was understood. Otherwise the other fields may lack something.
    pub complete: bool,
    pub variables: BTreeMap<String, Variable>,
    pub backend: Option<Backend>,
    pub required_version: Vec<String>,
    /// By local name: every provider that is required, configured or implied by a resource.
    pub providers: BTreeMap<String, ProviderUse>,
    /// There is a `local-exec` provisioner.
    pub runs_commands: bool,
    /// The source of each module call, by its name; `None` unless source and version are constants.
    pub module_sources: Vec<Option<String>>,
    /// Init needs the variables, for a module call, a repeated provider, the backend or encryption.
    pub needs_variables_early: bool,
    /// There is an `encryption` block, which is OpenTofu's.
    pub encrypts_state: bool,
    /// The first file that the engine would misread, for which a build is refused.
    pub misread: Option<EncodingError>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub sensitive: bool,
    pub(super) notation: Notation,
}

/// How `-var` reads a value, which the declared type decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    Text,
    Expression,
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Backend {
    /// A `backend` block's label, or `cloud` or `state_store`.
    pub kind: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ProviderUse {
    /// As `required_providers` gives it.
    pub source: Option<String>,
    pub constraints: Vec<String>,
    /// How many `provider` blocks configure it.
    pub blocks: usize,
    /// It has an `alias`, `for_each`, `count` or `configuration_aliases`.
    pub aliased: bool,
}

/// Reads one module directory for an engine that is not known yet.
///
/// Where `.tofu` files make the engines see different modules, the outline is not complete.
pub fn outline(dir: &Path) -> Outline {
    let mut outline = outline_for(dir, Dialect::OpenTofu);
    let paths = crate::fs::children(dir).unwrap_or_default();
    let for_tofu = |name: &str| name.ends_with(".tofu") || name.ends_with(".tofu.json");
    if paths.iter().any(|path| for_tofu(&path.to_string_lossy())) {
        let other = outline_for(dir, Dialect::Terraform);
        outline.complete &= outline == other;
        for (name, variable) in &mut outline.variables {
            if other.variables.get(name) != Some(variable) {
                variable.notation = Notation::Unknown;
            }
        }
    }
    outline
}

/// Reads one module directory as the given engine would, as far as that can be done.
pub fn outline_for(dir: &Path, dialect: Dialect) -> Outline {
    let mut outline = read(dir, dialect, &mut Budget::default());
    outline.misread = misread_variable_file(dir).or(outline.misread);
    outline
}

fn read(dir: &Path, dialect: Dialect, budget: &mut Budget) -> Outline {
    let Ok(sources) = sources(dir, dialect) else {
        return Outline::default();
    };
    let mut reader = Reader {
        outline: Outline::default(),
        overriding: false,
        modules: BTreeMap::new(),
        budget,
    };
    reader.outline.complete = true;
    sources.for_each(|source| reader.file(&source));
    reader.finish()
}

/// The template's own modules that the one in `root` calls, directly or not, by their path from there.
pub fn local_modules(
    root: &Path,
    outline: &Outline,
    dialect: Dialect,
) -> BTreeMap<PathBuf, Outline> {
    let root = root.canonicalize().unwrap_or_else(|_| root.to_owned());
    let calls = |dir: &Path, caller: &Outline| -> Vec<PathBuf> {
        (caller.module_sources.iter().flatten())
            .filter(|source| source.starts_with("./") || source.starts_with("../"))
            // One directory has any number of spellings.
            .filter_map(|source| dir.join(source).canonicalize().ok())
            .collect()
    };
    let (mut found, mut budget) = (BTreeMap::new(), Budget::default());
    let mut pending = calls(&root, outline);
    while let Some(dir) = pending.pop() {
        if let Ok(path) = dir.strip_prefix(&root)
            && dir != root
            && !found.contains_key(path)
        {
            let mut module = read(&dir, dialect, &mut budget);
            if let Some(misread) = &mut module.misread {
                misread.file = path.join(&misread.file);
            }
            pending.extend(calls(&dir, &module));
            found.insert(path.to_owned(), module);
        }
    }
    found
}

struct Reader<'a> {
    outline: Outline,
    /// The current file overrides earlier ones.
    overriding: bool,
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
        self.outline.complete &= source.body.attributes.is_empty();
        for block in &source.body.blocks {
            self.block(block);
        }
        if source.problem.is_none() {
            return;
        }
        self.outline.complete = false;
        if let Some(detail) = source.misreading {
            let file = PathBuf::from(&source.name);
            self.outline
                .misread
                .get_or_insert(EncodingError { file, detail });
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
            "variable" => self.variable(block),
            "provider" => self.provider(block),
            "module" => self.module(block),
            "resource" | "data" | "ephemeral" | "action" | "removed" | "import" => {
                self.resource(block);
            }
            "check" => (block.body.blocks("data")).for_each(|data| self.resource(data)),
            "locals" | "output" | "moved" => {}
            _ => self.outline.complete = false,
        }
    }

    fn settings(&mut self, body: &Body) {
        if let Some(expr) = body.get("required_version") {
            let constraint = self.required_text(expr);
            if self.overriding {
                self.outline.required_version.clear();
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

    fn requirement(&mut self, name: &str, value: &Expr) {
        let (mut source, mut constraint, mut aliased) = (None, None, false);
        if let Kind::Object(items) = &value.kind {
            for (key, value) in items {
                match self.required_text(key).as_deref() {
                    Some("source") => source = self.required_text(value),
                    Some("version") => constraint = self.required_text(value),
                    Some("configuration_aliases") => aliased = true,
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
        provider.aliased |= aliased;
    }

    fn variable(&mut self, block: &Block) {
        let name = block.first_label().to_owned();
        let variable = self.outline.variables.entry(name).or_insert(Variable {
            sensitive: false,
            notation: Notation::Text,
        });
        if let Some(declared) = block.body.get("type") {
            variable.notation = notation(declared);
        }
        if let Some(expr) = block.body.get("sensitive") {
            let stated = expr
                .evaluate(self.budget)
                .ok()
                .and_then(|value| value.to_bool());
            variable.sensitive = stated.unwrap_or(true);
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
        let repeats = ["alias", "for_each", "count"];
        provider.aliased |= repeats.iter().any(|name| block.body.get(name).is_some());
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
        let mut provisioners = block.body.blocks("provisioner");
        self.outline.runs_commands |= provisioners.any(|each| each.first_label() == "local-exec");
        let provider = match block.body.get("provider") {
            Some(reference) => root_name(reference),
            None if block.labels.is_empty() || self.overriding => return,
            None => block.first_label().split('_').next(),
        };
        match provider {
            Some(name) => _ = self.outline.providers.entry(name.to_owned()).or_default(),
            None => self.outline.complete = false,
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

fn notation(declared: &Expr) -> Notation {
    match &declared.kind {
        Kind::JsonString(text) => {
            hcl::read_expression(text).map_or(Notation::Unknown, |expr| notation(&expr))
        }
        Kind::Name(name) => match name.as_str() {
            "string" | "number" | "bool" => Notation::Text,
            "any" | "list" | "map" => Notation::Expression,
            _ => Notation::Unknown,
        },
        Kind::Call(name) if ["list", "set", "map", "object", "tuple"].contains(&name.as_str()) => {
            Notation::Expression
        }
        _ => Notation::Unknown,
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
