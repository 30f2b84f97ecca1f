//! Which version of the provisioner API to announce.

use std::fmt;

/// Major and minor.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ApiVersion(u32, u32);

impl ApiVersion {
    const NEWEST: Self = Self(1, 18);

    /// Every server from Coder 2.24 on accepts this one, and sends the same messages for it.
    pub const FALLBACK: Self = Self(1, 7);

    /// The server refuses anything newer than its own version, and negotiates nothing.
    pub fn for_server(version: &str) -> Self {
        Self::parse(version).map_or(Self::FALLBACK, |theirs| theirs.min(Self::NEWEST))
    }

    fn parse(text: &str) -> Option<Self> {
        let (major, minor) = text.split_once('.')?;
        Some(Self(major.parse().ok()?, minor.parse().ok()?))
    }
}

impl fmt::Display for ApiVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.0, self.1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn announces_the_lower_version_by_number() {
        for (theirs, ours) in [
            ("1.9", "1.9"),
            ("1.18", "1.18"),
            ("1.100", "1.18"),
            ("2.0", "1.18"),
            ("", "1.7"),
            ("v1.x", "1.7"),
        ] {
            assert_eq!(ApiVersion::for_server(theirs).to_string(), ours);
        }
    }
}
