//! Makes folders that a template could write to safe for the daemon to work in.
//!
//! The daemon has rights that a session lacks, so a link could have it read a token as a plan file,
//! or write a state into `/etc`. Afterwards, every path in the folders ends in them, or at a plain
//! file that the session could read and nobody can replace. No named pipe is left to hang a reader.
//!
//! This holds until the session's next process starts, and none may be running meanwhile.

use std::{
    fs::Permissions,
    io,
    os::unix::fs::{FileTypeExt, PermissionsExt},
    path::{Component, Path, PathBuf},
};

use fs_err::os::unix::fs::symlink;

use super::reach::Reach;
use crate::{fs, limits};

/// Where the links of one session may lead. All are real paths.
pub struct Bounds<'a> {
    /// The folders to make safe.
    pub folders: [&'a Path; 2],
    /// A folder whose files the session can read.
    pub private: &'a Path,
    /// Folders that all sessions can change, and that links must lead to all the same.
    pub shared: &'a [PathBuf],
    pub reach: &'a Reach,
}

enum Verdict {
    Keep,
    /// The way there could change, so the link is made to name its end.
    PointAt(PathBuf),
    /// It becomes a folder of links, so that nothing can be written through it.
    Unfold(PathBuf),
    Remove,
}

impl Bounds<'_> {
    /// Returns what had to be removed.
    pub fn enforce(&self) -> io::Result<Vec<PathBuf>> {
        let (mut removed, mut unfolded) = (Vec::new(), 0);
        let mut unvisited = Vec::from(self.folders.map(Path::to_owned));
        while let Some(folder) = unvisited.pop() {
            allow_owner(&folder, 0o500)?;
            for entry in fs_err::read_dir(&folder)?.collect::<io::Result<Vec<_>>>()? {
                let (path, kind) = (entry.path(), entry.file_type()?);
                let verdict = if kind.is_symlink() {
                    self.judge(&path)?
                } else if kind.is_fifo() {
                    Verdict::Remove
                } else {
                    unvisited.extend(kind.is_dir().then_some(path));
                    continue;
                };
                if !matches!(verdict, Verdict::Keep) {
                    allow_owner(&folder, 0o700)?;
                    fs_err::remove_file(&path)?;
                }
                match verdict {
                    Verdict::Keep => {}
                    Verdict::PointAt(end) => symlink(end, path)?,
                    Verdict::Unfold(end) if unfolded < limits::UNFOLDED_LINKS => {
                        unfolded += unfold(&end, &path)?;
                        unvisited.push(path);
                    }
                    Verdict::Unfold(_) | Verdict::Remove => removed.push(path),
                }
            }
        }
        Ok(removed)
    }

    fn judge(&self, link: &Path) -> io::Result<Verdict> {
        let target = fs_err::read_link(link)?;
        let is_inside = |path: &Path| self.folders.iter().any(|it| path.starts_with(it));
        // Any further link on its way is judged by itself.
        if named_by(link, &target).is_some_and(|named| is_inside(&named)) {
            return Ok(Verdict::Keep);
        }
        let Ok(end) = link.canonicalize() else {
            return Ok(Verdict::Remove);
        };
        let is_in = |places: &[PathBuf]| places.iter().any(|it| end.starts_with(it));
        let Reach {
            read, run, write, ..
        } = self.reach;
        let is_steady = !is_in(write) && !is_in(&["/dev", "/proc", "/sys"].map(PathBuf::from));
        let is_listable = is_in(self.shared) || is_steady && is_in(read);
        let is_readable = is_listable || is_steady && (is_in(run) || end.starts_with(self.private));
        let is_safe = is_inside(&end) || is_readable && end.is_file();
        Ok(match is_safe {
            true if end.as_os_str() == target.as_os_str() => Verdict::Keep,
            true => Verdict::PointAt(end),
            false if is_listable && end.is_dir() => Verdict::Unfold(end),
            false => Verdict::Remove,
        })
    }
}

/// The path that a link names. `None` if that depends on other links, as with `a/../b`.
fn named_by(link: &Path, target: &Path) -> Option<PathBuf> {
    let (mut path, mut has_descended) = (link.parent()?.to_owned(), false);
    for part in target.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir if has_descended => return None,
            Component::ParentDir => _ = path.pop(),
            other => {
                has_descended = true;
                path.push(other);
            }
        }
    }
    Some(path)
}

/// Returns how many links it has made.
fn unfold(folder: &Path, place: &Path) -> io::Result<usize> {
    fs::create_private_dir(place)?;
    let children = fs::children(folder)?;
    for child in &children {
        symlink(child, place.join(child.file_name().unwrap_or_default()))?;
    }
    Ok(children.len())
}

fn allow_owner(folder: &Path, rights: u32) -> io::Result<()> {
    let mode = fs_err::symlink_metadata(folder)?.permissions().mode();
    if mode & rights == rights {
        return Ok(());
    }
    fs_err::set_permissions(folder, Permissions::from_mode(mode | rights))
}
