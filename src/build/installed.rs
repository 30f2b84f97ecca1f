//! The modules that an init has installed, local and downloaded.

use std::path::Path;

use crate::{
    template::{self, Dialect, Outline},
    terraform::modules,
};

/// The outline of each directory that holds one.
pub fn outlines(root: &Path, dialect: Dialect) -> impl Iterator<Item = Outline> {
    let dirs = modules::directories(root).into_iter();
    dirs.map(move |dir| template::outline_for(&dir, dialect))
}
