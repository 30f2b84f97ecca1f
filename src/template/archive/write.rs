//! Writes an archive's checked tree to disk, and takes its digest.

use std::{
    collections::HashMap,
    ffi::OsStr,
    fs::Permissions,
    io::{self, Read, Write},
    os::unix::{ffi::OsStrExt, fs::PermissionsExt},
    path::Path,
};

use encoding_rs::{Encoding, UTF_8};
use sha2::{Digest, Sha256};

use super::{
    entries::{Archive, Entry},
    error::{UnpackError, shown},
    tree::{Node, Tree},
};
use crate::fs;

type Hash = [u8; 32];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unpacked {
    /// Covers names, link targets, contents and what can be run; not order, format, times, owners
    /// or what a umask changes.
    pub digest: [u8; 32],
    pub warnings: Vec<String>,
}

pub fn write(archive: &Archive<'_>, tree: Tree, into: &Path) -> Result<Unpacked, UnpackError> {
    // Hard links become copies, so one entry may have several places.
    let mut places: HashMap<usize, Vec<(&[u8], u32)>> = HashMap::new();
    let path = |name| into.join(OsStr::from_bytes(name));
    for (name, node) in &tree.nodes {
        archive.go_on()?;
        match node {
            Node::Directory { mode } => make_directory(name, &path(name), *mode)?,
            Node::File { entry, mode, .. } => places.entry(*entry).or_default().push((name, *mode)),
            Node::Link { target } => {
                fs_err::os::unix::fs::symlink(OsStr::from_bytes(target), path(name))?
            }
        }
    }
    let mut hashes = HashMap::new();
    let mut buffer = vec![0; 64 << 10];
    archive.for_each(&mut |mut entry| {
        if let Some([(first, mode), copies @ ..]) = places.get(&entry.index).map(Vec::as_slice) {
            let first = path(first);
            let hash = copy(archive, &mut entry, create(&first, *mode)?, &mut buffer)?;
            hashes.insert(entry.index, hash);
            for (name, mode) in copies {
                archive.go_on()?;
                io::copy(
                    &mut fs_err::File::open(&first)?,
                    &mut create(&path(name), *mode)?,
                )?;
            }
        }
        Ok(())
    })?;
    for (name, mode) in places.values().flatten() {
        if is_json_input(name) {
            archive.go_on()?;
            rewrite_without_mark(&path(name), *mode)?;
        }
    }
    Ok(Unpacked {
        digest: digest(&tree, &hashes),
        warnings: tree.warnings,
    })
}

/// Parents are made first, so no path that is written to leads through a link.
fn make_directory(name: &[u8], path: &Path, mode: u32) -> Result<(), UnpackError> {
    match path.symlink_metadata() {
        Ok(existing) if existing.is_dir() => {}
        Ok(_) => {
            let reason = "the template has a link or file of that name";
            return Err(UnpackError::refused(name, reason));
        }
        Err(_) => fs_err::create_dir(path)?,
    }
    Ok(fs_err::set_permissions(path, Permissions::from_mode(mode))?)
}

fn create(path: &Path, mode: u32) -> io::Result<fs_err::File> {
    let open = || fs::private_file().create_new(true).open(path);
    let file = match open() {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => {
            fs::remove_all(path)?;
            open()
        }
        other => other,
    }?;
    file.set_permissions(Permissions::from_mode(mode))?;
    Ok(file)
}

fn copy(
    archive: &Archive<'_>,
    entry: &mut Entry<'_>,
    mut file: fs_err::File,
    buffer: &mut [u8],
) -> Result<Hash, UnpackError> {
    let damaged = |cause: &dyn ToString| {
        let (name, cause) = (shown(&entry.name), cause.to_string());
        UnpackError::malformed(format!("{name:?}: {cause}"))
    };
    let (mut hash, mut left) = (Sha256::new(), entry.size);
    loop {
        archive.go_on()?;
        let read = entry
            .content
            .read(buffer)
            .map_err(|error| damaged(&error))?;
        if read == 0 && left == 0 {
            return Ok(hash.finalize().into());
        }
        if read == 0 || read as u64 > left {
            return Err(damaged(&"its size is not the declared one"));
        }
        left -= read as u64;
        hash.update(&buffer[..read]);
        file.write_all(&buffer[..read])?;
    }
}

fn is_json_input(name: &[u8]) -> bool {
    let endings: [&[u8]; 3] = [b".tf.json", b".tofu.json", b".tfvars.json"];
    endings.iter().any(|ending| name.ends_with(ending))
}

/// The engine accepts a byte-order mark in its own syntax, but not in JSON.
fn rewrite_without_mark(path: &Path, mode: u32) -> io::Result<()> {
    let (mut file, mut start) = (fs_err::File::open(path)?, Vec::new());
    (&mut file).take(3).read_to_end(&mut start)?;
    if Encoding::for_bom(&start).is_some_and(|(encoding, _)| encoding == UTF_8) {
        io::copy(&mut file, &mut create(path, mode)?)?;
    }
    Ok(())
}

fn digest(tree: &Tree, hashes: &HashMap<usize, Hash>) -> Hash {
    let mut digest = Sha256::new();
    for (name, node) in &tree.nodes {
        let (kind, mode, content): (u8, u32, &[u8]) = match node {
            Node::Directory { .. } => (b'd', 0o755, &[]),
            Node::File { entry, mode, .. } if mode & 0o100 != 0 => (b'f', 0o755, &hashes[entry]),
            Node::File { entry, .. } => (b'f', 0o644, &hashes[entry]),
            Node::Link { target } => (b'l', 0, target),
        };
        for field in [name, &[kind][..], &mode.to_le_bytes(), content] {
            digest.update((field.len() as u64).to_le_bytes());
            digest.update(field);
        }
    }
    digest.finalize().into()
}
