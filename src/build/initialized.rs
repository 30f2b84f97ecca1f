//! What init leaves for the commands that follow it.

use crate::{
    cache::Provider,
    provider_host::{Hosting, Launch},
    terraform::layout::StateHome,
};

/// Of a state or a plan.
const SMALL_FILE: u64 = 64 << 10;

/// A command of the engine that needs the providers.
#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Plan,
    Show,
    Graph,
    Apply,
}

impl Command {
    pub fn name(self) -> &'static str {
        match self {
            Self::Plan => "plan",
            Self::Show => "show",
            Self::Graph => "graph",
            Self::Apply => "apply",
        }
    }
}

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

    /// What the host of this command needs to know.
    pub fn hosting(&self, command: Command, plan_bytes: u64) -> Hosting {
        let calls_providers = matches!(command, Command::Plan | Command::Apply);
        let for_command = |launch: &Launch| Launch {
            ahead: if calls_providers { launch.ahead } else { 0 },
            keeps_schema: self.is_untouched && command == Command::Plan,
            ..launch.clone()
        };
        // The tuning takes memory, and a build is to need no more than under the plain engine.
        let has_room = match command {
            Command::Show | Command::Graph => true,
            // The monitor and a stand-in use up what hosting saves on one small provider.
            Command::Plan => self.launches.len() > 1,
            // This is where memory peaks, and scripts inherit its environment.
            Command::Apply => false,
        };
        Hosting {
            launches: self.launches.iter().map(for_command).collect(),
            tunes_engine: has_room
                && self.launches.iter().all(|launch| launch.types.is_some())
                && plan_bytes.max(self.surveyed_state_bytes) <= SMALL_FILE,
        }
    }
}
