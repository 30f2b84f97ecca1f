//! Reads `.terraform.lock.hcl`.
//!
//! The engines allow only literals there, so a flat scan reads it. A general HCL parser would
//! recurse as deep as the file asks it to.

use std::collections::BTreeSet;

use super::version::Version;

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
pub fn parse(text: &str) -> Result<Vec<LockedProvider>, InvalidLockFile> {
    let mut scanner = Scanner {
        rest: text.trim_start_matches('\u{feff}'),
    };
    providers(&mut scanner).map_err(|expected| InvalidLockFile {
        line: text[..text.len() - scanner.rest.len()].split('\n').count(),
        expected,
    })
}

/// The error says what was expected at the scanner's position.
type Scanned<T> = Result<T, &'static str>;

fn providers(scanner: &mut Scanner) -> Scanned<Vec<LockedProvider>> {
    let (mut providers, mut seen) = (Vec::new(), BTreeSet::new());
    while !scanner.at_end() {
        scanner.require("provider")?;
        let address = scanner.string()?;
        if !is_address(address) {
            return Err("an address of the form HOST/NAMESPACE/TYPE");
        }
        if !seen.insert(address) {
            return Err("one block for each provider");
        }
        providers.push(block(scanner, address)?);
    }
    Ok(providers)
}

fn block(scanner: &mut Scanner, address: &str) -> Scanned<LockedProvider> {
    let (mut version, mut hashes) = (None, Vec::new());
    scanner.require("{")?;
    while !scanner.take("}") {
        if scanner.take("version") {
            scanner.require("=")?;
            version = Some(scanner.string()?);
        } else if scanner.take("constraints") {
            scanner.require("=")?;
            scanner.string()?;
        } else if scanner.take("hashes") {
            scanner.require("=")?;
            hashes = scanner.strings()?;
        } else {
            return Err("version, constraints or hashes");
        }
    }
    let version = version
        .filter(|version| version.parse::<Version>().is_ok())
        .ok_or("a version such as 1.2.3 in this block")?;
    Ok(LockedProvider {
        address: address.to_owned(),
        version: version.to_owned(),
        hashes,
    })
}

fn is_address(text: &str) -> bool {
    let legal = |c: char| c.is_alphanumeric() || matches!(c, '-' | '_' | '.' | ':');
    let is_part = |part: &str| part.starts_with(char::is_alphanumeric) && part.chars().all(legal);
    text.split('/').count() == 3 && text.split('/').all(is_part)
}

struct Scanner<'a> {
    rest: &'a str,
}

impl<'a> Scanner<'a> {
    fn skip_blanks(&mut self) {
        loop {
            self.rest = self.rest.trim_start();
            let after_comment = if self.rest.starts_with('#') || self.rest.starts_with("//") {
                Some(self.rest.split_once('\n').map_or("", |(_, after)| after))
            } else {
                let inside = self.rest.strip_prefix("/*");
                inside.and_then(|inside| Some(inside.split_once("*/")?.1))
            };
            match after_comment {
                Some(after) => self.rest = after,
                None => return,
            }
        }
    }

    fn at_end(&mut self) -> bool {
        self.skip_blanks();
        self.rest.is_empty()
    }

    fn take(&mut self, token: &str) -> bool {
        self.skip_blanks();
        let after = self.rest.strip_prefix(token);
        after.inspect(|after| self.rest = after).is_some()
    }

    fn require(&mut self, token: &'static str) -> Scanned<()> {
        self.take(token).then_some(()).ok_or(token)
    }

    /// No legal value needs an escape or an interpolation.
    fn string(&mut self) -> Scanned<&'a str> {
        const EXPECTED: &str = "a plain quoted string";
        self.require("\"").map_err(|_| EXPECTED)?;
        let (value, after) = self.rest.split_once('"').ok_or(EXPECTED)?;
        if value.contains(['\\', '\n', '{']) {
            return Err(EXPECTED);
        }
        self.rest = after;
        Ok(value)
    }

    fn strings(&mut self) -> Scanned<Vec<String>> {
        let mut values = Vec::new();
        self.require("[")?;
        while !self.take("]") {
            values.push(self.string()?.to_owned());
            if !self.take(",") {
                self.require("]")?;
                break;
            }
        }
        Ok(values)
    }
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
            ("3.3.0", "../3", "line 10 of the lock file: expected a vers"),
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
            let error = parse(&LOCK_FILE.replace(from, to)).unwrap_err().to_string();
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
