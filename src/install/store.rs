//! The installed engines: `v1/PROGRAM-VERSION/PROGRAM`, each renamed into place whole.

use std::{
    cmp::Reverse,
    fs::File,
    io::{self, Read, Seek},
    path::{Path, PathBuf},
    time::Duration,
};

use fs_err::os::unix::fs::OpenOptionsExt;
use sha2::{Digest as _, Sha256};

use super::{
    error::InstallError,
    release::{Digest, Product, Release},
};
use crate::fs;

const FORMAT: &str = "v1";
const STAGING_PREFIX: &str = ".staging-";

/// A staging directory lives for seconds, unless its process was killed.
const ABANDONED_AFTER: Duration = Duration::from_secs(60 * 60);

#[derive(Clone, Debug)]
pub struct Store {
    root: PathBuf,
}

impl Store {
    pub fn new(engines_dir: &Path) -> Self {
        let root = engines_dir.join(FORMAT);
        Self {
            root: std::path::absolute(&root).unwrap_or(root),
        }
    }

    /// The release's program, if it is installed.
    pub fn program(&self, release: &Release) -> Option<PathBuf> {
        let program = self.directory(release).join(release.product.program());
        program.is_file().then_some(program)
    }

    fn directory(&self, release: &Release) -> PathBuf {
        let name = format!("{}-{}", release.product.program(), release.version);
        self.root.join(name)
    }

    /// Terraform before OpenTofu, and of each the newest first.
    pub fn installed(&self) -> Vec<(Release, PathBuf)> {
        let recognise = |directory: &PathBuf| {
            let (program, version) = directory.file_name()?.to_str()?.split_once('-')?;
            let release = Release {
                product: Product::named(program)?,
                version: version.parse().ok()?,
            };
            self.program(&release).map(|program| (release, program))
        };
        let directories = fs::children(&self.root).unwrap_or_default();
        let mut installed: Vec<_> = directories.iter().filter_map(recognise).collect();
        installed.sort_by_key(|(release, _)| (release.product, Reverse(release.version.clone())));
        installed
    }

    /// A file without a name, so that a download which is cancelled or killed leaves nothing.
    pub fn scratch_file(&self) -> io::Result<File> {
        fs::create_private_dir(&self.root)?;
        tempfile::tempfile_in(&self.root)
    }

    /// Installs the program in `archive`, which is not even opened unless it has this digest.
    pub fn add(
        &self,
        release: &Release,
        mut archive: File,
        expected: Digest,
    ) -> Result<PathBuf, InstallError> {
        let mut hasher = Sha256::new();
        archive.rewind()?;
        io::copy(&mut archive, &mut hasher)?;
        let actual = Digest(hasher.finalize().into());
        if actual != expected {
            return Err(InstallError::WrongDigest {
                archive: release.archive(),
                expected,
                actual,
            });
        }
        let unusable = |cause| InstallError::Archive {
            archive: release.archive(),
            program: release.product.program(),
            cause,
        };
        let mut archive = zip::ZipArchive::new(archive).map_err(unusable)?;
        let program = archive.by_name(release.product.program());
        Ok(self.publish(release, program.map_err(unusable)?)?)
    }

    fn publish(&self, release: &Release, mut content: impl Read) -> io::Result<PathBuf> {
        self.remove_abandoned();
        let name = release.product.program();
        let staging = tempfile::TempDir::with_prefix_in(STAGING_PREFIX, &self.root)?;
        let mut file = (fs::private_file().mode(0o555)).open(staging.path().join(name))?;
        io::copy(&mut content, &mut file)?;
        file.sync_all()?;
        // A program that is open for writing cannot be run.
        drop(file);
        fs::sync_dir(staging.path())?;
        let renamed = fs_err::rename(staging.path(), self.directory(release));
        // Another process may have been quicker.
        if self.program(release).is_none() {
            renamed?;
        }
        fs::sync_dir(&self.root)?;
        Ok(self.directory(release).join(name))
    }

    fn remove_abandoned(&self) {
        for path in fs::children(&self.root).unwrap_or_default() {
            let name = fs::file_name(&path);
            let modified = path.metadata().and_then(|metadata| metadata.modified());
            let age = modified.ok().and_then(|modified| modified.elapsed().ok());
            if name.starts_with(STAGING_PREFIX) && age > Some(ABANDONED_AFTER) {
                // The next installation tries again.
                let _ = fs::remove_all(&path);
            }
        }
    }
}
