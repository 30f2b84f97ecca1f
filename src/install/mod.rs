//! Finds engines on this machine, and fetches verified ones. It starts no process.

mod download;
mod error;
mod openpgp;
mod release;
mod store;

use std::{
    env,
    ffi::{OsStr, OsString},
    io,
    path::{Path, PathBuf},
};

use bytesize::ByteSize;
use rustix::fs::Access;
use tokio::{sync::Mutex, task::spawn_blocking, time::timeout};
use url::Url;

pub use self::{
    download::Progress,
    error::InstallError,
    openpgp::Keyring,
    release::{Digest, Product, Release},
};
use self::{
    download::{DownloadError, download, without_credentials},
    store::Store,
};
use crate::{
    limits,
    terraform::version::{Constraints, Version},
};

const INDEX_LIMIT: ByteSize = ByteSize::mib(64);
const CHECKSUMS_LIMIT: ByteSize = ByteSize::kib(256);

#[derive(Clone, Debug, Default)]
pub struct Settings {
    /// In order of preference. None means either product, Terraform first.
    pub engines: Vec<Choice>,
    pub source: Source,
}

/// One `--engine`.
#[derive(Clone, Debug)]
pub enum Choice {
    /// The one on `PATH`, or else a managed one.
    Product(Product),
    /// An absolute path.
    File(PathBuf),
}

/// Where downloads come from, and who vouches for them.
#[derive(Clone, Default)]
pub struct Source {
    pub mirror: Option<Url>,
    /// Trusted in place of the publishers' keys and the pinned digests.
    pub keyring: Option<Keyring>,
    pub offline: bool,
}

impl std::fmt::Debug for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Source")
            .field("mirror", &self.mirror.clone().map(without_credentials))
            .field("offline", &self.offline)
            .finish_non_exhaustive()
    }
}

#[derive(Debug)]
pub struct Engines {
    choices: Vec<Choice>,
    /// `PATH`, as it was at the start.
    search_path: OsString,
    source: Source,
    store: Store,
    /// Sessions that want the same engine should not each download it.
    downloading: Mutex<()>,
}

impl Engines {
    pub fn new(settings: Settings, engines_dir: PathBuf) -> Self {
        let mut choices = settings.engines;
        if choices.is_empty() {
            choices = Product::ALL.map(Choice::Product).into();
        }
        Self {
            choices,
            search_path: env::var_os("PATH").unwrap_or_default(),
            source: settings.source,
            store: Store::new(&engines_dir),
            downloading: Mutex::default(),
        }
    }

    /// The absolute paths of the engines that a build may use, in order of preference.
    pub fn candidates(&self) -> Vec<PathBuf> {
        let named = self
            .choices
            .iter()
            .filter_map(|it| it.locate(&self.search_path));
        // The products write different provider addresses into state, so one that the operator
        // did not choose is never slipped in.
        let is_chosen = |product| self.choices.iter().any(|it| it.product() == product);
        let installed = self.store.installed().into_iter();
        let installed = installed.filter_map(|(it, path)| is_chosen(it.product).then_some(path));
        let mut candidates = Vec::new();
        for path in named.chain(installed) {
            if !candidates.contains(&path) {
                candidates.push(path);
            }
        }
        candidates
    }

    /// Whether this program came from [`Self::install`].
    pub fn is_managed(&self, program: &Path) -> bool {
        let installed = self.store.installed();
        installed.iter().any(|(_, path)| path == program)
    }

    /// The product that a build downloads: the one that is in use, or else the first choice.
    pub fn preferred_product(&self) -> Product {
        match self.candidates().first() {
            Some(path) => Product::of_file(path),
            None => self.choices[0].product(),
        }
    }

    /// Installs an engine that satisfies all of `required`. Dropping the future leaves nothing
    /// half-installed.
    pub async fn fetch_for(
        &self,
        required: &[Constraints],
        progress: Progress<'_>,
    ) -> Result<PathBuf, InstallError> {
        let release = self.resolve(self.preferred_product(), required).await?;
        self.fetch(&release, progress).await
    }

    /// Installs a release within a deadline, towards which a wait for another session's download counts.
    pub async fn fetch(
        &self,
        release: &Release,
        progress: Progress<'_>,
    ) -> Result<PathBuf, InstallError> {
        let install = self.install(release, None, progress);
        timeout(limits::ENGINE_DOWNLOAD_TIME, install)
            .await
            .map_err(io::Error::from)?
    }

    /// The default version if that will do, or else the newest that will.
    pub async fn resolve(
        &self,
        product: Product,
        required: &[Constraints],
    ) -> Result<Release, InstallError> {
        let wanted = describe(product, required);
        let fits = |version: &Version| {
            *version >= product.oldest_version() && required.iter().all(|it| it.allows(version))
        };
        let version = match required.iter().find_map(Constraints::exact) {
            Some(exact) => Some(exact).filter(fits),
            None if fits(&product.default_version()) => Some(product.default_version()),
            None if self.source.offline => return Err(InstallError::Offline { wanted }),
            None => self
                .published(product)
                .await?
                .into_iter()
                .filter(fits)
                .max(),
        };
        let version = version.ok_or(InstallError::NoRelease { product, wanted })?;
        Ok(Release { product, version })
    }

    /// Returns the release's program, after downloading it if it is missing. Without a `digest`
    /// to check the archive against, that comes from a pin or from signed checksums.
    pub async fn install(
        &self,
        release: &Release,
        digest: Option<Digest>,
        progress: Progress<'_>,
    ) -> Result<PathBuf, InstallError> {
        let _turn = self.downloading.lock().await;
        if let Some(program) = self.store.program(release) {
            return Ok(program);
        }
        if self.source.offline {
            let wanted = release.to_string();
            return Err(InstallError::Offline { wanted });
        }
        let url = release.url(self.source.mirror.as_ref(), &release.archive());
        let shown = without_credentials(url.clone());
        progress(format!("Downloading {release} from {shown}"));
        let digest = match digest {
            Some(digest) => digest,
            None => self.trusted_digest(release).await?,
        };
        let (store, limit) = (self.store.clone(), ByteSize(limits::ENGINE_DOWNLOAD));
        let scratch = spawn_blocking(move || store.scratch_file()).await;
        let archive = download(url, limit, scratch.map_err(io::Error::other)??, progress).await?;
        let (store, owned) = (self.store.clone(), release.clone());
        let adding = spawn_blocking(move || store.add(&owned, archive, digest));
        let program = adding.await.map_err(io::Error::other)??;
        progress(format!("Verified and installed {release}"));
        Ok(program)
    }

    async fn published(&self, product: Product) -> Result<Vec<Version>, InstallError> {
        let url = product.index_url(self.source.mirror.as_ref());
        let index = read(url.clone(), INDEX_LIMIT).await?;
        release::listed_versions(product, &index).map_err(|cause| InstallError::Index {
            url: without_credentials(url),
            cause,
        })
    }

    async fn trusted_digest(&self, release: &Release) -> Result<Digest, InstallError> {
        let keyring = match (&self.source.keyring, release.pinned_digest()) {
            (Some(keyring), _) => keyring.clone(),
            (None, Some(pinned)) => return Ok(pinned),
            (None, None) => release.product.signer(),
        };
        let url = |file: String| release.url(self.source.mirror.as_ref(), &file);
        let checksums = read(url(release.checksums()), CHECKSUMS_LIMIT).await?;
        let signature = read(url(release.signature()), CHECKSUMS_LIMIT).await?;
        if !keyring.signed(&checksums, &signature) {
            return Err(InstallError::Unsigned {
                checksums: release.checksums(),
                signers: keyring.fingerprints().join(" or "),
            });
        }
        let digest = release.digest_in(&String::from_utf8_lossy(&checksums));
        digest.ok_or_else(|| InstallError::Unlisted {
            checksums: release.checksums(),
            archive: release.archive(),
        })
    }
}

impl Choice {
    fn product(&self) -> Product {
        match self {
            Self::Product(product) => *product,
            Self::File(path) => Product::of_file(path),
        }
    }

    fn locate(&self, search_path: &OsStr) -> Option<PathBuf> {
        match self {
            Self::Product(product) => find_in(search_path, product.program()),
            Self::File(path) => Some(path.clone()),
        }
    }
}

pub fn find_on_path(program: &str) -> Option<PathBuf> {
    find_in(&env::var_os("PATH")?, program)
}

/// Relative entries are skipped: they would name something else in a session's directory.
fn find_in(search_path: &OsStr, program: &str) -> Option<PathBuf> {
    env::split_paths(search_path)
        .map(|directory| directory.join(program))
        .find(|path| path.is_absolute() && is_executable(path))
}

pub fn is_executable(path: &Path) -> bool {
    path.is_file() && rustix::fs::access(path, Access::EXEC_OK).is_ok()
}

async fn read(url: Url, limit: ByteSize) -> Result<Vec<u8>, DownloadError> {
    download(url, limit, Vec::new(), &drop).await
}

/// Such as `Terraform >= 1.5, < 1.6`.
fn describe(product: Product, required: &[Constraints]) -> String {
    let required: Vec<_> = required.iter().map(Constraints::to_string).collect();
    format!("{product} {}", required.join(", "))
}
