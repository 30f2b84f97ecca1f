//! Which folders on disk make up a template: the one that is named, and the modules that it calls.

use std::{
    collections::HashSet,
    io,
    path::{Component, Path, PathBuf},
};

use crate::{
    fs,
    template::{
        modules::outline_for,
        outline::is_local_source,
        source::{Dialect, is_configuration},
    },
};

/// Every path is absolute.
pub struct Folders {
    /// What the names in the archive start from.
    pub(super) top: PathBuf,
    pub(super) root: PathBuf,
    /// Those that are packed whole. The first is the one that was named.
    pub(super) whole: Vec<PathBuf>,
}

impl Folders {
    /// The directory alone. `root` is the root module's folder in it, and may be empty.
    pub fn of(dir: &Path, root: &str) -> io::Result<Self> {
        let top = fs_err::canonicalize(dir)?;
        if !top.join(root).is_dir() {
            let problem = format!("there is no folder `{root}` in `{}`", dir.display());
            return Err(io::Error::new(io::ErrorKind::NotFound, problem));
        }
        Ok(Self {
            root: top.join(root).components().collect(),
            whole: vec![top.clone()],
            top,
        })
    }

    /// Adds the modules outside the directory that the root module calls, directly or not.
    pub fn with_modules(mut self) -> Self {
        let (mut pending, mut seen) = (vec![self.root.clone()], HashSet::new());
        while let Some(dir) = pending.pop() {
            // Links could otherwise lead in a circle.
            if !dir.canonicalize().is_ok_and(|real| seen.insert(real)) {
                continue;
            }
            for source in local_sources(&dir) {
                pending.extend(self.add(&dir, &source));
            }
        }
        self
    }

    /// The root module's folder in the archive. Empty if it is the top.
    pub fn root(&self) -> &Path {
        self.root.strip_prefix(&self.top).unwrap_or(&self.root)
    }

    /// The modules that lie outside the directory that was named.
    pub fn outside(&self) -> &[PathBuf] {
        &self.whole[1..]
    }

    pub(super) fn holds(&self, path: &Path) -> bool {
        self.whole.iter().any(|dir| path.starts_with(dir))
    }

    pub(super) fn lies_on_the_way(&self, path: &Path) -> bool {
        self.whole.iter().any(|dir| dir.starts_with(path))
    }

    /// Follows a source as it is written. The engine reports one that leads to no module.
    fn add(&mut self, caller: &Path, source: &str) -> Option<PathBuf> {
        let (mut dir, mut top) = (caller.to_owned(), self.top.clone());
        for part in Path::new(source).components() {
            match part {
                Component::ParentDir => dir = dir.parent()?.to_owned(),
                Component::Normal(name) => dir.push(name),
                _ => {}
            }
            if top.starts_with(&dir) {
                top.clone_from(&dir);
            }
        }
        let files = fs::children(&dir).ok()?;
        if !files
            .iter()
            .any(|file| is_configuration(&fs::file_name(file)))
        {
            return None;
        }
        self.top = top;
        if !self.holds(&dir) {
            self.whole.push(dir.clone());
        }
        Some(dir)
    }
}

/// For both engines, as the daemon has yet to choose one.
fn local_sources(dir: &Path) -> impl Iterator<Item = String> {
    let outlines = [Dialect::Terraform, Dialect::OpenTofu].map(|dialect| outline_for(dir, dialect));
    let sources = outlines.into_iter().flat_map(|it| it.module_sources);
    sources.flatten().filter(|source| is_local_source(source))
}
