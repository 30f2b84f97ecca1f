//! Why no engine was installed.

use std::io;

use url::Url;

use super::{
    download::DownloadError,
    release::{Digest, Product},
};

#[derive(Debug, thiserror::Error)]
pub enum InstallError {
    #[error(
        "{wanted} is not installed, and --offline forbids downloading it; \
         put it on PATH or name it with --engine"
    )]
    Offline { wanted: String },
    #[error(
        "no supported release ({} or later) is {wanted}; ask for another version",
        product.oldest_version()
    )]
    NoRelease { product: Product, wanted: String },
    #[error("{0}; use --engine-mirror, or install the engine yourself and name it with --engine")]
    Download(#[from] DownloadError),
    #[error("{url} is not a list of versions: {cause}")]
    Index { url: Url, cause: serde_json::Error },
    #[error(
        "{checksums} is not signed by the trusted key ({signers}), so nothing was installed; \
         if this release has another signer, name that key with --engine-key"
    )]
    Unsigned { checksums: String, signers: String },
    #[error("{checksums} does not list {archive}, so nothing was installed")]
    Unlisted { checksums: String, archive: String },
    #[error("{archive} has the SHA-256 digest {actual}, not {expected}, so nothing was installed")]
    WrongDigest {
        archive: String,
        expected: Digest,
        actual: Digest,
    },
    #[error("cannot unpack `{program}` from {archive}: {cause}")]
    Archive {
        archive: String,
        program: &'static str,
        cause: zip::result::ZipError,
    },
    #[error("cannot install the engine: {0}")]
    Io(#[from] io::Error),
}
