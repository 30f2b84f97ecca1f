//! What a session's task shares with those who hold or inspect it.

use std::{
    collections::VecDeque,
    sync::{Arc, atomic::AtomicBool},
    time::SystemTime,
};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::{error::SessionError, outbox::Outbox};
use crate::{command::Reporter, proto, recovery::Arrival};

pub struct Session {
    pub id: String,
    pub opened: SystemTime,
    pub outbox: Arc<Outbox>,
    pub reporter: Arc<Reporter>,
    /// Of the first Plan that has any.
    pub metadata: Mutex<Option<proto::Metadata>>,
    /// Until the session has had its turn at a workspace.
    pub arrival: Mutex<Option<Arrival>>,
    pub has_slot: AtomicBool,
    /// Every request's token is a child of this one.
    pub ending: CancellationToken,
    pub cause: Mutex<Option<SessionError>>,
    pub delivery: Mutex<Delivery>,
}

/// The recovery records that the client's next move can confirm.
#[derive(Default)]
pub struct Delivery {
    pub needs_acknowledge: bool,
    /// For each result, oldest first.
    pub sent: VecDeque<Vec<String>>,
    /// Set once a result has been too large to be sure of.
    pub in_doubt: bool,
    pub confirmed_by_close: Vec<String>,
}

impl Session {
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
