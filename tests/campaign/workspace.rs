//! What the control plane holds of a workspace, and what really exists of it.

use std::{
    collections::BTreeSet,
    fs,
    path::{Path, PathBuf},
    time::Duration,
};

use serde_json::Value;
use uuid::Uuid;

use crate::{
    support::{self, Config, PlanRequest, variable},
    violation::{Check, Verdict},
};

const MAIN: &str = include_str!("../../testdata/campaign/main.tf");
const COMMANDS: &str = include_str!("../../testdata/campaign/commands.tf");
pub const MACHINES: [&str; 4] = [
    "local_file.first",
    "local_file.middle[0]",
    "local_file.middle[1]",
    "local_file.last",
];

/// The names of files, each of which is `ADDRESS@UUID`.
pub type Machines = BTreeSet<String>;

pub struct Workspace {
    pub id: String,
    pub state: Vec<u8>,
    pub with_commands: bool,
    /// Whether the next build is a destroy.
    pub doomed: bool,
    pub pace: Pace,
    generation: u32,
    pause: &'static str,
    directory: PathBuf,
    /// What existed when the latest build began.
    before: Machines,
    /// The state before the latest round.
    earlier: Vec<u8>,
    /// What someone has taken out of the state on purpose. No build may touch it.
    disowned: Machines,
}

/// How long the requests of the latest undisturbed build took. Faults are spread over that time.
#[derive(Clone, Copy)]
pub struct Pace {
    pub plan: Duration,
    pub apply: Duration,
}

impl Workspace {
    /// `pause` is the time between two waves of machines.
    pub fn new(parent: &Path, with_commands: bool, pause: &'static str) -> Self {
        let (id, guess) = (Uuid::new_v4().to_string(), Duration::from_secs(1));
        Self {
            directory: parent.join(&id),
            id,
            state: Vec::new(),
            with_commands,
            doomed: false,
            pace: Pace {
                plan: guess,
                apply: guess,
            },
            generation: 0,
            pause,
            before: Machines::new(),
            earlier: Vec::new(),
            disowned: Machines::new(),
        }
    }

    /// Makes the next build replace every machine.
    pub fn outdate(&mut self) {
        self.generation += 1;
    }

    /// Between two rounds: notes the state or, instead, goes back to the one that was noted last.
    pub fn begin_round(&mut self, rolls_back: bool) {
        match rolls_back {
            true => self.replace_state(self.earlier.clone()),
            false => self.earlier.clone_from(&self.state),
        }
    }

    /// Pushes the state without its last machine, as after `state rm`. Returns whether there is one.
    pub fn push(&mut self) -> bool {
        let Ok(mut state) = serde_json::from_slice::<Value>(&self.state) else {
            return false;
        };
        state["serial"] = (state["serial"].as_u64().unwrap() + 1).into();
        let resources = state["resources"].as_array_mut().unwrap();
        resources.retain(|resource| resource["name"] != "last");
        self.replace_state(state.to_string().into());
        true
    }

    fn replace_state(&mut self, state: Vec<u8>) {
        self.disowned.extend(self.strays(&state));
        self.state = state;
    }

    /// They must all be there still, or a build has used some other state than its client's.
    pub fn delete_disowned(&mut self) -> Verdict {
        std::mem::take(&mut self.disowned)
            .iter()
            .try_for_each(|machine| {
                let deleted = fs::remove_file(self.directory.join(machine));
                Check::OwnStateWins.demand(
                    deleted.is_ok(),
                    format_args!("{} has lost {machine}", self.id),
                )
            })
    }

    /// A cold template is one that the daemon has never seen, so that init has to run.
    pub fn config(&self, is_cold: bool) -> Config {
        let salt = Uuid::new_v4().to_string();
        let mut files = vec![("main.tf", MAIN)];
        files.extend(self.with_commands.then_some(("commands.tf", COMMANDS)));
        files.extend(is_cold.then_some(("salt", salt.as_str())));
        support::config(&support::archive(&files), &self.state)
    }

    pub fn plan(&mut self) -> PlanRequest {
        self.before = self.existing();
        let variable_values = vec![
            variable("directory", self.directory.to_str().unwrap()),
            variable("generation", &self.generation.to_string()),
            variable("pause", self.pause),
        ];
        let request = match self.doomed {
            true => support::destroy(&self.id),
            false => support::start(&self.id),
        };
        PlanRequest {
            variable_values,
            ..request
        }
    }

    /// Whether the latest build had a whole workspace's work to do.
    pub fn changed_machines(&self) -> bool {
        self.before.symmetric_difference(&self.existing()).count() >= MACHINES.len()
    }

    /// The machines that exist although this state does not know them.
    pub fn strays(&self, state: &[u8]) -> Machines {
        &self.existing() - &known_to(state)
    }

    /// Deletes a stray, as an operator would who has been told of it.
    pub fn delete(&self, machine: &str) {
        fs::remove_file(self.directory.join(machine)).unwrap();
    }

    /// After a build that succeeded, each machine exists exactly once, or after a destroy not at all.
    pub fn check_machines(&self) -> Verdict {
        let (existing, known) = (self.existing(), known_to(&self.state));
        let wanted = if self.doomed { 0 } else { MACHINES.len() };
        let detail = format!("{} has {existing:#?} and its state {known:#?}", self.id);
        Check::NoDuplicate.demand(existing.is_subset(&known), &detail)?;
        Check::NextBuildWorks.demand(existing == known && known.len() == wanted, &detail)
    }

    fn existing(&self) -> Machines {
        let files = support::files_under(&self.directory);
        &Machines::from_iter(files.iter().map(|file| name_of(file))) - &self.disowned
    }
}

pub fn address_of(machine: &str) -> &str {
    machine.split_once('@').unwrap().0
}

/// A state that does not parse knows nothing.
fn known_to(state: &[u8]) -> Machines {
    let state: Value = serde_json::from_slice(state).unwrap_or_default();
    let resources = state["resources"].as_array().into_iter().flatten();
    let instances = resources
        .filter_map(|it| it["instances"].as_array())
        .flatten();
    let files = instances.filter_map(|it| it["attributes"]["filename"].as_str());
    files.map(|file| name_of(file.as_ref())).collect()
}

fn name_of(file: &Path) -> String {
    file.file_name().unwrap().to_str().unwrap().into()
}
