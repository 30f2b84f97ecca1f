//! Which records are logged.

use std::str::FromStr;

use tracing::{Metadata, level_filters::LevelFilter};
use tracing_subscriber::filter::Targets;

use super::record::CRITICAL;

const CRATE: &str = env!("CARGO_CRATE_NAME");

/// A level, then any number of `target=level`, separated by commas.
///
/// The plain level is this crate's. Libraries say no more than warnings unless they are named,
/// since their debug output is vast and nothing masks it.
#[derive(Clone, Debug)]
pub struct Filter(Targets);

#[derive(Debug, thiserror::Error)]
#[error("`{0}` is not a log level; write off, error, warn, info, debug or trace")]
pub struct InvalidLevel(String);

impl Filter {
    pub fn at(level: LevelFilter) -> Self {
        Self(Targets::new()).with_level(level)
    }

    pub fn with_level(self, level: LevelFilter) -> Self {
        let libraries = level.min(LevelFilter::WARN);
        Self(self.0.with_target(CRATE, level).with_default(libraries))
    }

    /// Lets the libraries skip their most frequent records at the cost of one comparison.
    pub(super) fn most_verbose(&self) -> LevelFilter {
        let levels = self.0.iter().map(|(_, level)| level);
        levels.fold(LevelFilter::INFO, LevelFilter::max)
    }

    pub(super) fn allows(&self, metadata: &Metadata<'_>) -> bool {
        // A warning needs its session's fields too, so our spans exist at every level.
        metadata.target() == CRITICAL
            || is_our_span(metadata)
            || self.0.would_enable(metadata.target(), metadata.level())
    }
}

pub fn is_our_span(metadata: &Metadata<'_>) -> bool {
    metadata.is_span()
        && *metadata.level() <= LevelFilter::INFO
        && metadata.target().starts_with(CRATE)
}

impl Default for Filter {
    fn default() -> Self {
        Self::at(LevelFilter::INFO)
    }
}

impl FromStr for Filter {
    type Err = InvalidLevel;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let level = |name: &str| {
            name.parse::<LevelFilter>()
                .map_err(|_| InvalidLevel(name.to_owned()))
        };
        let mut directives = text.split(',').map(str::trim).filter(|d| !d.is_empty());
        directives.try_fold(Self::default(), |filter, directive| {
            Ok(match directive.split_once('=') {
                Some((target, name)) => Self(filter.0.with_target(target, level(name)?)),
                None => filter.with_level(level(directive)?),
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use tracing::Level;

    use super::*;

    #[test]
    fn a_plain_level_leaves_libraries_quiet() {
        let Filter(targets) = "debug, rustls=trace".parse().unwrap();
        assert!(targets.would_enable("provisionerd::session", &Level::DEBUG));
        assert!(targets.would_enable("rustls::server", &Level::TRACE));
        assert!(!targets.would_enable("h2", &Level::INFO));
    }

    #[test]
    fn a_misspelt_level_is_not_taken_for_a_target() {
        assert!("verbose".parse::<Filter>().is_err());
    }
}
