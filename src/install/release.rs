//! What the publishers of Terraform and OpenTofu release, where, and under which key. Pure.

use std::{collections::BTreeMap, fmt, path::Path, str::FromStr};

use serde::{Deserialize, de::IgnoredAny};
use url::Url;

use super::openpgp::Keyring;
use crate::{
    terraform::{layout::platform, version::Version},
    text,
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Product {
    Terraform,
    Tofu,
}

impl Product {
    pub const ALL: [Self; 2] = [Self::Terraform, Self::Tofu];

    pub fn named(program: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|it| it.program() == program)
    }

    /// Judges by the file's name, such as `tofu-1.9`.
    pub fn of_file(path: &Path) -> Self {
        match path.file_name() {
            Some(name) if name.to_string_lossy().contains("tofu") => Self::Tofu,
            _ => Self::Terraform,
        }
    }

    pub fn program(self) -> &'static str {
        match self {
            Self::Terraform => "terraform",
            Self::Tofu => "tofu",
        }
    }

    /// The newest version that the tests run on.
    pub fn default_version(self) -> Version {
        match self {
            Self::Terraform => Version::new(1, 15, 5),
            Self::Tofu => Version::new(1, 11, 5),
        }
    }

    pub fn oldest_version(self) -> Version {
        match self {
            Self::Terraform => Version::new(1, 5, 0),
            Self::Tofu => Version::new(1, 6, 0),
        }
    }

    /// The key that signs the checksums. HashiCorp's is a subkey of
    /// C874011F0AB405110D02105534365D9472D7468F.
    pub fn signer(self) -> Keyring {
        let (key, fingerprint) = match self {
            Self::Terraform => (
                include_str!("keys/hashicorp.asc"),
                "374EC75B485913604A831CC7C820C6D5CD27AB87",
            ),
            Self::Tofu => (
                include_str!("keys/opentofu.asc"),
                "E3E6E43D84CB852EADB0051D0C0AF313E5FD9F80",
            ),
        };
        let keyring = Keyring::parse(key.as_bytes()).expect("a test reads the built-in keys");
        keyring.only(fingerprint)
    }

    /// Where the list of versions is.
    pub fn index_url(self, mirror: Option<&Url>) -> Url {
        let (publisher, file) = match self {
            Self::Terraform => (HASHICORP, "index.json"),
            Self::Tofu => ("https://get.opentofu.org", "api.json"),
        };
        under(mirror, publisher, &[self.program(), file])
    }
}

impl fmt::Display for Product {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Terraform => "Terraform",
            Self::Tofu => "OpenTofu",
        })
    }
}

const HASHICORP: &str = "https://releases.hashicorp.com";
const OPENTOFU: &str = "https://github.com/opentofu/opentofu/releases/download";

fn under(mirror: Option<&Url>, publisher: &str, segments: &[&str]) -> Url {
    let publisher = || publisher.parse().expect("the publishers' URLs are valid");
    let mut url = mirror.cloned().unwrap_or_else(publisher);
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// The finished versions in the product's list.
pub fn listed_versions(product: Product, index: &[u8]) -> serde_json::Result<Vec<Version>> {
    #[derive(Deserialize)]
    struct Index<T> {
        versions: T,
    }
    #[derive(Deserialize)]
    struct Entry {
        id: String,
    }
    let index = text::decode(index);
    let names: Vec<String> = match product {
        Product::Terraform => {
            let index: Index<BTreeMap<String, IgnoredAny>> = serde_json::from_str(&index)?;
            index.versions.into_keys().collect()
        }
        Product::Tofu => {
            let index: Index<Vec<Entry>> = serde_json::from_str(&index)?;
            index.versions.into_iter().map(|entry| entry.id).collect()
        }
    };
    let versions = names.iter().filter_map(|name| name.parse::<Version>().ok());
    Ok(versions.filter(|it| !it.is_prerelease()).collect())
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Release {
    pub product: Product,
    pub version: Version,
}

/// Archives that need no signature, so that a mirror of the default engine is one file.
const PINNED: &str = "\
702b2136af6728c8ff037f843dd2dbce2b7ad88786b7381d1d72aefa250f601c  terraform_1.15.5_linux_amd64.zip
06e7b48de826146c6d9331ba35b13da12332d8392be30d1dd6b789ba4713fff0  terraform_1.15.5_linux_arm64.zip";

impl Release {
    pub fn archive(&self) -> String {
        self.file(&format!("{}.zip", platform()))
    }

    pub fn checksums(&self) -> String {
        self.file("SHA256SUMS")
    }

    pub fn signature(&self) -> String {
        self.file(match self.product {
            Product::Terraform => "SHA256SUMS.sig",
            Product::Tofu => "SHA256SUMS.gpgsig",
        })
    }

    fn file(&self, suffix: &str) -> String {
        format!("{}_{}_{suffix}", self.product.program(), self.version)
    }

    /// Where one of the release's files is. A mirror has HashiCorp's layout for both products.
    pub fn url(&self, mirror: Option<&Url>, file: &str) -> Url {
        let version = self.version.to_string();
        match (self.product, mirror) {
            (Product::Tofu, None) => under(None, OPENTOFU, &[&format!("v{version}"), file]),
            _ => under(mirror, HASHICORP, &[self.product.program(), &version, file]),
        }
    }

    pub fn pinned_digest(&self) -> Option<Digest> {
        self.digest_in(PINNED)
    }

    /// The archive's digest in the output of `sha256sum`. The archive's name holds the version, so
    /// the signed checksums of another release do not pass for this one's.
    pub fn digest_in(&self, checksums: &str) -> Option<Digest> {
        let archive = self.archive();
        checksums.lines().find_map(|line| {
            let (digest, name) = line.split_once(' ')?;
            (name.trim_matches([' ', '*']) == archive).then(|| digest.parse().ok())?
        })
    }
}

impl fmt::Display for Release {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.product, self.version)
    }
}

/// A SHA-256 digest.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Digest(pub [u8; 32]);

#[derive(Debug, thiserror::Error)]
#[error("a SHA-256 digest is 64 hexadecimal digits")]
pub struct InvalidDigest;

impl FromStr for Digest {
    type Err = InvalidDigest;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let bytes = hex::FromHex::from_hex(text.trim());
        bytes.map(Self).map_err(|_| InvalidDigest)
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn default(product: Product) -> Release {
        let version = product.default_version();
        Release { product, version }
    }

    #[test]
    fn the_built_in_keys_have_the_published_fingerprints() {
        for product in Product::ALL {
            assert_eq!(product.signer().fingerprints().len(), 1, "{product}");
        }
        assert!(default(Product::Terraform).pinned_digest().is_some());
    }

    #[test]
    fn knows_where_the_files_are() {
        let (terraform, tofu) = (default(Product::Terraform), default(Product::Tofu));
        let mirror = "https://example.com/engines/".parse().unwrap();
        assert_eq!(
            [
                terraform.url(None, &terraform.signature()).as_str(),
                tofu.url(None, &tofu.signature()).as_str(),
                tofu.url(Some(&mirror), &tofu.checksums()).as_str(),
                Product::Tofu.index_url(None).as_str(),
            ],
            [
                "https://releases.hashicorp.com/terraform/1.15.5/terraform_1.15.5_SHA256SUMS.sig",
                "https://github.com/opentofu/opentofu/releases/download/v1.11.5/tofu_1.11.5_SHA256SUMS.gpgsig",
                "https://example.com/engines/tofu/1.11.5/tofu_1.11.5_SHA256SUMS",
                "https://get.opentofu.org/tofu/api.json",
            ]
        );
    }

    #[test]
    fn reads_both_lists_of_versions() {
        let listed =
            |product, file| listed_versions(product, &fs_err::read(file).unwrap()).unwrap();
        assert_eq!(
            listed(Product::Terraform, "testdata/engines/terraform/index.json").len(),
            4
        );
        assert_eq!(
            listed(Product::Tofu, "testdata/engines/tofu/api.json"),
            [Version::new(1, 11, 5), Version::new(1, 6, 0)]
        );
        assert!(listed_versions(Product::Tofu, b"<html>").is_err());
    }
}
