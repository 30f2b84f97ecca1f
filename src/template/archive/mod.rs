//! Template archives: tar, gzipped tar and zip.
//!
//! An archive is read twice. The first reading builds its tree in memory, where names, links and
//! limits are checked, so a refused archive has written nothing. The second writes that tree.

mod entries;
mod error;
mod folders;
mod formats;
mod names;
mod pack;
mod tree;
mod write;

use std::path::Path;

pub use entries::Limits;
pub use error::UnpackError;
pub use folders::Folders;
use names::{below, is_module_file, is_state, is_within};
pub use pack::pack;
use tree::{Node, Tree};
use write::Unpacked;

/// Unpacks a template into an empty directory. `root` is the root module's folder in it, as
/// [`root_folder`] gives it. Without one, folders that only wrap the template are stripped.
pub fn unpack(
    archive: &[u8],
    root: Option<&str>,
    into: &Path,
    limits: &Limits,
    cancelled: &dyn Fn() -> bool,
) -> Result<Unpacked, UnpackError> {
    let archive = entries::Archive::new(archive, limits, cancelled);
    let mut tree = Tree::read(&archive)?;
    match root {
        Some(root) => tree.check_root(root)?,
        None => tree.move_template_up()?,
    }
    let root = root.unwrap_or_default().as_bytes();
    tree.leave_out("state comes from the request", |name, _| {
        below(name, root).is_some_and(is_state)
    });
    tree.leave_out("init makes it anew", |name, node| {
        // The directory itself stays, for the modules that it may hold.
        let holds_modules = |name| name == b".terraform" && matches!(node, Node::Directory { .. });
        below(name, root).is_some_and(|name| {
            is_within(name, b".terraform") && !is_module_file(name) && !holds_modules(name)
        })
    });
    tree.drop_escaping_links(&archive)?;
    write::write(&archive, tree, into)
}

/// A folder's name as an archive's entries have it, or why it can have none.
pub fn root_folder(name: &str) -> Result<String, &'static str> {
    Ok(String::from_utf8_lossy(&names::normalize(name.as_bytes())?).into())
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
    tree.leave_out("it is not under .terraform/modules", |name, node| {
        !(is_module_file(name) || (name == b".terraform" && matches!(node, Node::Directory { .. })))
    });
    // The template's own links could lead these anywhere.
    tree.leave_out("it is a link", |_, node| matches!(node, Node::Link { .. }));
    write::write(&archive, tree, into)
}

#[cfg(test)]
mod tests;
