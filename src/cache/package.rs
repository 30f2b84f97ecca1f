//! Hashes, measures and copies directory trees.

use std::{
    io,
    os::unix::{
        ffi::OsStrExt,
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use sha2::{Digest, Sha256, digest::Output};
use walkdir::WalkDir;

use crate::fs;

/// Everything in a tree but its directories, relative to it, in byte order.
fn files(root: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in WalkDir::new(root).min_depth(1) {
        let entry = entry.map_err(fs::walk_error)?;
        if !entry.file_type().is_dir() {
            files.extend(entry.path().strip_prefix(root).map(Path::to_owned));
        }
    }
    files.sort_by(|a, b| a.as_os_str().cmp(b.as_os_str()));
    Ok(files)
}

fn sha256(file: &Path) -> io::Result<Output<Sha256>> {
    let mut digest = Sha256::new();
    let mut content = io::BufReader::with_capacity(1 << 18, fs_err::File::open(file)?);
    io::copy(&mut content, &mut digest)?;
    Ok(digest.finalize())
}

/// The `h1:` hash by which a lock file knows an unpacked provider.
pub fn h1(root: &Path) -> io::Result<String> {
    let mut listing = Sha256::new();
    for file in files(root)? {
        let content = sha256(&root.join(&file))?;
        listing.update(format!("{content:x}  {}\n", file.display()));
    }
    Ok(format!("h1:{}", BASE64_STANDARD.encode(listing.finalize())))
}

/// A digest that changes when any file does, and costs no reading. No program can set a file's
/// change time back. It also changes with each boot, since a power cut can lose what was written.
pub fn fingerprint(root: &Path) -> io::Result<String> {
    let boot = procfs::sys::kernel::random::boot_id().unwrap_or_default();
    let mut digest = Sha256::new_with_prefix(boot);
    for file in files(root)? {
        digest.update(file.as_os_str().as_bytes());
        digest.update(format!("\0{}\n", stamp(&root.join(&file))?));
    }
    Ok(hex::encode(digest.finalize()))
}

/// Changes when the file is written or replaced.
pub fn stamp(path: &Path) -> io::Result<String> {
    let file = fs_err::metadata(path)?;
    let changed = format!("{}.{}", file.ctime(), file.ctime_nsec());
    Ok(format!("{} {} {changed}", file.ino(), file.len()))
}

/// A digest of names, link targets and contents.
pub fn digest(root: &Path) -> io::Result<String> {
    let mut digest = Sha256::new();
    for file in files(root)? {
        let path = root.join(&file);
        let content = match fs_err::read_link(&path) {
            Ok(target) => Sha256::digest(target.as_os_str().as_bytes()),
            Err(_) => sha256(&path)?,
        };
        digest.update(file.as_os_str().as_bytes());
        digest.update(content);
    }
    Ok(hex::encode(digest.finalize()))
}

pub fn size(root: &Path) -> io::Result<u64> {
    files(root)?
        .iter()
        .map(|file| Ok(fs_err::symlink_metadata(root.join(file))?.len()))
        .sum()
}

/// Copies a tree with its modes, and its links as links.
pub fn copy(from: &Path, to: &Path) -> io::Result<()> {
    let source = fs_err::symlink_metadata(from)?;
    if source.is_symlink() {
        return fs_err::os::unix::fs::symlink(fs_err::read_link(from)?, to);
    }
    if !source.is_dir() {
        return fs_err::copy(from, to).map(drop);
    }
    fs::create_private_dir(to)?;
    for child in fs_err::read_dir(from)? {
        let name = child?.file_name();
        copy(&from.join(&name), &to.join(name))?;
    }
    fs_err::set_permissions(to, source.permissions())
}

/// Makes directories of the destination's own with a link to each file, so that what is added or
/// removed there leaves the original alone.
pub fn link(from: &Path, to: &Path) -> io::Result<()> {
    for file in files(from)? {
        let link = to.join(&file);
        fs::create_private_dir(link.parent().unwrap_or(to))?;
        fs_err::os::unix::fs::symlink(from.join(&file), link)?;
    }
    Ok(())
}

/// Copies the contents of a tree's files, read-only.
pub fn import(from: &Path, to: &Path) -> io::Result<()> {
    for file in files(from)? {
        let copy = to.join(&file);
        fs::create_private_dir(copy.parent().unwrap_or(to))?;
        fs_err::copy(from.join(&file), &copy)?;
        let mode = fs_err::metadata(&copy)?.mode() & 0o555;
        fs_err::set_permissions(&copy, PermissionsExt::from_mode(mode))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_package_that_cannot_be_read_is_named_with_the_cause() {
        let dir = tempfile::tempdir().unwrap();
        let error = super::files(&dir.path().join("gone"))
            .unwrap_err()
            .to_string();
        assert!(error.contains("gone`: No such file"), "{error}");
    }
}
