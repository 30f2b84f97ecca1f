//! The files that an archive describes, checked and tidied before any is written.

use std::collections::{BTreeMap, HashSet};

use super::{
    entries::{Archive, Entry, Kind, Limits},
    error::{UnpackError, shown},
};
use crate::{limits, template::source::is_configuration};

const MOST_WARNINGS: usize = 20;

/// Following a link through more names than this counts as a loop.
const MOST_LINK_STEPS: usize = 256;

#[derive(Clone, Debug)]
pub enum Node {
    Directory {
        mode: u32,
    },
    /// `entry` is the index of the entry that has the content.
    File {
        entry: usize,
        mode: u32,
        size: u64,
    },
    Link {
        target: Vec<u8>,
    },
}

#[derive(Default)]
pub struct Tree {
    /// By relative name, so a directory comes before what it holds. Every parent is present.
    pub nodes: BTreeMap<Vec<u8>, Node>,
    pub warnings: Vec<String>,
    entries: u64,
    bytes: u64,
}

impl Tree {
    pub fn read(archive: &Archive<'_>) -> Result<Self, UnpackError> {
        let mut tree = Self::default();
        archive.for_each(&mut |entry| tree.add(&entry, archive.limits))?;
        tree.nodes.retain(|name, _| !is_finder_data(name));
        Ok(tree)
    }

    fn add(&mut self, entry: &Entry<'_>, limits: &Limits) -> Result<(), UnpackError> {
        let refuse = |reason| UnpackError::refused(&entry.name, reason);
        let name = normalize(&entry.name).map_err(refuse)?;
        if parts(&name).count() > limits.depth {
            let (name, limit) = (shown(&name), limits.depth);
            return Err(UnpackError::TooDeep { name, limit });
        }
        let node = self.node(entry);
        let size = match node {
            Some(Node::File { size, .. }) => size.max(entry.size),
            _ => entry.size,
        };
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > limits.expanded_bytes {
            let (name, limit) = (shown(&name), limits.expanded_bytes);
            return Err(UnpackError::TooLarge { name, limit });
        }
        self.entries += 1;
        match node {
            Some(Node::Directory { .. }) if name.is_empty() => {}
            Some(_) if name.is_empty() => return Err(refuse("it has no name")),
            Some(node) => self.insert(name, node).map_err(refuse)?,
            None => self.warn(&name, "it is no file or directory, nor a link to one"),
        }
        if self.entries > limits.entries {
            let limit = limits.entries;
            return Err(UnpackError::TooManyEntries { limit });
        }
        Ok(())
    }

    fn node(&self, entry: &Entry<'_>) -> Option<Node> {
        let mode = entry.mode & 0o777;
        match &entry.kind {
            // The engine must be able to work in it, and the daemon to remove it.
            Kind::Directory => Some(Node::Directory { mode: mode | 0o700 }),
            Kind::File => Some(Node::File {
                entry: entry.index,
                mode: if mode == 0 { 0o600 } else { mode | 0o400 },
                size: entry.size,
            }),
            Kind::Symlink(target) => {
                let valid =
                    (1..=limits::ARCHIVE_NAME).contains(&target.len()) && !target.contains(&0);
                let target = valid.then(|| target.clone())?;
                Some(Node::Link { target })
            }
            Kind::HardLink(target) => {
                let original = self.nodes.get(&normalize(target).ok()?)?;
                (!matches!(original, Node::Directory { .. })).then(|| original.clone())
            }
            Kind::Special => None,
        }
    }

    /// Adds a node with its missing parents. It replaces an earlier one of the same name.
    fn insert(&mut self, name: Vec<u8>, node: Node) -> Result<(), &'static str> {
        for slash in memchr::memrchr_iter(b'/', &name) {
            match self.nodes.get(&name[..slash]) {
                Some(Node::Directory { .. }) => break,
                Some(Node::Link { .. }) => return Err("it would be written through a link"),
                Some(Node::File { .. }) => return Err("a file stands where its directory belongs"),
                None => {
                    self.entries += 1;
                    let implied = Node::Directory { mode: 0o755 };
                    self.nodes.insert(name[..slash].to_vec(), implied);
                }
            }
        }
        let is_directory = matches!(node, Node::Directory { .. });
        match self.nodes.insert(name, node) {
            Some(Node::Directory { .. }) if !is_directory => Err("a directory has the same name"),
            _ => Ok(()),
        }
    }

    /// Moves a template up that lies alone in one folder.
    pub fn strip_top_folder(&mut self) {
        let mut names = self.nodes.keys().filter(|name| *name != b".DS_Store");
        let Some(top) = names.next().cloned() else {
            return;
        };
        let below = |name: &[u8]| Some(name.strip_prefix(&*top)?.strip_prefix(b"/")?.to_vec());
        let configures = |name: Vec<u8>| {
            !name.contains(&b'/') && is_configuration(&String::from_utf8_lossy(&name))
        };
        if names.clone().all(|name| is_within(name, &top))
            && names.filter_map(|name| below(name)).any(configures)
        {
            let nodes = std::mem::take(&mut self.nodes).into_iter();
            self.nodes = (nodes.filter_map(|(name, node)| Some((below(&name)?, node)))).collect();
        }
    }

    /// Removes what `unwanted` names, with one warning for each file or tree.
    pub fn leave_out(&mut self, reason: &str, unwanted: impl Fn(&[u8], &Node) -> bool) {
        // The directory itself stays, for the modules that it may hold.
        let goes = |name: &[u8], node: &Node| {
            let holds_modules = name == b".terraform" && matches!(node, Node::Directory { .. });
            unwanted(name, node) && !holds_modules
        };
        let gone: BTreeMap<_, _> = (self.nodes)
            .extract_if(.., |name, node| goes(name, node))
            .collect();
        for name in gone.keys() {
            let parent = &name[..memchr::memrchr(b'/', name).unwrap_or(0)];
            if !gone.contains_key(parent) {
                self.warn(name, reason);
            }
        }
    }

    pub fn drop_escaping_links(&mut self, cancelled: &dyn Fn() -> bool) -> Result<(), UnpackError> {
        let mut escaping = HashSet::new();
        for (name, node) in &self.nodes {
            if cancelled() {
                return Err(UnpackError::Cancelled);
            }
            if matches!(node, Node::Link { .. }) && !self.stays_inside(name) {
                escaping.insert(name.clone());
            }
        }
        let reason = "it is a link that leads out of the template";
        self.leave_out(reason, |name, _| escaping.contains(name));
        Ok(())
    }

    /// Resolves a name as the kernel will, through every link on the way.
    fn stays_inside(&self, name: &[u8]) -> bool {
        let mut ahead: Vec<&[u8]> = parts(name).rev().collect();
        let mut here: Vec<&[u8]> = Vec::new();
        for _ in 0..ahead.len() + MOST_LINK_STEPS {
            let Some(part) = ahead.pop() else {
                return true;
            };
            if part == b".." {
                if here.pop().is_none() {
                    return false;
                }
                continue;
            }
            here.push(part);
            match self.nodes.get(&here.join(&b'/')) {
                Some(Node::Directory { .. }) => {}
                Some(Node::Link { target }) if target.starts_with(b"/") => return false,
                Some(Node::Link { target }) => {
                    here.pop();
                    ahead.extend(parts(target).rev());
                }
                // Nobody knows where `..` leads from something that is yet to be made.
                Some(Node::File { .. }) | None => return !ahead.contains(&&b".."[..]),
            }
        }
        false
    }

    fn warn(&mut self, name: &[u8], reason: &str) {
        if self.warnings.len() < MOST_WARNINGS {
            let warning = format!("{:?} in the archive is skipped: {reason}", shown(name));
            self.warnings.push(warning);
        } else if self.warnings.len() == MOST_WARNINGS {
            let warning = "further entries of the archive are skipped";
            self.warnings.push(warning.to_owned());
        }
    }
}

fn parts(name: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    (name.split(|byte| *byte == b'/')).filter(|part| !matches!(part, [] | [b'.']))
}

/// The name without `.`, `..` and repeated slashes. The root's is empty.
fn normalize(name: &[u8]) -> Result<Vec<u8>, &'static str> {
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
fn is_finder_data(name: &[u8]) -> bool {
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
