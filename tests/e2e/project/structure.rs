//! Imports point one way, and every source file is compiled.

use std::{collections::BTreeSet, fs, path::PathBuf, process::Command};

use serde_json::Value;

use super::{
    captures,
    imports::{circles, imports},
    modules::read_crate,
    path, read,
};
use crate::support::*;

#[test]
fn modules_import_only_from_the_layers_below() {
    let layers: Vec<_> = (read("src/lib.rs").split("\n\n"))
        .map(|group| captures(r"(?m)^mod (\w+);", group))
        .filter(|group| !group.is_empty())
        .collect();
    let layer_of = |module: &str| (layers.iter()).position(|it| it.iter().any(|it| it == module));
    let top = |file: &PathBuf| captures(r"^(\w+)", file.to_str().unwrap()).remove(0);
    let (mut checked, mut upwards) = (0, BTreeSet::new());
    for import in imports(&path("src/lib.rs")) {
        let importer = top(&import.from);
        let Some(own) = layer_of(&importer) else {
            continue;
        };
        // Both count: the module that defines the item, and one that only passes it on.
        let named = import
            .written
            .get(1)
            .filter(|_| import.written[0] == "crate");
        let modules = [Some(top(&import.to)), named.cloned()]
            .into_iter()
            .flatten();
        for imported in modules.filter(|it| *it != importer) {
            if !layer_of(&imported).is_some_and(|it| it > own || it == layers.len() - 1) {
                upwards.insert(format!("{} imports {imported}", import.from.display()));
            }
            checked += 1;
        }
    }
    assert!(upwards.is_empty(), "{upwards:#?}");
    assert!(checked > 100);
}

#[test]
fn a_circle_is_traced_through_re_exports_aliases_globs_and_macros() {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in [
        (
            "lib",
            "mod a; mod b; mod c; mod d; pub use b::B as Renamed;",
        ),
        ("a", "use crate::{Renamed, d::D}; pub struct A;"),
        (
            "b",
            "use super::c::{self}; pub struct B; fn f() { m!(c::g()) }",
        ),
        ("c", "use crate::a::*; pub fn g() { A::new() }"),
        // None of these leads back.
        (
            "d",
            r#"pub struct D; pub use crate::a::A; fn f() { m!("crate::a::A") }
            #[cfg(test)] mod tests { use crate::a::A; }"#,
        ),
    ] {
        fs::write(dir.path().join(format!("{name}.rs")), text).unwrap();
    }
    assert_eq!(
        circles(&imports(&dir.path().join("lib.rs"))),
        ["a.rs -> b.rs: B\nb.rs -> c.rs: g\nc.rs -> a.rs: A\n"]
    );
}

/// The root file of each library, program, test and benchmark that Cargo finds in a package.
fn roots(manifest: &str) -> Vec<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .args(["metadata", "--format-version=1", "--no-deps", "--offline"])
        .arg("--manifest-path")
        .arg(path(manifest))
        .output()
        .unwrap();
    assert!(output.status.success(), "{output:?}");
    let metadata: Value = serde_json::from_slice(&output.stdout).unwrap();
    let targets = metadata["packages"][0]["targets"].as_array().unwrap();
    (targets
        .iter()
        .map(|it| it["src_path"].as_str().unwrap().into()))
    .collect()
}

#[test]
fn every_rust_file_is_compiled() {
    let compiled: BTreeSet<_> = (["Cargo.toml", "fuzz/Cargo.toml"].into_iter())
        .flat_map(roots)
        .flat_map(|root| read_crate(&root).into_values())
        .map(|module| module.file)
        .collect();
    let forgotten: Vec<_> = (["src", "tests", "benches", "fuzz"].into_iter())
        .flat_map(|dir| files_under(&path(dir)))
        .filter(|file| file.extension().is_some_and(|it| it == "rs"))
        .filter(|file| !file.starts_with(path("fuzz/target")))
        .filter(|file| !compiled.contains(&file.canonicalize().unwrap()))
        .collect();
    assert!(forgotten.is_empty(), "nothing compiles {forgotten:#?}");
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = circles(&imports(&path("src/lib.rs")));
    assert!(
        circles.is_empty(),
        "circles in src/:\n\n{}",
        circles.join("\n")
    );
}
