//! The names of an archive's entries.

use crate::limits;

/// A name's folder and its last part.
pub fn split(name: &[u8]) -> (&[u8], &[u8]) {
    match memchr::memrchr(b'/', name) {
        Some(slash) => (&name[..slash], &name[slash + 1..]),
        None => (&[], name),
    }
}

pub fn parts(name: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (name.split(|byte| *byte == b'/')).filter(|part| !matches!(part, [] | [b'.']))
}

/// The name without `.`, `..` and repeated slashes. The root's is empty.
pub fn normalize(name: &[u8]) -> Result<Vec<u8>, &'static str> {
    match name {
        [] => return Err("it has no name"),
        [b'/', ..] => return Err("its name is absolute"),
        _ if name.contains(&0) => return Err("its name holds a NUL"),
        _ if name.len() > limits::ARCHIVE_NAME => return Err("its name is longer than 1024 bytes"),
        _ => {}
    }
    let mut kept = Vec::new();
    for part in parts(name) {
        match part {
            b".." => _ = kept.pop().ok_or("its name leads out of the template")?,
            _ if part.len() > limits::ARCHIVE_NAME_PART => {
                return Err("a part of its name is longer than 255 bytes");
            }
            _ => kept.push(part),
        }
    }
    Ok(kept.join(&b'/'))
}

/// What macOS adds to an archive to carry extended attributes.
pub fn is_finder_data(name: &[u8]) -> bool {
    is_within(name, b"__MACOSX") || parts(name).any(|part| part.starts_with(b"._"))
}

/// Whether a name relative to a template's root is one of the engine's state files.
pub fn is_state(name: &[u8]) -> bool {
    let state: [&[u8]; 5] = [
        b"terraform.tfstate",
        b"terraform.tfstate.backup",
        b"terraform.tfstate.d",
        b".terraform.tfstate.lock.info",
        b"errored.tfstate",
    ];
    state.iter().any(|state| is_within(name, state))
}

pub fn is_module_file(name: &[u8]) -> bool {
    is_within(name, b".terraform/modules")
}

/// Whether `name` is `top` or lies below it.
pub fn is_within(name: &[u8], top: &[u8]) -> bool {
    matches!(name.strip_prefix(top), Some([] | [b'/', ..]))
}

/// A name relative to a folder that it lies in. The archive's top has the empty name.
pub fn below<'a>(name: &'a [u8], folder: &[u8]) -> Option<&'a [u8]> {
    match name.strip_prefix(folder)? {
        rest if folder.is_empty() => Some(rest),
        rest => rest.strip_prefix(b"/"),
    }
}
