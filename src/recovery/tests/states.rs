//! The states of a simulated workspace, and the files that an engine would leave.

use std::path::Path;

use bytes::Bytes;

use super::{events::Engine, oracle::EMPTY};
use crate::{
    fs,
    recovery::{Ending, Record},
    terraform::layout,
};

pub const STATE_FILE: &str = "terraform.tfstate";

/// Each state has a number of its own, and the lineage and serial that an engine would give it.
pub struct States(Vec<(usize, usize, Bytes)>);

impl States {
    pub fn new() -> Self {
        Self(vec![(0, 0, Bytes::new())])
    }

    pub fn grow(&mut self, from: usize, serials: usize) -> usize {
        let number = self.0.len();
        let (lineage, serial) = match from {
            EMPTY => (number, serials),
            _ => (self.0[from].0, self.0[from].1 + serials),
        };
        let json =
            format!(r#"{{"version":4,"lineage":"{lineage}","serial":{serial},"n":{number}}}"#);
        self.0.push((lineage, serial, json.into()));
        number
    }

    pub fn content(&self, state: usize) -> &Bytes {
        &self.0[state].2
    }

    pub fn number(&self, content: &[u8]) -> Option<usize> {
        self.0.iter().position(|(.., known)| known == content)
    }
}

/// The resource that an apply leaves in doubt.
pub fn address(apply: usize) -> String {
    format!("thing.t{apply}.")
}

/// The applies whose resources these texts name.
pub fn doubts_in(texts: &[String]) -> Vec<usize> {
    let named = texts.iter().flat_map(|text| text.split("thing.t").skip(1));
    named
        .filter_map(|rest| rest.split_once('.')?.0.parse().ok())
        .collect()
}

impl Engine {
    pub fn leaves_state(self, in_backend: bool) -> bool {
        match self {
            Self::CannotSave => true,
            _ if in_backend => false,
            Self::Changes => true,
            Self::ChangesNothing => false,
            Self::Fails { with_change: it }
            | Self::Killed {
                after_checkpoint: it,
            } => it,
        }
    }

    pub fn leaves_doubt(self) -> bool {
        matches!(self, Self::Fails { .. } | Self::Killed { .. })
    }

    /// Writes as the engine and its monitor would.
    pub fn write(self, state: Option<&Bytes>, template: &Path, record: &Record) {
        let write = |path: &Path, content: &[u8]| fs::write_private(path, content).unwrap();
        if let Self::Killed { .. } = self {
            write(&template.join(STATE_FILE), b"{\"vers");
        }
        let path = match self {
            Self::Killed { .. } => record.state_path(),
            Self::CannotSave => template.join(layout::ERRORED_STATE),
            _ => template.join(STATE_FILE),
        };
        if let Some(state) = state {
            write(&path, state);
        }
    }

    pub fn ending(self) -> Ending {
        match self {
            Self::Changes | Self::ChangesNothing => Ending::orderly(None),
            Self::Fails { .. } | Self::CannotSave => Ending::orderly(Some("it failed".into())),
            Self::Killed { .. } => Ending::unobserved("it was killed".into()),
        }
    }
}

/// Writes as a Plan would.
pub fn prepare(template: &Path, state: &[u8]) {
    fs::remove_all(&template.join(layout::ERRORED_STATE)).unwrap();
    fs::write_private(&template.join(STATE_FILE), state).unwrap();
}
