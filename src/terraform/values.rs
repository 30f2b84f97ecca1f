//! The resource instances of a state, read from its raw file or from `show -json`.
//!
//! Attributes stay unparsed JSON, so a user's values cost one pass however deep they nest.

use serde::Deserialize;
use serde_json::{error::Category, value::RawValue};

use super::address::{self, Key, Mode};
use crate::limits;

#[derive(Debug, thiserror::Error)]
pub enum FormatError {
    /// Holds a position only, as the parser's own message may quote a secret.
    #[error("cannot read the {document}: {problem} at line {line}, column {column}")]
    Json {
        document: &'static str,
        problem: &'static str,
        line: usize,
        column: usize,
    },
    #[error("cannot read the state: it is encrypted, or its format is not version 4")]
    StateVersion,
    #[error(
        "cannot describe the plan: its configuration, or one resource, variable or output, has more than {} values",
        limits::DESCRIBED_VALUES
    )]
    TooManyValues,
}

pub fn from_json<'a, T: Deserialize<'a>>(
    document: &'static str,
    json: &'a [u8],
) -> Result<T, FormatError> {
    serde_json::from_slice(json).map_err(|error| FormatError::Json {
        document,
        problem: match error.classify() {
            Category::Eof => "it ends early",
            Category::Data => "unexpected content",
            Category::Syntax | Category::Io => "invalid JSON",
        },
        line: error.line(),
        column: error.column(),
    })
}

/// One instance of a resource or data source.
#[derive(Clone, Deserialize)]
pub struct Instance {
    pub address: String,
    pub mode: Mode,
    #[serde(rename = "type")]
    pub type_name: String,
    pub name: String,
    /// An object of attributes. A plan leaves out those that are not yet known.
    pub values: Option<Box<RawValue>>,
    deposed_key: Option<String>,
}

/// Current instances in the order of `show -json`, with a module's children before its own.
#[derive(Clone, Default)]
pub struct Instances(pub(super) Vec<Instance>);

impl Instances {
    /// Reads the output of `show -json` for a state.
    pub fn from_show(show_json: &[u8]) -> Result<Self, FormatError> {
        let state: ShownState = from_json("state", show_json)?;
        Ok(Self(flatten(state.values)))
    }

    /// Reads a `terraform.tfstate`. An empty file holds no instances, as for the engine.
    pub fn from_state(raw_tfstate: &[u8]) -> Result<Self, FormatError> {
        if raw_tfstate.trim_ascii().is_empty() {
            return Ok(Self::default());
        }
        let state: RawState = from_json("state", raw_tfstate)?;
        if state.version != Some(4) {
            return Err(FormatError::StateVersion);
        }
        let mut resources = state.resources.unwrap_or_default();
        resources.sort_by_cached_key(RawResource::rank);
        let instances = resources.into_iter().flat_map(RawResource::instances);
        Ok(Self(instances.collect()))
    }

    pub fn as_slice(&self) -> &[Instance] {
        &self.0
    }
}

#[derive(Deserialize)]
pub(super) struct ShownState {
    pub values: Option<ShownValues>,
}

#[derive(Deserialize)]
pub(super) struct ShownValues {
    root_module: Option<ShownModule>,
}

#[derive(Deserialize)]
struct ShownModule {
    resources: Option<Vec<Instance>>,
    child_modules: Option<Vec<ShownModule>>,
}

pub(super) fn flatten(values: Option<ShownValues>) -> Vec<Instance> {
    fn visit(module: ShownModule, all: &mut Vec<Instance>) {
        for child in module.child_modules.into_iter().flatten() {
            visit(child, all);
        }
        let own = module.resources.into_iter().flatten();
        all.extend(own.filter(|instance| instance.deposed_key.is_none()));
    }
    let mut all = Vec::new();
    if let Some(root) = values.and_then(|values| values.root_module) {
        visit(root, &mut all);
    }
    all
}

#[derive(Deserialize)]
struct RawState {
    version: Option<u64>,
    resources: Option<Vec<RawResource>>,
}

#[derive(Deserialize)]
struct RawResource {
    #[serde(default)]
    module: String,
    mode: Mode,
    #[serde(rename = "type")]
    type_name: String,
    name: String,
    instances: Option<Vec<RawInstance>>,
}

#[derive(Deserialize)]
struct RawInstance {
    index_key: Option<Key>,
    deposed: Option<String>,
    attributes: Option<Box<RawValue>>,
}

/// One level of a resource's place in the module tree.
#[derive(Eq, Ord, PartialEq, PartialOrd)]
enum Rank {
    InModule(String),
    Own(Mode, String, String),
}

impl RawResource {
    fn rank(&self) -> Vec<Rank> {
        // Every other step is the word `module`.
        let calls = address::steps(&self.module).skip(1).step_by(2);
        let own = Rank::Own(self.mode, self.type_name.clone(), self.name.clone());
        // Each level holds only what it adds to the path, or a long one would take quadratic room.
        let modules = calls.scan(0, |above, call| {
            let added = &call.path[std::mem::replace(above, call.path.len())..];
            Some(Rank::InModule(added.to_owned()))
        });
        modules.chain([own]).collect()
    }

    fn instances(self) -> impl Iterator<Item = Instance> {
        let data = if self.mode == Mode::Data { "data" } else { "" };
        let mut words = vec![self.module.as_str(), data, &self.type_name, &self.name];
        words.retain(|word| !word.is_empty());
        let block = words.join(".");
        let mut instances = self.instances.unwrap_or_default();
        instances.retain(|instance| instance.deposed.is_none());
        instances.sort_by(|a, b| a.index_key.cmp(&b.index_key));
        instances.into_iter().map(move |instance| {
            let mut address = block.clone();
            if let Some(key) = &instance.index_key {
                key.append_to(&mut address);
            }
            Instance {
                address,
                mode: self.mode,
                type_name: self.type_name.clone(),
                name: self.name.clone(),
                values: instance.attributes,
                deposed_key: None,
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn addresses(instances: &Instances) -> Vec<&str> {
        instances.0.iter().map(|it| it.address.as_str()).collect()
    }

    #[test]
    fn raw_state_comes_in_the_order_of_show() {
        let block = |module, mode, all| json!({"module": module, "mode": mode, "type": "t", "name": "n", "instances": all});
        let keyed = json!([{"index_key": 10}, {"index_key": 2}, {"index_key": 2, "deposed": "0"}]);
        let state = json!({"version": 4, "resources": [
            block("", "managed", keyed),
            block("", "data", json!([{"index_key": "a\"b"}])),
            block("module.m[2]", "managed", json!([{}])),
            block("module.m[10]", "managed", json!([{}])),
            block("module.m[10].module.z", "managed", json!([{}])),
        ]});
        let instances = Instances::from_state(state.to_string().as_bytes()).unwrap();
        let expected = [
            "module.m[10].module.z.t.n",
            "module.m[10].t.n",
            "module.m[2].t.n",
            r#"data.t.n["a\"b"]"#,
            "t.n[2]",
            "t.n[10]",
        ];
        assert_eq!(addresses(&instances), expected);
    }

    #[test]
    fn a_long_module_path_is_held_once() {
        let module = ["module.m"; 2000].join(".");
        let block = json!({"module": module, "mode": "data", "type": "t", "name": "n"});
        let rank = serde_json::from_value::<RawResource>(block).unwrap().rank();
        let held = rank.iter().map(|level| match level {
            Rank::InModule(name) => name.len(),
            Rank::Own(..) => 0,
        });
        assert_eq!(held.sum::<usize>(), module.len());
    }

    #[test]
    fn show_skips_deposed_objects_and_takes_any_depth() {
        let deep = format!("{}{}", "[".repeat(100_000), "]".repeat(100_000));
        let head = r#""address":"t.n","mode":"managed","type":"t","name":"n""#;
        let show = format!(
            r#"{{"values":{{"root_module":{{"resources":[
                {{{head},"values":{{"v":{deep}}},"sensitive_values":{deep}}},
                {{{head},"deposed_key":"0"}}]}}}}}}"#
        );
        let instances = Instances::from_show(show.as_bytes()).unwrap();
        assert_eq!(addresses(&instances), ["t.n"]);
        assert!(instances.0[0].values.is_some());
    }

    #[test]
    fn no_state_is_no_instances() {
        assert!(Instances::from_state(b"\n").unwrap().0.is_empty());
        assert!(Instances::from_show(b"{}").unwrap().0.is_empty());
    }

    #[test]
    fn errors_name_the_cause_and_quote_nothing() {
        let error = |state: &str| Instances::from_state(state.as_bytes()).err().unwrap();
        assert!(matches!(
            error(r#"{"encrypted_data":"x"}"#),
            FormatError::StateVersion
        ));
        assert_eq!(
            error(r#"{"resources":"secret"}"#).to_string(),
            "cannot read the state: unexpected content at line 1, column 21"
        );
    }
}
