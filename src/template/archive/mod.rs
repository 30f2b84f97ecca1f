//! Template archives: tar, gzipped tar and zip.
//!
//! An archive is read twice. The first reading builds its tree in memory, where names, links and
//! limits are checked, so a refused archive has written nothing. The second writes that tree.

mod entries;
mod error;
mod formats;
mod names;
mod pack;
mod tree;
mod write;

use std::path::Path;

pub use entries::Limits;
pub use error::UnpackError;
use names::{is_module_file, is_state, is_within};
pub use pack::pack;
use tree::{Node, Tree};
use write::Unpacked;

/// Unpacks a template into an empty directory.
pub fn unpack(
    archive: &[u8],
    into: &Path,
    limits: &Limits,
    cancelled: &dyn Fn() -> bool,
) -> Result<Unpacked, UnpackError> {
    let archive = entries::Archive::new(archive, limits, cancelled);
    let mut tree = Tree::read(&archive)?;
    tree.move_template_up()?;
    tree.leave_out("state comes from the request", |name, _| is_state(name));
    tree.leave_out("init makes it anew", |name, _| {
        is_within(name, b".terraform") && !is_module_file(name)
    });
    tree.drop_escaping_links(&archive)?;
    write::write(&archive, tree, into)
}

/// Lays the `module_files` of an earlier Plan over an unpacked template.
pub fn unpack_modules(
    archive: &[u8],
    into: &Path,
    limits: &Limits,
    cancelled: &dyn Fn() -> bool,
) -> Result<Unpacked, UnpackError> {
    let archive = entries::Archive::new(archive, limits, cancelled);
    let mut tree = Tree::read(&archive)?;
    tree.leave_out("it is not under .terraform/modules", |name, _| {
        !is_module_file(name)
    });
    // The template's own links could lead these anywhere.
    tree.leave_out("it is a link", |_, node| matches!(node, Node::Link { .. }));
    write::write(&archive, tree, into)
}

#[cfg(test)]
mod tests;
