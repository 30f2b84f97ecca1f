//! A team that shares the daemon with others.

use crate::proto::Setting;

/// The default is the operator, whose name is empty. Without `--tenants`, every caller is that.
#[derive(Default)]
pub struct Tenant {
    pub name: String,
    /// What its sessions have, unless their Config sets the same name.
    pub env: Vec<Setting>,
    /// `None` if it may take everything.
    pub share: Option<Share>,
}

/// The part of the daemon's places that one tenant may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Share {
    pub parts: usize,
    pub among: usize,
}

impl Tenant {
    /// Whether its admin calls see what belongs to the tenant of this name.
    pub fn administers(&self, owner: &str) -> bool {
        self.name.is_empty() || self.name == owner
    }

    /// How many of so many places it may hold: one at least, if there are any.
    pub fn part_of(&self, all: usize) -> usize {
        let part = |Share { parts, among }| (all.saturating_mul(parts) / among).max(1);
        self.share.map_or(all, part).min(all)
    }
}
