//! Compares our conversion with Coder's own results, on Coder's own test data.
//!
//! `CODER_FIXTURES` names a directory with one directory per case. Each holds, for `plan` and for
//! `state`, the output of `show -json` (`.json`), the graph (`.dot`) and Coder's result
//! (`.expected.json`). The data is under another licence, so it is no part of this repository.
//!
//! Our plans can hold apps, scripts and envs that Coder's lack (see `docs/templates.md`). No case
//! has any, so the comparison is exact for all.

mod golden;

use std::{env, path::Path};

use provisionerd::internals::{
    coder_provider::resources::{self, ConvertError},
    terraform::{graph::Graph, plan::Plan, values::Instances},
};
use serde_json::Value;

#[test]
fn plans_convert_as_in_coder() {
    compare_all("plan", |show, graph| {
        let plan = resources::from_plan(&Plan::parse(show).unwrap(), graph)?;
        Ok(golden::of_plan(&plan))
    });
}

#[test]
fn states_convert_as_in_coder() {
    compare_all("state", |show, graph| {
        let instances = Instances::from_show(show).unwrap();
        let applied = resources::from_state(&instances, graph)?;
        // Coder's result also holds what only a plan reports here.
        let plan = Plan {
            instances,
            ..Plan::default()
        };
        let planned = resources::from_plan(&plan, graph)?;
        Ok(golden::of_apply(applied, planned))
    });
}

fn compare_all(kind: &str, convert: impl Fn(&[u8], &Graph) -> Result<Value, ConvertError>) {
    let root = env::var_os("CODER_FIXTURES")
        .expect("set CODER_FIXTURES to the directory of Coder's conversion fixtures");
    let entries = fs_err::read_dir(Path::new(&root)).unwrap();
    let mut cases: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    cases.retain(|case| case.is_dir());
    cases.sort();
    assert!(!cases.is_empty(), "{root:?} holds no cases");

    let mut differences = Vec::new();
    for case in &cases {
        let read = |suffix| fs_err::read_to_string(case.join(format!("{kind}.{suffix}"))).unwrap();
        let graph = Graph::parse(&read("dot")).unwrap();
        let expected: Value = serde_json::from_str(&read("expected.json")).unwrap();
        let name = case.file_name().unwrap().to_string_lossy();
        match (convert(read("json").as_bytes(), &graph), expected) {
            (Err(error), Value::String(expected)) if is_same_error(&error, &expected) => {}
            (Err(error), Value::String(expected)) => differences.push(format!(
                "{name}: got the error {error}, expected {expected}"
            )),
            (Err(error), _) => differences.push(format!("{name}: {error}")),
            (Ok(actual), expected) => {
                let (actual, expected) = (golden::normalise(actual), golden::normalise(expected));
                differences.extend(first_difference(&name, &actual, &expected));
            }
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    println!("{} cases match", cases.len());
}

/// The wording of errors is ours, but the kind and the subject must be Coder's. A case with another
/// kind of error fails until that kind is listed here.
fn is_same_error(ours: &ConvertError, theirs: &str) -> bool {
    match ours {
        ConvertError::DuplicateMetadata { label, .. } => {
            theirs.starts_with("duplicate metadata") && theirs.ends_with(&format!(" {label}"))
        }
        _ => false,
    }
}

fn first_difference(path: &str, actual: &Value, expected: &Value) -> Option<String> {
    match (actual, expected) {
        _ if actual == expected => None,
        (Value::Object(ours), Value::Object(theirs)) => (ours.keys().chain(theirs.keys()))
            .find_map(|key| {
                first_difference(&format!("{path}.{key}"), &actual[key], &expected[key])
            }),
        (Value::Array(ours), Value::Array(theirs)) if ours.len() == theirs.len() => (0..ours.len())
            .find_map(|at| first_difference(&format!("{path}[{at}]"), &ours[at], &theirs[at])),
        _ => Some(format!("{path}: got {actual}, expected {expected}")),
    }
}
