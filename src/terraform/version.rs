//! Engine versions, and the constraints that a template's `required_version` puts on them.
//!
//! They are read by hand because the semver crate follows Cargo, which has no `!=` and no `~>`.

use std::{cmp::Ordering, fmt, str::FromStr};

/// A release such as `1.15.5` or `1.16.0-beta1`. Build metadata (`+ent`) is dropped.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Version {
    pub major: u64,
    pub minor: u64,
    pub patch: u64,
    prerelease: Option<String>,
}

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a version such as 1.15.5")]
pub struct InvalidVersion(String);

impl Version {
    pub const fn new(major: u64, minor: u64, patch: u64) -> Self {
        Self {
            major,
            minor,
            patch,
            prerelease: None,
        }
    }

    pub fn is_prerelease(&self) -> bool {
        self.prerelease.is_some()
    }

    fn numbers(&self) -> [u64; 3] {
        [self.major, self.minor, self.patch]
    }

    /// The order of Semantic Versioning: a release follows its prereleases, whose labels compare
    /// part by part, numbers before words.
    fn sort_key(&self) -> impl Ord {
        let parts = self.prerelease.iter().flat_map(|label| label.split('.'));
        let parts: Vec<_> = parts
            .map(|part| (part.parse::<u64>().map_err(drop), part))
            .collect();
        (self.numbers(), !self.is_prerelease(), parts)
    }
}

impl FromStr for Version {
    type Err = InvalidVersion;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (numbers, prerelease) = split(text)
            .filter(|(numbers, _)| numbers.len() <= 3)
            .ok_or_else(|| InvalidVersion(text.to_owned()))?;
        Ok(Self {
            prerelease: prerelease.map(str::to_owned),
            ..padded(&numbers)
        })
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{}", self.major, self.minor, self.patch)?;
        match &self.prerelease {
            Some(label) => write!(f, "-{label}"),
            None => Ok(()),
        }
    }
}

impl Ord for Version {
    fn cmp(&self, other: &Self) -> Ordering {
        self.sort_key().cmp(&other.sort_key())
    }
}

impl PartialOrd for Version {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The numbers and the prerelease label of `v1.2.3-label+metadata`.
fn split(text: &str) -> Option<(Vec<u64>, Option<&str>)> {
    let text = text.trim();
    let (text, _metadata) = split_label(text.strip_prefix('v').unwrap_or(text), '+')?;
    let (text, prerelease) = split_label(text, '-')?;
    let numbers = text.split('.').map(|number| number.parse().ok());
    Some((numbers.collect::<Option<_>>()?, prerelease))
}

fn split_label(text: &str, separator: char) -> Option<(&str, Option<&str>)> {
    let Some((before, label)) = text.split_once(separator) else {
        return Some((text, None));
    };
    let legal = |c: char| c.is_ascii_alphanumeric() || matches!(c, '-' | '~');
    label
        .split('.')
        .all(|part| !part.is_empty() && part.chars().all(legal))
        .then_some((before, Some(label)))
}

fn padded(numbers: &[u64]) -> Version {
    let at = |index| numbers.get(index).copied().unwrap_or(0);
    Version::new(at(0), at(1), at(2))
}

/// The value of one `required_version`: conditions such as `>= 1.5, != 1.6.0`, all of which must hold.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Constraints(Vec<Condition>);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a version constraint such as `>= 1.5, < 2.0`")]
pub struct InvalidConstraints(String);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Condition {
    operator: &'static str,
    /// As written, because `~> 1.5` and `~> 1.5.0` differ.
    numbers: Vec<u64>,
}

/// Each comes before any that starts it.
const OPERATORS: [&str; 7] = ["=", "!=", ">=", "<=", ">", "<", "~>"];

impl Condition {
    fn parse(text: &str) -> Option<Self> {
        let text = text.trim();
        let (operator, version) = OPERATORS
            .into_iter()
            .find_map(|operator| Some((operator, text.strip_prefix(operator)?)))
            .unwrap_or(("=", text));
        // The engines refuse a prerelease in `required_version`.
        let (numbers, None) = split(version)? else {
            return None;
        };
        (numbers.len() <= 3).then_some(Self { operator, numbers })
    }

    fn allows(&self, version: [u64; 3]) -> bool {
        let order = version.cmp(&padded(&self.numbers).numbers());
        match self.operator {
            "=" => order.is_eq(),
            "!=" => order.is_ne(),
            ">=" => order.is_ge(),
            "<=" => order.is_le(),
            ">" => order.is_gt(),
            "<" => order.is_lt(),
            // `~>` lets only the last number that is written grow.
            _ => order.is_ge() && version.starts_with(&self.numbers[..self.numbers.len() - 1]),
        }
    }
}

impl Constraints {
    /// Whether an engine of this version accepts the template. Like the engines, this takes a
    /// prerelease for the release that it leads to.
    pub fn allows(&self, version: &Version) -> bool {
        self.0
            .iter()
            .all(|condition| condition.allows(version.numbers()))
    }

    /// The version that an `=` condition asks for, if there is one.
    pub fn exact(&self) -> Option<Version> {
        self.0
            .iter()
            .find(|condition| condition.operator == "=")
            .map(|condition| padded(&condition.numbers))
    }
}

impl FromStr for Constraints {
    type Err = InvalidConstraints;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let conditions: Option<_> = text.split(',').map(Condition::parse).collect();
        conditions
            .map(Self)
            .ok_or_else(|| InvalidConstraints(text.to_owned()))
    }
}

impl fmt::Display for Constraints {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let conditions = self.0.iter().map(|condition| {
            let numbers: Vec<_> = condition.numbers.iter().map(u64::to_string).collect();
            format!("{} {}", condition.operator, numbers.join("."))
        });
        f.write_str(&conditions.collect::<Vec<_>>().join(", "))
    }
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn version(text: &str) -> Version {
        text.parse().unwrap()
    }

    fn allows(constraints: &str, version: &Version) -> bool {
        constraints.parse::<Constraints>().unwrap().allows(version)
    }

    #[test]
    fn versions_sort_by_number_then_label() {
        let ascending = [
            "0.15.5",
            "1.9.8",
            "1.10.0-2",
            "1.10.0-11",
            "1.10.0-alpha",
            "1.10.0-alpha.1",
            "1.10.0-rc1",
            "1.10.0",
        ];
        assert!(ascending.map(version).is_sorted_by(|a, b| a < b));
        assert_eq!(version(" v1.5+ent\n"), Version::new(1, 5, 0));
    }

    #[test]
    fn constraints_follow_the_engines() {
        for (constraints, allowed, refused) in [
            ("1.5", "1.5.0", "1.5.1"),
            ("= v1.5.7", "1.5.7-dev", "1.5.6"),
            ("!=1.5.7", "1.5.6", "1.5.7"),
            ("> 1.5", "1.5.1", "1.5.0"),
            ("<= 1.5", "1.5.0", "1.5.1"),
            (">= 1.5 , < 1.10", "1.9.8", "1.10.0-beta1"),
            ("~> 1.5.2", "1.5.7", "1.6.0"),
            ("~> 1.5", "1.15.5", "2.0.0"),
            ("~> 1", "2.0.0", "0.15.5"),
        ] {
            assert!(allows(constraints, &version(allowed)), "{constraints}");
            assert!(!allows(constraints, &version(refused)), "{constraints}");
        }
    }

    #[test]
    fn refuses_other_ecosystems_syntax() {
        for text in [
            "",
            "1.5,",
            "^1.5",
            "1.x",
            "== 1.5",
            "=> 1.5",
            ">= 1 < 2",
            "1.+5",
            ">= 1.6.0-beta1",
            "99999999999999999999",
        ] {
            assert!(text.parse::<Constraints>().is_err(), "{text}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn whatever_parses_prints_as_itself(text in "([~>=<! ]{0,2}v?[0-9]{1,2}(\\.[0-9]){0,3}(-[a1.]{1,3})?,?){1,2}|\\PC{0,9}") {
            if let Ok(parsed) = text.parse::<Version>() {
                prop_assert_eq!(version(&parsed.to_string()), parsed);
            }
            if let Ok(parsed) = text.parse::<Constraints>() {
                prop_assert_eq!(parsed.to_string().parse::<Constraints>().unwrap(), parsed);
            }
        }

        #[test]
        fn a_pessimistic_constraint_is_a_range([a, b, c, x, y, z] in [const { 0..3_u64 }; 6]) {
            let version = Version::new(x, y, z);
            prop_assert_eq!(
                allows(&format!("~> {a}.{b}.{c}"), &version),
                allows(&format!(">= {a}.{b}.{c}, < {a}.{}", b + 1), &version)
            );
            prop_assert_eq!(
                allows(&format!("~> {a}.{b}"), &version),
                allows(&format!(">= {a}.{b}, < {}", a + 1), &version)
            );
        }
    }
}
