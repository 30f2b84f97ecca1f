//! Reads `.terraform.lock.hcl`.

use std::collections::BTreeSet;

use super::version::Version;
use crate::{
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

#[derive(Debug, thiserror::Error)]
#[error("line {line} of the lock file: expected {expected}")]
pub struct InvalidLockFile {
    line: usize,
    expected: &'static str,
}

/// The providers that a lock file selects, in its order.
pub fn parse(content: impl AsRef<[u8]>) -> Result<Vec<LockedProvider>, InvalidLockFile> {
    let text = text::decode(content.as_ref());
    providers(&text).map_err(|(at, expected)| InvalidLockFile {
        line: text[..at].split('\n').count(),
        expected,
    })
}

/// An offset in the text, and what was expected there.
type Mistake = (usize, &'static str);

fn providers(text: &str) -> Result<Vec<LockedProvider>, Mistake> {
    let (body, problem) = hcl::read_native(text, false);
    let stray = body.attributes.first().map(|it| it.value.span.start);
    if let Some(at) = problem.map(|problem| problem.at).or(stray) {
        return Err((at, "a plain provider block"));
    }
    let (mut providers, mut seen) = (Vec::new(), BTreeSet::new());
    for block in &body.blocks {
        if !seen.insert(&block.labels) {
            return Err((block.at, "one block for each provider"));
        }
        providers.push(provider(block)?);
    }
    Ok(providers)
}

fn provider(block: &Block) -> Result<LockedProvider, Mistake> {
    let address = match &block.labels[..] {
        [address] if block.kind == "provider" && is_address(address) => address.clone(),
        _ => return Err((block.at, "an address of the form HOST/NAMESPACE/TYPE")),
    };
    let (mut version, mut hashes) = (String::new(), Vec::new());
    for hcl::Attribute { name, value } in &block.body.attributes {
        match (name.as_str(), &value.kind) {
            ("version", _) => version = string(value)?,
            ("constraints", _) => drop(string(value)?),
            ("hashes", Kind::Tuple(items)) => {
                hashes = items.iter().map(string).collect::<Result<_, _>>()?
            }
            _ => return Err((value.span.start, "version, constraints or hashes")),
        }
    }
    if version.parse::<Version>().is_err() {
        return Err((block.at, "a version such as 1.2.3 in this block"));
    }
    Ok(LockedProvider {
        address,
        version,
        hashes,
    })
}

/// No legal value needs an escape or an interpolation.
fn string(expr: &Expr) -> Result<String, Mistake> {
    match &expr.kind {
        Kind::Literal(Value::String(text)) if !text.contains(['\\', '"', '\n', '\r', '{']) => {
            Ok(text.clone())
        }
        _ => Err((expr.span.start, "a plain quoted string")),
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
    fn names_the_line_and_what_it_lacks() {
        let deep = "[".repeat(1_000_000);
        for (from, to, expected) in [
            ("hashicorp", "..", "line 3 of the lock file: expected an ad"),
            ("3.3.0", "../3", "line 3 of the lock file: expected a vers"),
            ("[", &deep, "line 6 of the lock file: expected a plain"),
            (
                "~> 3.0",
                "${x}",
                "line 5 of the lock file: expected a plain",
            ),
            (
                "example.com:8443/corp/thing",
                "registry.terraform.io/hashicorp/null",
                "line 12 of the lock file: expected one block",
            ),
        ] {
            let error = parse(LOCK_FILE.replace(from, to)).unwrap_err().to_string();
            assert!(error.starts_with(expected), "{error}");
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
