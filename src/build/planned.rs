//! How far a build has got.

use super::{
    error::BuildError,
    initialized::Initialized,
    spec::BuildSpec,
    variables::{Given, Variables},
};
use crate::{recovery::Creation, terraform::graph::Graph};

pub const NOTHING_TO_DO: &str = "There is no state, so there is nothing to do";

#[derive(Default)]
pub enum Progress {
    #[default]
    Unpacked,
    Initialized(Initialized),
    Planned(Box<Planned>),
    /// A destroy was planned, and there is no state.
    NothingToDestroy,
}

/// What Apply needs of a successful Plan.
pub struct Planned {
    pub workspace_id: String,
    pub spec: BuildSpec,
    pub given: Given,
    pub variables: Variables,
    pub parallelism: i32,
    pub ready: Initialized,
    pub dot: String,
    pub graph: Graph,
    pub creations: Vec<Creation>,
}

impl Progress {
    /// Refuses to apply one workspace's plan in the name of another. An empty id names none.
    pub fn check_workspace(&self, asked: &str) -> Result<(), BuildError> {
        let Self::Planned(plan) = self else {
            return Ok(());
        };
        let (asked, planned) = (asked.to_owned(), plan.workspace_id.clone());
        if asked.is_empty() || planned.is_empty() || asked == planned {
            return Ok(());
        }
        Err(BuildError::OtherWorkspace { asked, planned })
    }

    pub fn forget_plan(&mut self) {
        *self = self
            .take_initialized()
            .map_or(Self::Unpacked, Self::Initialized);
    }

    /// What an earlier init has left, for the next request to go on from.
    pub fn take_initialized(&mut self) -> Option<Initialized> {
        match std::mem::take(self) {
            Self::Initialized(ready) => Some(ready),
            Self::Planned(planned) => Some(planned.ready),
            Self::Unpacked | Self::NothingToDestroy => None,
        }
    }
}
