//! The modules that an init has installed, local and downloaded.

use std::path::{Path, PathBuf};

use crate::{
    command::CommandRunner,
    template::{self, Dialect, Outline},
    terraform::modules,
};

/// The outline of each directory that holds one. A template can write the list of them, so what lies
/// outside its sandbox is not read, and has an incomplete outline.
pub fn outlines(
    commands: &CommandRunner,
    root: &Path,
    dialect: Dialect,
) -> impl Iterator<Item = Outline> {
    let allowed = |dir: PathBuf| match commands.is_sandboxed() {
        true => (dir.canonicalize().ok()).filter(|real| real.starts_with(&commands.dir.template)),
        false => Some(dir),
    };
    let dirs = modules::directories(root).into_iter().map(allowed);
    dirs.map(move |dir| {
        dir.map_or_else(Outline::default, |dir| template::outline_for(&dir, dialect))
    })
}
