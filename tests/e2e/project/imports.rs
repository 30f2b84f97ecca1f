//! Which file imports what from which: each path is followed to the file that defines its item.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::modules::{Module, Role, Segments, read_crate};

pub struct Import {
    /// Relative to the directory of the crate's root, like `to`.
    pub from: PathBuf,
    pub to: PathBuf,
    /// The path as `from` writes it.
    pub written: Segments,
    /// None where the path names a module.
    pub item: Option<String>,
    pub role: Role,
}

/// Every mention of something in the crate by another file than its own.
pub fn imports(root: &Path) -> Vec<Import> {
    let dir = fs_err::canonicalize(root.parent().unwrap()).unwrap();
    let relative = |module: &Module| module.file.strip_prefix(&dir).unwrap().to_owned();
    let names = Names(read_crate(root));
    let mut imports = Vec::new();
    for (at, module) in &names.0 {
        for (path, role) in &module.mentions {
            let Some(target) = names.resolve(at, path, &[]) else {
                continue;
            };
            imports.push(Import {
                from: relative(module),
                to: relative(&names.0[&target.module]),
                written: path.clone(),
                item: target.item,
                role: *role,
            });
        }
    }
    imports.retain(|import| import.from != import.to);
    imports
}

struct Names(BTreeMap<Segments, Module>);

struct Target {
    module: Segments,
    item: Option<String>,
}

/// The look-ups under way. Globs and aliases can lead back to one of them.
type Open<'a> = [(&'a [String], &'a str)];

impl Names {
    /// None for what lies outside the crate, and for local variables.
    fn resolve(&self, at: &[String], path: &[String], open: &Open) -> Option<Target> {
        let mut module = at.to_vec();
        for (index, name) in path.iter().enumerate() {
            match name.as_str() {
                "crate" => module.clear(),
                "super" => drop(module.pop()),
                "self" => {}
                _ => {
                    let is_last = index + 1 == path.len();
                    let target = match self.look_up(&module, name, is_last, open) {
                        Some(target) => target,
                        None if index == 0 || self.0[&module].aliases.contains_key(name) => {
                            return None;
                        }
                        // A macro defines it.
                        None => Target {
                            module,
                            item: Some(name.clone()),
                        },
                    };
                    // What follows an item is its variant or method, wherever the `impl` stands.
                    if target.item.is_some() {
                        return Some(target);
                    }
                    module = target.module;
                }
            }
        }
        Some(Target { module, item: None })
    }

    fn look_up(&self, at: &[String], name: &str, is_last: bool, open: &Open) -> Option<Target> {
        let child = [at, &[name.to_owned()]].concat();
        let child = self.0.contains_key(&child).then_some(Target {
            module: child,
            item: None,
        });
        // A function may share a module's name, but no path goes on from a function.
        if (child.is_some() && !is_last) || open.contains(&(at, name)) {
            return child;
        }
        let (module, open) = (&self.0[at], [open, &[(at, name)]].concat());
        if module.items.contains(name) {
            return Some(Target {
                module: at.to_vec(),
                item: Some(name.into()),
            });
        }
        if let Some(path) = module.aliases.get(name) {
            return self.resolve(at, path, &open).or(child);
        }
        child.or_else(|| {
            let globs = module.globs.iter();
            (globs.filter_map(|glob| self.resolve(at, glob, &open)))
                .filter(|source| source.item.is_none())
                .find_map(|source| self.look_up(&source.module, name, is_last, &open))
        })
    }
}

/// Each group of files that all reach each other, as a line for each import within it.
pub fn circles(imports: &[Import]) -> Vec<String> {
    let mut edges = Edges::new();
    for import in imports.iter().filter(|it| it.role == Role::Code) {
        if let Some(item) = &import.item {
            let targets = edges.entry(&import.from).or_default();
            targets.entry(&import.to).or_default().insert(item);
        }
    }
    let reach: BTreeMap<_, _> = (edges.keys().map(|&it| (it, reachable(&edges, it)))).collect();
    let circle_of = |file: &Path| -> BTreeSet<&Path> {
        let returns = |other: &&Path| reach.get(other).is_some_and(|it| it.contains(file));
        reach[file].iter().copied().filter(returns).collect()
    };
    let circles: BTreeSet<_> = edges.keys().map(|file| circle_of(file)).collect();
    (circles.iter().filter(|circle| !circle.is_empty()))
        .map(|circle| describe(&edges, circle))
        .collect()
}

/// The items that each file takes from each other one.
type Edges<'a> = BTreeMap<&'a Path, BTreeMap<&'a Path, BTreeSet<&'a str>>>;

fn reachable<'a>(edges: &Edges<'a>, start: &'a Path) -> BTreeSet<&'a Path> {
    let (mut seen, mut pending) = (BTreeSet::new(), vec![start]);
    while let Some(file) = pending.pop() {
        for &next in edges.get(file).into_iter().flat_map(BTreeMap::keys) {
            if seen.insert(next) {
                pending.push(next);
            }
        }
    }
    seen
}

fn describe(edges: &Edges, circle: &BTreeSet<&Path>) -> String {
    let mut text = String::new();
    for from in circle {
        for (to, items) in edges[from].iter().filter(|(to, _)| circle.contains(*to)) {
            let items = Vec::from_iter(items.iter().copied()).join(", ");
            text += &format!("{} -> {}: {items}\n", from.display(), to.display());
        }
    }
    text
}
