//! Reads module directories into outlines.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use super::{
    outline::{Notation, Outline, is_local_source},
    outline_reader,
    refusal::{Weight, misread_variable_file},
    source::{Dialect, is_tofu_file, sources},
};
use crate::{fs, hcl::Budget};

/// Reads one module directory for an engine that is not known yet.
///
/// Where `.tofu` files make the engines see different modules, the outline is not complete.
pub fn outline(dir: &Path) -> Outline {
    let mut outline = outline_for(dir, Dialect::OpenTofu);
    let paths = fs::children(dir).unwrap_or_default();
    if paths.iter().any(|path| is_tofu_file(&fs::file_name(path))) {
        let other = outline_for(dir, Dialect::Terraform);
        outline.complete &= outline == other;
        for (name, variable) in &mut outline.variables {
            if other.variables.get(name) != Some(variable) {
                variable.notation = Notation::Unknown;
            }
        }
        for (name, theirs) in other.variables {
            let is_sensitive = theirs.sensitive;
            outline.variables.entry(name).or_insert(theirs).sensitive |= is_sensitive;
        }
    }
    outline
}

/// Reads one module directory as the given engine would, as far as that can be done.
pub fn outline_for(dir: &Path, dialect: Dialect) -> Outline {
    let mut outline = read(dir, dialect, &mut Weight::default(), &mut Budget::default());
    outline.refused = misread_variable_file(dir).or(outline.refused);
    outline
}

fn read(dir: &Path, dialect: Dialect, weight: &mut Weight, budget: &mut Budget) -> Outline {
    match (weight.add(dir), sources(dir, dialect)) {
        (Ok(()), Ok(sources)) => outline_reader::read(sources, budget),
        (size, _) => Outline {
            refused: size.err(),
            ..Outline::default()
        },
    }
}

/// The template's own modules that the one in `root` calls, directly or not, by their path
/// from the template's `top` folder.
pub fn local_modules(
    top: &Path,
    root: &Path,
    outline: &Outline,
    dialect: Dialect,
) -> BTreeMap<PathBuf, Outline> {
    let [top, root] = [top, root].map(|dir| dir.canonicalize().unwrap_or_else(|_| dir.into()));
    let calls = |dir: &Path, caller: &Outline| -> Vec<PathBuf> {
        (caller.module_sources.iter().flatten())
            .filter(|source| is_local_source(source))
            // One directory has any number of spellings.
            .filter_map(|source| dir.join(source).canonicalize().ok())
            .collect()
    };
    let (mut found, mut budget) = (BTreeMap::new(), Budget::default());
    let (mut pending, mut weight) = (calls(&root, outline), Weight::default());
    // If the root module is too large, its own outline says so.
    let _ = weight.add(&root);
    while let Some(dir) = pending.pop() {
        if let Ok(path) = dir.strip_prefix(&top)
            && dir != root
            && !found.contains_key(path)
        {
            let mut module = read(&dir, dialect, &mut weight, &mut budget);
            if let Some(refused) = &mut module.refused {
                refused.file = path.join(&refused.file);
            }
            pending.extend(calls(&dir, &module));
            found.insert(path.to_owned(), module);
        }
    }
    found
}
