//! The modules that init installed: their list, and an archive that lets later builds do without
//! the download.

#[cfg(test)]
mod tests;

use std::{
    collections::HashSet,
    io,
    os::unix::fs::PermissionsExt,
    path::{Component, Path, PathBuf},
};

use bytes::Bytes;
use tar::{Builder, EntryType, Header};
use tracing::warn;
use walkdir::WalkDir;

use crate::{
    fs, proto,
    terraform::{
        layout::{MODULE_MANIFEST, MODULES},
        modules::{ManifestEntry, manifest},
    },
};

/// The most that a Coder server stores, less the two blocks that end a tar.
const CAPACITY: u64 = (20 << 20) - 2 * BLOCK;
const BLOCK: u64 = 512;

pub fn list(session_dir: &Path) -> Vec<proto::Module> {
    let describe = |module: ManifestEntry| proto::Module {
        key: module.key,
        source: module.source,
        version: module.version,
        dir: String::new(),
    };
    manifest(session_dir).into_iter().map(describe).collect()
}

/// A tar of the downloaded modules and the manifest; empty if there are none or packing fails.
/// Equal trees give equal bytes, because the server stores one copy per hash.
pub fn archive(session_dir: &Path) -> Bytes {
    select(session_dir, CAPACITY)
        .and_then(|entries| pack(session_dir, &entries))
        .inspect_err(|error| warn!(%error, "cannot archive the template's modules"))
        .unwrap_or_default()
}

/// A file or directory of a module.
struct Entry {
    /// Relative to the session directory.
    path: PathBuf,
    mode: u32,
    /// A directory has none.
    length: Option<u64>,
}

/// The space that entries count for, reckoned as Coder does so that the same modules fit.
fn size(entries: &[Entry]) -> u64 {
    let blocks = |entry: &Entry| 1 + entry.length.map_or(0, |length| length / BLOCK + 1);
    entries.iter().map(blocks).sum::<u64>() * BLOCK
}

/// The entries of as many whole modules as fit, the smallest first.
fn select(session_dir: &Path, mut room: u64) -> io::Result<Vec<Entry>> {
    let mut modules = Vec::new();
    for module in manifest(session_dir) {
        if is_download(Path::new(&module.dir)) {
            modules.push((walk(session_dir, Path::new(&module.dir))?, module.key));
        }
    }
    modules.sort_by_cached_key(|(entries, _)| size(entries));

    let (mut selected, mut taken) = (Vec::new(), HashSet::new());
    for (mut entries, key) in modules {
        // One module's directory can lie inside another's.
        entries.retain(|entry| !taken.contains(&entry.path));
        let bytes = size(&entries);
        if bytes > room {
            warn!(
                module = key,
                bytes, room, "a module is too large for the module archive"
            );
            continue;
        }
        room -= bytes;
        taken.extend(entries.iter().map(|entry| entry.path.clone()));
        selected.extend(entries);
    }
    Ok(selected)
}

fn is_download(dir: &Path) -> bool {
    let plain = |part| matches!(part, Component::Normal(_));
    dir.strip_prefix(MODULES)
        .is_ok_and(|rest| rest.file_name().is_some() && rest.components().all(plain))
}

/// Lists a tree depth first and by name, or enough of it to show that it cannot fit.
fn walk(session_dir: &Path, root: &Path) -> io::Result<Vec<Entry>> {
    let mut entries = Vec::new();
    // Init installs a module from an absolute path as a link, which is followed only at the root.
    let top = session_dir.join(root).join("");
    let tree = WalkDir::new(&top).sort_by_file_name().into_iter();
    for entry in tree.filter_entry(|it| !(it.file_type().is_dir() && it.file_name() == ".git")) {
        let entry = entry.map_err(fs::walk_error)?;
        let metadata = fs_err::symlink_metadata(entry.path())?;
        let relative = entry.path().strip_prefix(session_dir);
        let path: PathBuf = relative.map_err(io::Error::other)?.components().collect();
        if !metadata.is_dir() && !metadata.is_file() {
            warn!(
                ?path,
                "the module archive leaves out a link or special file"
            );
            continue;
        }
        entries.push(Entry {
            path,
            mode: metadata.permissions().mode() & 0o777,
            length: metadata.is_file().then_some(metadata.len()),
        });
        if entries.len() as u64 > CAPACITY / BLOCK {
            break;
        }
    }
    Ok(entries)
}

fn pack(session_dir: &Path, entries: &[Entry]) -> io::Result<Bytes> {
    if entries.iter().all(|entry| entry.length.is_none()) {
        return Ok(Bytes::new());
    }
    let mut tar = Builder::new(Vec::with_capacity(size(entries) as usize));
    let mut append = |path: &Path, kind: EntryType, mode| {
        let content = match kind {
            EntryType::Regular => fs_err::read(session_dir.join(path))?,
            _ => Vec::new(),
        };
        let mut header = Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(mode);
        header.set_uid(1000);
        header.set_gid(1000);
        header.set_mtime(0);
        tar.append_data(&mut header, path, content.as_slice())
    };
    for Entry { path, mode, length } in entries {
        match length {
            Some(_) => append(path, EntryType::Regular, *mode)?,
            None => append(&path.join(""), EntryType::Directory, *mode)?,
        }
    }
    append(Path::new(MODULE_MANIFEST), EntryType::Regular, 0o644)?;
    Ok(tar.into_inner()?.into())
}
