//! The files that an archive describes, checked and tidied before any is written.

use std::collections::{BTreeMap, HashSet};

use super::{
    entries::{Archive, Entry, Kind, Limits},
    error::{UnpackError, shown},
    names::{below, is_finder_data, is_within, normalize, parts, split},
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
    name_bytes: u64,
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
        check_names(self.name_bytes, limits)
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
                    self.name_bytes += slash as u64;
                    let implied = Node::Directory { mode: 0o755 };
                    self.nodes.insert(name[..slash].to_vec(), implied);
                }
            }
        }
        self.name_bytes += name.len() as u64;
        if let Node::Link { target } = &node {
            self.name_bytes += target.len() as u64;
        }
        let is_directory = matches!(node, Node::Directory { .. });
        match self.nodes.insert(name, node) {
            Some(Node::Directory { .. }) if !is_directory => Err("a directory has the same name"),
            _ => Ok(()),
        }
    }

    /// Moves a template up that lies alone in a folder, however deep.
    pub fn move_template_up(&mut self) -> Result<(), UnpackError> {
        let configuration = (self.nodes.iter()).filter(|(name, node)| configures(name, node));
        let folders = configuration.map(|(name, _)| split(name).0);
        let top = match folders.min_by_key(|folder| parts(folder).count()) {
            None | Some([]) => return Ok(()),
            Some(folder) => folder.to_vec(),
        };
        let belongs = |name: &[u8]| is_within(name, &top) || is_within(&top, name);
        if !(self.nodes.keys()).all(|name| belongs(name) || split(name).1 == b".DS_Store") {
            let folder = shown(&top);
            return Err(UnpackError::Misplaced { folder });
        }
        let nodes = std::mem::take(&mut self.nodes).into_iter();
        self.nodes =
            (nodes.filter_map(|(name, node)| Some((below(&name, &top)?.to_vec(), node)))).collect();
        Ok(())
    }

    /// Refuses a root folder that holds no configuration.
    pub fn check_root(&self, root: &str) -> Result<(), UnpackError> {
        let mut configuration = self
            .nodes
            .iter()
            .filter(|(name, node)| configures(name, node));
        if configuration.any(|(name, _)| split(name).0 == root.as_bytes()) {
            return Ok(());
        }
        Err(UnpackError::NoRoot {
            folder: shown(root.as_bytes()),
        })
    }

    /// Removes what `unwanted` names, with one warning for each file or tree.
    pub fn leave_out(&mut self, reason: &str, unwanted: impl Fn(&[u8], &Node) -> bool) {
        let gone: BTreeMap<_, _> = (self.nodes)
            .extract_if(.., |name, node| unwanted(name, node))
            .collect();
        for name in gone.keys() {
            if !gone.contains_key(split(name).0) {
                self.warn(name, reason);
            }
        }
    }

    pub fn drop_escaping_links(&mut self, archive: &Archive<'_>) -> Result<(), UnpackError> {
        let (mut escaping, mut name_bytes) = (HashSet::new(), self.name_bytes);
        for (name, node) in &self.nodes {
            archive.go_on()?;
            if matches!(node, Node::Link { .. }) && !self.stays_inside(name, &mut name_bytes) {
                escaping.insert(name.clone());
            }
            check_names(name_bytes, archive.limits)?;
        }
        let reason = "it is a link that leads out of the template";
        self.leave_out(reason, |name, _| escaping.contains(name));
        Ok(())
    }

    /// Resolves a name as the kernel will, through every link on the way, and counts what it reads.
    fn stays_inside(&self, name: &[u8], name_bytes: &mut u64) -> bool {
        let (folder, link) = split(name);
        let (mut here, mut ahead) = (Vec::from_iter(parts(folder)), vec![link]);
        for _ in 0..=MOST_LINK_STEPS {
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
            let reached = here.join(&b'/');
            *name_bytes += reached.len() as u64;
            match self.nodes.get(&reached) {
                Some(Node::Directory { .. }) => {}
                Some(Node::Link { target }) if target.starts_with(b"/") => return false,
                Some(Node::Link { target }) => {
                    here.pop();
                    *name_bytes += target.len() as u64;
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

fn check_names(name_bytes: u64, limits: &Limits) -> Result<(), UnpackError> {
    let (what, limit) = ("names and links", limits.scaled(limits::ARCHIVE_NAMES));
    if name_bytes > limit {
        return Err(UnpackError::TooMuch { what, limit });
    }
    Ok(())
}

/// Whether this is configuration of the template's own, as opposed to a downloaded module's.
fn configures(name: &[u8], node: &Node) -> bool {
    !matches!(node, Node::Directory { .. })
        && is_configuration(&String::from_utf8_lossy(split(name).1))
        && !parts(name).any(|part| part == b".terraform")
}
