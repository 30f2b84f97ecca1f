//! Packs a template's folders into a tar whose bytes depend on its content alone.

use std::{
    io,
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::{Component, Path, PathBuf},
};

use tar::{Builder, EntryType, Header};

use super::{folders::Folders, names::is_state};
use crate::{fs, template::source::is_configuration};

/// Packs everything but `.git`, `.terraform`, the template's own states and what is private.
///
/// A link that stays inside the folders remains a link. Any other is packed as what it leads to.
pub fn pack(folders: &Folders, is_private: &dyn Fn(&Path) -> bool) -> io::Result<Vec<u8>> {
    let mut packer = Packer {
        tar: Builder::new(Vec::new()),
        open: Vec::new(),
        reads_states: reads_states(&folders.root)?,
        folders,
        is_private,
    };
    packer.children(&folders.top, Path::new(""))?;
    packer.tar.into_inner()
}

struct Packer<'a> {
    tar: Builder<Vec<u8>>,
    folders: &'a Folders,
    is_private: &'a dyn Fn(&Path) -> bool,
    reads_states: bool,
    /// The real paths of the directories that are being packed, outermost first.
    open: Vec<PathBuf>,
}

impl Packer<'_> {
    fn children(&mut self, dir: &Path, name: &Path) -> io::Result<()> {
        let real = fs_err::canonicalize(dir)?;
        if self.open.iter().any(|open| open.starts_with(&real)) {
            let message = format!("the link `{}` leads to a directory above it", dir.display());
            return Err(io::Error::other(message));
        }
        self.open.push(real);
        for path in fs::children(dir)? {
            let name = name.join(path.file_name().unwrap_or_default());
            if !self.leaves_out(&name) {
                self.add(&path, &name)?;
            }
        }
        self.open.pop();
        Ok(())
    }

    fn add(&mut self, path: &Path, name: &Path) -> io::Result<()> {
        if (self.is_private)(path) {
            return Ok(());
        }
        if path.is_symlink() {
            let target = fs_err::read_link(path)?;
            if !path.exists() || self.keeps_link(path, name, &target) {
                let mut header = header(EntryType::Symlink, 0o777, 0);
                return self.tar.append_link(&mut header, name, target);
            }
        }
        let metadata = fs_err::metadata(path)?;
        if metadata.is_dir() {
            let mut header = header(EntryType::Directory, 0o755, 0);
            self.tar.append_data(&mut header, name, io::empty())?;
            self.children(path, name)?;
        } else if metadata.is_file() {
            let content = fs_err::read(path)?;
            let mode = metadata.permissions().mode() & 0o777;
            let mut header = header(EntryType::Regular, mode, content.len());
            self.tar.append_data(&mut header, name, &*content)?;
        }
        Ok(())
    }

    /// Whether a link, read as written, leads to the same packed file once it is unpacked.
    fn keeps_link(&self, path: &Path, name: &Path, target: &Path) -> bool {
        let mut written = name.parent().unwrap_or(name).to_owned();
        for part in target.components() {
            match part {
                Component::CurDir => {}
                Component::ParentDir if written.pop() => {}
                Component::Normal(part) if !self.leaves_out(&written.join(part)) => {
                    written.push(part)
                }
                _ => return false,
            }
        }
        (path.canonicalize()).is_ok_and(|real| real == self.folders.top.join(written))
    }

    fn leaves_out(&self, name: &Path) -> bool {
        let (last, path) = (fs::file_name(name), self.folders.top.join(name));
        // Terraform's own backups have a time between the two extensions.
        let backup = last.contains(".tfstate.") && last.ends_with(".backup");
        !(self.folders.holds(&path) || self.folders.lies_on_the_way(&path))
            || [".git", ".terraform"].contains(&&*last)
            || last.ends_with(".provisionerd-lock")
            || last.ends_with(".provisionerd-origin")
            || backup
            || self.is_needless_state(&path)
    }

    /// A state in a folder of the root module is some other module's, which this one may read. Any
    /// other is more likely another workspace's, whose secrets this build has no use for.
    fn is_needless_state(&self, path: &Path) -> bool {
        let unread = path.as_os_str().as_bytes().ends_with(b".tfstate") && !self.reads_states;
        match path.strip_prefix(&self.folders.root) {
            Ok(name) => {
                is_state(name.as_os_str().as_bytes()) || (unread && name.iter().count() == 1)
            }
            Err(_) => unread,
        }
    }
}

/// Whether the root module's configuration speaks of state files at all.
fn reads_states(root: &Path) -> io::Result<bool> {
    for path in fs::children(root)? {
        if is_configuration(&fs::file_name(&path)) && path.is_file() {
            let content = fs_err::read(path)?;
            let has = |word: &str| memchr::memmem::find(&content, word.as_bytes()).is_some();
            if has("terraform_remote_state") || has(".tfstate") {
                return Ok(true);
            }
        }
    }
    Ok(false)
}

fn header(kind: EntryType, mode: u32, size: usize) -> Header {
    let mut header = Header::new_gnu();
    header.set_entry_type(kind);
    header.set_mode(mode);
    header.set_size(size as u64);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(0);
    header
}
