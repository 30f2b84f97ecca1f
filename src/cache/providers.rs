//! The provider store: each package once, checked against the hash that a lock file gives it.
//!
//! The engine never writes here. It downloads into a directory of the session's own, and the
//! package is copied from there.

use std::{
    io,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{
    buckets::{Cache, PROVIDERS},
    package,
};
use crate::{
    fs,
    terraform::{layout::platform, lock_file::LockedProvider},
    workdir::Lock,
};

const MANIFEST: &str = "manifest.json";
const PACKAGE: &str = "package";

/// A stored package, which cannot be evicted while this value lives.
#[derive(Debug)]
pub struct Provider {
    pub address: String,
    pub version: String,
    pub hash: String,
    pub origin: Origin,
    pub lock: Lock,
    entry: PathBuf,
}

/// How a package came to be here, which decides who is offered it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Origin {
    /// Copied from an unpacked mirror, where it costs nothing to get and may be rebuilt.
    pub from_mirror: bool,
    /// Of the session's own settings with which it was fetched, if those can have mattered.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetched_with: Option<String>,
    /// If a template could have put it in the real package's place: the inits that may get it
    /// without asking for its hash.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub audience: Option<String>,
}

impl Origin {
    pub fn is_for(&self, audience: &Option<String>) -> bool {
        self.audience.is_none() || self.audience == *audience
    }
}

#[derive(Serialize, Deserialize)]
struct Manifest {
    address: String,
    version: String,
    /// As the engine names it, such as `linux_amd64`.
    platform: String,
    hash: String,
    #[serde(flatten)]
    origin: Origin,
    /// What the files looked like when they last matched the hash.
    fingerprint: String,
}

impl Cache {
    /// Every intact package for this platform.
    pub fn providers(&self) -> io::Result<Vec<Provider>> {
        let entries = fs::children(&self.0.join(PROVIDERS))?;
        Ok(entries
            .into_iter()
            .filter_map(|entry| self.open_provider(entry))
            .collect())
    }

    /// The package that a lock file asks for, if it is here and intact.
    pub fn provider(&self, locked: &LockedProvider) -> Option<Provider> {
        locked
            .hashes
            .iter()
            .find_map(|hash| self.open_provider(self.entry_for(locked, hash)))
    }

    /// Stores a copy of the package in `from`, which must match the lock file.
    pub fn add_provider(
        &self,
        locked: &LockedProvider,
        from: &Path,
        origin: Origin,
    ) -> io::Result<Provider> {
        let staged = self.stage()?;
        let files = staged.entry().join(PACKAGE);
        package::import(from, &files)?;
        let hash = package::h1(&files)?;
        if !locked.hashes.contains(&hash) {
            return Err(io::Error::other(format!(
                "{} does not match the lock file",
                locked.address
            )));
        }
        let manifest = Manifest {
            address: locked.address.clone(),
            version: locked.version.clone(),
            platform: platform(),
            origin,
            fingerprint: package::fingerprint(&files)?,
            hash,
        };
        let entry = self.entry_for(locked, &manifest.hash);
        fs::write_private(
            &staged.entry().join(MANIFEST),
            &serde_json::to_vec(&manifest)?,
        )?;
        staged.publish(format!("{} {}", locked.address, locked.version), &entry)?;
        let provider = (self.open_provider(entry))
            .ok_or_else(|| io::Error::other("it was evicted as soon as it was stored"))?;
        if !provider.origin.is_for(&manifest.origin.audience) {
            fs::write_durably(
                &provider.entry.join(MANIFEST),
                &serde_json::to_vec(&manifest)?,
            )?;
        }
        Ok(provider)
    }

    /// The folder in which all packages lie.
    pub fn provider_store(&self) -> PathBuf {
        self.0.join(PROVIDERS)
    }

    fn entry_for(&self, locked: &LockedProvider, hash: &str) -> PathBuf {
        let identity = Sha256::digest(format!("{} {} {hash}", locked.address, locked.version));
        self.0.join(PROVIDERS).join(hex::encode(&identity[..16]))
    }

    fn open_provider(&self, entry: PathBuf) -> Option<Provider> {
        let lock = Lock::shared(&entry).ok()??;
        // An error is no proof of damage, and others may be running the package.
        let Some(manifest) = intact_manifest(&entry).ok()? else {
            // While it was hashed, another session may have put a new copy in its place.
            if lock.is_on(&entry).ok()? {
                tracing::warn!(entry = %entry.display(), "a stored provider was altered, and is discarded");
                let _ = self.discard(&entry);
            }
            return None;
        };
        (manifest.platform == platform()).then_some(Provider {
            address: manifest.address,
            version: manifest.version,
            hash: manifest.hash,
            origin: manifest.origin,
            lock,
            entry,
        })
    }
}

impl Provider {
    /// Whether the files still are what the hash says.
    pub fn is_intact(&self) -> bool {
        matches!(intact_manifest(&self.entry), Ok(Some(_)))
    }

    pub fn executable(&self) -> Option<PathBuf> {
        let prefix = format!("terraform-provider-{}", self.address.rsplit('/').next()?);
        let files = fs::children(&self.entry.join(PACKAGE)).ok()?;
        files.into_iter().find(|path| {
            let name = fs::file_name(path);
            let rest = name.strip_prefix(&prefix);
            rest.is_some_and(|rest| rest.is_empty() || rest.starts_with(['_', '.']))
        })
    }

    /// Makes the package appear in a plugin cache or in `.terraform/providers`.
    pub fn link_into(&self, root: &Path) -> io::Result<()> {
        let link = Self::place(root, &self.address, &self.version);
        fs::remove_all(&link)?;
        package::link(&self.entry.join(PACKAGE), &link)
    }

    /// Where the engine keeps an unpacked package under such a root.
    pub fn place(root: &Path, address: &str, version: &str) -> PathBuf {
        root.join(address).join(version).join(platform())
    }
}

/// Hashes the files only if they have been touched since they were last hashed.
fn intact_manifest(entry: &Path) -> io::Result<Option<Manifest>> {
    let files = entry.join(PACKAGE);
    let manifest = fs::read_optional(&entry.join(MANIFEST))?
        .filter(|_| files.exists())
        .and_then(|text| serde_json::from_slice::<Manifest>(&text).ok());
    let Some(mut manifest) = manifest else {
        return Ok(None);
    };
    let fingerprint = package::fingerprint(&files)?;
    if fingerprint != manifest.fingerprint {
        if package::h1(&files)? != manifest.hash {
            return Ok(None);
        }
        manifest.fingerprint = fingerprint;
        let _ = fs::write_durably(&entry.join(MANIFEST), &serde_json::to_vec(&manifest)?);
    }
    Ok(Some(manifest))
}
