//! What a session's task shares with those who hold or inspect it.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::SystemTime,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{confirmation::Confirmation, error::SessionError, outbox::Outbox};
use crate::{coder_provider::terms::Terms, command::Reporter, proto};

pub struct Session {
    pub id: String,
    pub opened: SystemTime,
    pub outbox: Arc<Outbox>,
    pub reporter: Arc<Reporter>,
    /// Of the first Plan that has any.
    pub metadata: Mutex<Option<proto::Metadata>>,
    pub caller: Caller,
    pub has_slot: AtomicBool,
    /// Every request's token is a child of this one.
    pub ending: CancellationToken,
    pub cause: Mutex<Option<SessionError>>,
    pub confirmation: Confirmation,
}

/// Who has opened a session.
#[derive(Clone, Debug, PartialEq)]
pub enum Caller {
    Client,
    /// `connect`, for a job of a Coder server.
    Coder(Terms),
}

impl Caller {
    pub fn terms(&self) -> Terms {
        match self {
            Self::Client => Terms::default(),
            Self::Coder(terms) => terms.clone(),
        }
    }
}

impl Session {
    /// Notes whose build it is, for operators.
    pub fn note(&self, metadata: &proto::Metadata) {
        self.metadata.lock().get_or_insert_with(|| proto::Metadata {
            workspace_id: metadata.workspace_id.clone(),
            workspace_name: metadata.workspace_name.clone(),
            workspace_build_id: metadata.workspace_build_id.clone(),
            ..proto::Metadata::default()
        });
    }

    /// Interrupts the running request, and ends the session once that has been answered.
    pub fn end(&self, cause: SessionError) {
        self.cause.lock().get_or_insert(cause);
        self.ending.cancel();
    }

    pub fn cause_of_end(&self) -> SessionError {
        self.cause
            .lock()
            .take()
            .unwrap_or(SessionError::Disconnected)
    }
}
