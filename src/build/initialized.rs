//! What init leaves for the commands that follow it.

use std::collections::BTreeSet;

use super::spec::BuildSpec;
use crate::{cache::Provider, monitor::Launch, terraform::layout::StateHome};

/// A directory in which init has run, or that looks as if it had.
pub struct Initialized {
    pub home: StateHome,
    /// The packages of the store that the directory links to.
    pub providers: Vec<Provider>,
    /// The addresses of those that the monitor starts.
    pub supervised: BTreeSet<String>,
    /// What it is to start for the commands of this request.
    pub launches: Vec<Launch>,
    /// Set if the graph can be cached.
    pub graph_key: Option<String>,
    /// Whether `providers` are all that the engine will run.
    pub all_stored: bool,
    /// Whether it holds only for the values that the variables had.
    pub follows_variables: bool,
}

impl Initialized {
    pub fn new(home: StateHome, providers: Vec<Provider>, all_stored: bool) -> Self {
        Self {
            home,
            providers,
            all_stored,
            supervised: BTreeSet::new(),
            launches: Vec::new(),
            graph_key: None,
            follows_variables: false,
        }
    }

    /// Checks the supervised providers before a request. If one has been tampered with, none is
    /// started, and the engine's own check of the lock file names it.
    pub fn check_providers(&mut self, spec: &BuildSpec) {
        let launch = |provider: &Provider| {
            Some(Launch {
                address: provider.address.clone(),
                program: provider.executable().filter(|_| provider.is_intact())?,
                schema_key: spec.schema_key(&provider.hash),
            })
        };
        let supervised = self
            .providers
            .iter()
            .filter(|it| self.supervised.contains(&it.address));
        self.launches = supervised
            .map(launch)
            .collect::<Option<_>>()
            .unwrap_or_default();
    }
}
