//! What init leaves for the commands that follow it.

use crate::{cache::Provider, provider_host::Launch, terraform::layout::StateHome};

/// A directory in which init has run, or that looks as if it had.
pub struct Initialized {
    pub home: StateHome,
    /// The packages of the store that the directory links to.
    pub providers: Vec<Provider>,
    /// One for each of them if they are hosted, and otherwise none.
    pub launches: Vec<Launch>,
    /// The size of the state in which the hosted providers' types were looked for.
    pub surveyed_state_bytes: u64,
    /// Whether none of the template's code has run in the directory.
    pub is_untouched: bool,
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
            is_untouched: false,
            launches: Vec::new(),
            surveyed_state_bytes: 0,
            graph_key: None,
            follows_variables: false,
        }
    }

    /// What the host of this command needs to know. Only a plan and an apply call the providers.
    pub fn launches_for(&self, step: &str) -> Vec<Launch> {
        let for_step = |launch: &Launch| Launch {
            ahead: if matches!(step, "plan" | "apply") {
                launch.ahead
            } else {
                0
            },
            keeps_schema: self.is_untouched && step == "plan",
            ..launch.clone()
        };
        self.launches.iter().map(for_step).collect()
    }
}
