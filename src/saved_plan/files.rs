//! Finds what init and a plan have written in a template's folder, and writes it into another.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io,
    os::unix::{
        ffi::{OsStrExt, OsStringExt},
        fs::{MetadataExt, PermissionsExt},
    },
    path::{Component, Path, PathBuf},
};

use rustix::fs::FileType;
use walkdir::WalkDir;

use super::blob::{BlobError, File};
use crate::fs;

/// What is in a folder at one moment. The default has nothing, so that all counts as written.
#[derive(Default)]
pub struct Listing(BTreeMap<PathBuf, Stamp>);

/// Changes whenever the file does.
#[derive(PartialEq)]
struct Stamp {
    mode: u32,
    length: u64,
    inode: u64,
    changed: (i64, i64),
}

impl Listing {
    /// Without the paths in `left_out` and what is below them, and without git's own folders.
    pub fn of(dir: &Path, left_out: &[PathBuf]) -> io::Result<Self> {
        let is_kept =
            |path: &Path| !path.ends_with(".git") && !left_out.iter().any(|it| it == path);
        let mut listing = Self::default();
        for entry in WalkDir::new(dir)
            .min_depth(1)
            .into_iter()
            .filter_entry(|it| is_kept(it.path()))
        {
            let path = entry.map_err(fs::walk_error)?.into_path();
            let stat = fs_err::symlink_metadata(&path)?;
            let stamp = Stamp {
                mode: stat.mode(),
                length: stat.len(),
                inode: stat.ino(),
                changed: (stat.ctime(), stat.ctime_nsec()),
            };
            listing.0.insert(
                path.strip_prefix(dir).map_err(io::Error::other)?.into(),
                stamp,
            );
        }
        Ok(listing)
    }

    /// The size of the files that are not as they were.
    pub fn bytes_since(&self, before: &Self) -> u64 {
        self.changed_since(before)
            .map(|(_, stamp)| stamp.length)
            .sum()
    }

    /// What turns `before` into this listing of `dir`. A folder comes before what is in it.
    pub fn files_since(&self, before: &Self, dir: &Path) -> io::Result<Vec<File>> {
        let file = |path: &Path, mode, content: Vec<u8>| File {
            path: path.as_os_str().as_bytes().into(),
            mode,
            content: content.into(),
        };
        let removed = before.0.keys().filter(|path| !self.0.contains_key(*path));
        let mut files: Vec<_> = removed.map(|path| file(path, 0, Vec::new())).collect();
        for (path, stamp) in self.changed_since(before) {
            let content = match FileType::from_raw_mode(stamp.mode) {
                FileType::RegularFile => fs_err::read(dir.join(path))?,
                FileType::Symlink => fs_err::read_link(dir.join(path))?
                    .into_os_string()
                    .into_vec(),
                FileType::Directory => Vec::new(),
                _ => continue,
            };
            files.push(file(path, stamp.mode, content));
        }
        Ok(files)
    }

    fn changed_since<'a>(
        &'a self,
        before: &'a Self,
    ) -> impl Iterator<Item = (&'a PathBuf, &'a Stamp)> {
        self.0
            .iter()
            .filter(|(path, stamp)| before.0.get(*path) != Some(stamp))
    }
}

/// Writes the files into `dir`, a path without links, and never outside it.
pub fn restore(files: &[File], dir: &Path) -> io::Result<()> {
    for File {
        path,
        mode,
        content,
    } in files
    {
        let relative = Path::new(OsStr::from_bytes(path));
        let path = dir.join(relative);
        let parent = match path.parent().map(fs_err::canonicalize) {
            // It has gone with its folder.
            Some(Err(_)) if *mode == 0 => continue,
            parent => parent.transpose()?,
        };
        let is_plain = relative
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        if !is_plain || !parent.is_some_and(|parent| parent.starts_with(dir)) {
            return Err(io::Error::other(BlobError::damaged(format!(
                "{relative:?} is outside the template"
            ))));
        }
        let kind = FileType::from_raw_mode(*mode);
        if kind != FileType::Directory || !path.symlink_metadata().is_ok_and(|it| it.is_dir()) {
            fs::remove_all(&path)?;
        }
        match kind {
            FileType::Directory => fs::create_private_dir(&path)?,
            FileType::Symlink => fs_err::os::unix::fs::symlink(OsStr::from_bytes(content), &path)?,
            FileType::RegularFile => {
                fs::write_private(&path, content)?;
                fs_err::set_permissions(&path, PermissionsExt::from_mode(mode & 0o777))?;
            }
            _ => {}
        }
    }
    Ok(())
}
