//! What each version of an engine can do.

use std::ops::Range;

use super::version::Version;

#[derive(Clone, Copy, Debug)]
pub enum Feature {
    /// `graph -type=plan`, without which such an engine leaves out everything but resources.
    GraphType,
    JsonInit,
    /// A `.tofu` file stands in for the `.tf` file of the same name.
    TofuFiles,
    /// A `language` block says which versions a module allows, and in a `.tf` file
    /// `required_version` no longer does.
    LanguageBlock,
    /// Module sources, and in OpenTofu backends and encryption too, may refer to variables. So
    /// `init`, `show`, `graph` and `state pull` take `-var-file`.
    EarlyVariables,
    /// So do `untaint` and `force-unlock`.
    VariablesForLocks,
    /// So does the apply of a saved plan, which lacks the ephemeral values.
    VariablesForApply,
    /// During a first apply, the state's snapshots are whole even with no file to start from.
    SnapshotsFromNothing,
    /// Our tests have it work with the provider host.
    HostedProviders,
}

const NEVER: Range<u64> = 0..0;

const fn since(minor: u64) -> Range<u64> {
    minor..u64::MAX
}

impl Feature {
    pub fn is_in(self, version: &Version, is_tofu: bool) -> bool {
        // The minor versions of 1.x that have it.
        let (terraform, tofu) = match self {
            Self::GraphType => (since(7), since(7)),
            Self::JsonInit => (since(9), since(9)),
            Self::TofuFiles => (NEVER, since(8)),
            Self::LanguageBlock => (NEVER, since(12)),
            Self::EarlyVariables => (since(15), since(8)),
            Self::VariablesForLocks => (NEVER, since(8)),
            Self::VariablesForApply => (since(10), since(11)),
            Self::SnapshotsFromNothing => (since(0), NEVER),
            Self::HostedProviders => (5..16, 11..12),
        };
        let minors = if is_tofu { tofu } else { terraform };
        match version.major {
            0 => false,
            1 => minors.contains(&version.minor),
            _ => minors.end == u64::MAX,
        }
    }
}
