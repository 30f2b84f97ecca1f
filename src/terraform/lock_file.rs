//! Reads `.terraform.lock.hcl`.

use std::{collections::BTreeSet, fmt, io, path::Path};

use super::{layout, version::Version};
use crate::{
    fs,
    hcl::{self, Block, Expr, Kind, Value},
    text,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LockedProvider {
    /// `HOST/NAMESPACE/TYPE`, safe to use as a relative path.
    pub address: String,
    /// Safe to use as a file name.
    pub version: String,
    /// Each with its scheme: `h1:` or `zh:`.
    pub hashes: Vec<String>,
}

/// Its block in a lock file.
impl fmt::Display for LockedProvider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "provider \"{}\" {{", self.address)?;
        writeln!(f, "  version = \"{}\"", self.version)?;
        // The engines refuse an empty list.
        if !self.hashes.is_empty() {
            writeln!(f, "  hashes = [\"{}\"]", self.hashes.join("\", \""))?;
        }
        writeln!(f, "}}")
    }
}

/// What the lock file of this root module selects, if it has one that is well formed.
pub fn read(root: &Path) -> io::Result<Vec<LockedProvider>> {
    match fs::read_optional(&root.join(layout::LOCK_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::IsADirectory => Ok(Vec::new()),
        content => Ok(content?.and_then(parse).unwrap_or_default()),
    }
}

/// The providers that a lock file selects, in its order. `None` if it is malformed, which is for
/// the engine to explain.
pub fn parse(content: impl AsRef<[u8]>) -> Option<Vec<LockedProvider>> {
    let (body, problem) = hcl::read_native(&text::decode(content.as_ref()), false);
    let distinct: BTreeSet<_> = body.blocks.iter().map(|block| &block.labels).collect();
    if problem.is_some() || !body.attributes.is_empty() || distinct.len() < body.blocks.len() {
        return None;
    }
    body.blocks.iter().map(provider).collect()
}

fn provider(block: &Block) -> Option<LockedProvider> {
    let address = match &block.labels[..] {
        [address] if block.kind == "provider" && is_address(address) => address.clone(),
        _ => return None,
    };
    let (mut version, mut hashes) = (String::new(), Vec::new());
    for hcl::Attribute { name, value } in &block.body.attributes {
        match (name.as_str(), &value.kind) {
            ("version", _) => version = string(value)?,
            ("constraints", _) => drop(string(value)?),
            ("hashes", Kind::Tuple(items)) => {
                hashes = items.iter().map(string).collect::<Option<_>>()?
            }
            _ => return None,
        }
    }
    version
        .parse::<Version>()
        .is_ok()
        .then_some(LockedProvider {
            address,
            version,
            hashes,
        })
}

/// No legal value needs an escape or an interpolation.
fn string(expr: &Expr) -> Option<String> {
    match &expr.kind {
        Kind::Literal(Value::String(text)) if !text.contains(['\\', '"', '\n', '\r', '{']) => {
            Some(text.clone())
        }
        _ => None,
    }
}

fn is_address(text: &str) -> bool {
    let legal = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | ':');
    let is_part = |part: &str| part.starts_with(char::is_alphanumeric) && part.chars().all(legal);
    text.split('/').count() == 3 && text.split('/').all(is_part)
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    const LOCK_FILE: &str = r#"# This file is maintained automatically.

provider "registry.terraform.io/hashicorp/null" {
  version     = "3.3.0" // Pinned.
  constraints = "~> 3.0"
  hashes = [
    "h1:a+b//c=",
    /* é */ "zh:00ff",
  ]
}

provider "example.com:8443/corp/thing" {
  version = "1.0.0-beta.1"
}
"#;

    #[test]
    fn reads_a_file_however_it_was_saved() {
        let expected = [
            LockedProvider {
                address: "registry.terraform.io/hashicorp/null".into(),
                version: "3.3.0".into(),
                hashes: vec!["h1:a+b//c=".into(), "zh:00ff".into()],
            },
            LockedProvider {
                address: "example.com:8443/corp/thing".into(),
                version: "1.0.0-beta.1".into(),
                hashes: Vec::new(),
            },
        ];
        assert_eq!(parse(LOCK_FILE).unwrap(), expected);
        let from_windows = format!("\u{feff}{}", LOCK_FILE.replace('\n', "\r\n"));
        assert_eq!(parse(&from_windows).unwrap(), expected);
        assert_eq!(parse("# Nothing yet").unwrap(), []);
    }

    #[test]
    fn a_malformed_file_selects_nothing() {
        let deep = "[".repeat(1_000_000);
        for (from, to) in [
            ("hashicorp", ".."),
            ("3.3.0", "../3"),
            ("[", &deep),
            ("~> 3.0", "${x}"),
            (
                "example.com:8443/corp/thing",
                "registry.terraform.io/hashicorp/null",
            ),
        ] {
            assert_eq!(parse(LOCK_FILE.replace(from, to)), None, "{from}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn damage_never_yields_a_path_that_climbs(at in 0..LOCK_FILE.len(), damage in "[\"/.*#{}\\[\\],=é\n]{1,4}") {
            let mut text = LOCK_FILE.to_owned();
            text.insert_str(text.floor_char_boundary(at), &damage);
            for provider in parse(&text).unwrap_or_default() {
                let path = format!("{}/{}", provider.address, provider.version);
                prop_assert_eq!(path.split('/').filter(|part| !part.starts_with('.')).count(), 4);
            }
        }
    }
}
