//! Refuses what the kernel would refuse as an environment, while its origin can still be named.

use std::collections::BTreeMap;

use rustix::process::{Resource, getrlimit};

use crate::limits;

/// Each entry also takes a `=`, a terminator and a pointer.
const ENTRY_OVERHEAD: usize = 2 + size_of::<usize>();

/// Kept free for arguments, and for what the engine adds when it starts a provider.
const RESERVE: usize = 64 * 1024;

/// No message shows the value, which may be a secret.
#[derive(Debug, thiserror::Error)]
pub enum EnvError {
    #[error("{origin} is too large for an environment variable: {size} bytes, where {limit} fit")]
    TooLarge {
        origin: String,
        size: usize,
        limit: usize,
    },
    #[error(
        "the build's values are together too large for a process's environment: {size} bytes, \
         where {limit} fit; the largest is {largest}"
    )]
    TooMuch {
        size: usize,
        limit: usize,
        largest: String,
    },
    #[error("{origin} contains a NUL character, which an environment variable cannot hold")]
    Nul { origin: String },
    #[error("{origin} cannot be an environment variable: its id contains `=` or a NUL character")]
    Name { origin: String },
}

/// Variables by name. The last value of a name wins.
#[derive(Default)]
pub struct Variables(BTreeMap<String, Entry>);

struct Entry {
    value: String,
    /// What the client calls it.
    origin: String,
}

impl Variables {
    pub fn set(&mut self, name: &str, value: impl Into<String>, origin: &str) {
        let (value, origin) = (value.into(), origin.to_owned());
        self.0.insert(name.to_owned(), Entry { value, origin });
    }

    pub fn checked(self, room: usize) -> Result<Vec<(String, String)>, EnvError> {
        let mut size = 0;
        for (name, entry) in &self.0 {
            entry.check(name)?;
            size += name.len() + entry.value.len() + ENTRY_OVERHEAD;
        }
        if size > room
            && let Some(largest) = self.0.values().max_by_key(|entry| entry.value.len())
        {
            return Err(EnvError::TooMuch {
                size,
                limit: room,
                largest: largest.origin.clone(),
            });
        }
        let entries = self.0.into_iter();
        Ok(entries.map(|(name, entry)| (name, entry.value)).collect())
    }
}

impl Entry {
    fn check(&self, name: &str) -> Result<(), EnvError> {
        let origin = self.origin.clone();
        let size = self.value.len();
        let limit = limits::ENVIRONMENT_ENTRY.saturating_sub(name.len() + 1);
        if name.contains(['=', '\0']) {
            Err(EnvError::Name { origin })
        } else if self.value.contains('\0') {
            Err(EnvError::Nul { origin })
        } else if name.len() + 1 + size > limits::ENVIRONMENT_ENTRY {
            Err(EnvError::TooLarge {
                origin,
                size,
                limit,
            })
        } else {
            Ok(())
        }
    }
}

/// The bytes that a child's environment can take on top of what it inherits. Linux grants a
/// quarter of the stack limit, within these bounds.
pub fn room() -> usize {
    let stack = getrlimit(Resource::Stack).current.unwrap_or(u64::MAX);
    let granted = (stack / 4).clamp(128 << 10, 6 << 20) as usize;
    let inherited: usize = std::env::vars_os()
        .map(|(name, value)| name.len() + value.len() + ENTRY_OVERHEAD)
        .sum();
    granted.saturating_sub(inherited + RESERVE)
}
