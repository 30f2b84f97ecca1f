//! What the daemon needs to know of a module before an engine has read it.

use std::collections::{BTreeMap, BTreeSet};

use super::refusal::RefusedFile;
use crate::hcl::{self, Expr, Kind};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Outline {
    /// Every file was understood. Otherwise the other fields may lack something.
    pub complete: bool,
    pub variables: BTreeMap<String, Variable>,
    pub backend: Option<Backend>,
    pub required_version: Vec<String>,
    /// What a `language` block or a `.tofu` file asks of OpenTofu's version.
    pub tofu_version: Vec<String>,
    pub has_language_block: bool,
    /// By local name: every provider that is required, configured or implied by a resource.
    pub providers: BTreeMap<String, ProviderUse>,
    /// The type of each resource, data source and the like, and every name in the addresses of
    /// `import`, `moved` and `removed` blocks.
    pub types: BTreeSet<String>,
    /// The source of each module call, by its name; `None` unless source and version are constants.
    pub module_sources: Vec<Option<String>>,
    /// Init needs the variables, for a module call, a repeated provider, the backend or encryption.
    pub needs_variables_early: bool,
    /// There is an `encryption` block, which is OpenTofu's.
    pub encrypts_state: bool,
    pub refused: Option<RefusedFile>,
}

impl Outline {
    pub fn may_download_modules(&self) -> bool {
        let is_local = |source: &Option<String>| source.as_deref().is_some_and(is_local_source);
        !self.complete || !self.module_sources.iter().all(is_local)
    }

    /// Whether the template is known, before init, to keep its state elsewhere.
    pub fn has_remote_backend(&self) -> bool {
        self.complete && self.backend.as_ref().is_some_and(|it| it.kind != "local")
    }

    pub fn is_ephemeral(&self, variable: &str) -> bool {
        self.variables.get(variable).is_some_and(|it| it.ephemeral)
    }

    /// The variable that an environment variable sets, if a plan keeps its value.
    pub fn planned_variable(&self, env_name: &str) -> Option<&Variable> {
        let variable = self.variables.get(env_name.strip_prefix("TF_VAR_")?);
        variable.filter(|it| !it.ephemeral)
    }

    pub(super) fn notation(&self, variable: &str) -> Option<Notation> {
        self.variables.get(variable).map(|it| it.notation)
    }
}

pub(super) fn is_local_source(source: &str) -> bool {
    source.starts_with("./") || source.starts_with("../")
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Variable {
    pub sensitive: bool,
    /// No plan or state may keep its value.
    pub ephemeral: bool,
    pub(super) notation: Notation,
}

/// How `-var` reads a value, which the declared type decides.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Notation {
    Text,
    Expression,
    Unknown,
}

impl Notation {
    pub(super) fn of(declared: &Expr) -> Self {
        match &declared.kind {
            Kind::JsonString(text) => {
                hcl::read_expression(text).map_or(Self::Unknown, |expr| Self::of(&expr))
            }
            Kind::Name(name) => match name.as_str() {
                "string" | "number" | "bool" => Self::Text,
                "any" | "list" | "map" => Self::Expression,
                _ => Self::Unknown,
            },
            Kind::Call(name)
                if ["list", "set", "map", "object", "tuple"].contains(&name.as_str()) =>
            {
                Self::Expression
            }
            _ => Self::Unknown,
        }
    }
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
    /// The kind and type of each block that uses it, such as `data` and `aws_ami`.
    pub declared: BTreeSet<(String, String)>,
}
