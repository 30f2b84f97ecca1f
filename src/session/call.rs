//! What the two ends of one call share.

use std::sync::Arc;

use tokio::sync::SetOnce;
use tonic::Status;

use super::{confirmation::Confirmation, entry::Session, shared::Shared};
use crate::runs::KeptRun;

pub struct Call {
    pub shared: Arc<Shared>,
    pub target: Target,
    pub confirmation: Confirmation,
    /// Why a request was not taken. It ends a run's call at once, and leaves the run alone.
    pub refusal: SetOnce<Status>,
}

pub enum Target {
    Here(Arc<Session>),
    /// A run that has ended, or that another daemon has.
    Stored {
        kept: Box<dyn KeptRun>,
        session_id: String,
    },
}

impl Call {
    pub fn new(shared: &Arc<Shared>, target: Target) -> Arc<Self> {
        Arc::new(Self {
            confirmation: Confirmation::new(shared.ledgers.clone()),
            shared: Arc::clone(shared),
            target,
            refusal: SetOnce::new(),
        })
    }

    pub fn session(&self) -> Option<&Session> {
        match &self.target {
            Target::Here(session) => Some(session),
            Target::Stored { .. } => None,
        }
    }

    pub fn is_of_run(&self) -> bool {
        self.session().is_none_or(Session::is_run)
    }
}
