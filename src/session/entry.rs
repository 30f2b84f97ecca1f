//! What a session's task shares with those who hold or inspect it.

use std::{
    sync::{Arc, atomic::AtomicBool},
    time::SystemTime,
};

use parking_lot::Mutex;
use tokio::sync::mpsc;
use tokio_util::sync::CancellationToken;

use super::{
    error::SessionError,
    inbox::{Inbox, Queued},
    outbox::Outbox,
};
use crate::{
    coder_provider::terms::Terms,
    command::{BuildLogs, Reporter},
    proto,
    tenant::Tenant,
};

pub struct Session {
    pub id: String,
    pub opened: SystemTime,
    pub inbox: Inbox,
    pub outbox: Arc<Outbox>,
    pub reporter: Arc<Reporter>,
    /// Of the first Plan that has any.
    pub metadata: Mutex<Option<proto::Metadata>>,
    pub caller: Caller,
    pub tenant: Arc<Tenant>,
    pub has_slot: AtomicBool,
    /// Every request's token is a child of this one.
    pub ending: CancellationToken,
    cause: Mutex<Option<SessionError>>,
    /// Whether it is a run, or is being made one.
    outlives_calls: Mutex<bool>,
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
    /// A new session or, if the outbox has a run, that run's.
    pub fn new(
        outbox: Outbox,
        caller: Caller,
        tenant: Arc<Tenant>,
        build_logs: Option<&BuildLogs>,
    ) -> (Arc<Self>, mpsc::Receiver<Queued>) {
        let run = outbox.run.get().map(|open| open.run().clone());
        let (id, opened, received) = match &run {
            Some(run) => (run.session_id.clone(), run.created, run.requests),
            None => (uuid::Uuid::new_v4().to_string(), SystemTime::now(), 0),
        };
        let (outbox, ending) = (Arc::new(outbox), CancellationToken::new());
        let (inbox, queued) = Inbox::new(ending.clone(), received);
        let transcript = build_logs.map(|logs| logs.transcript(&id));
        let session = Self {
            id,
            opened,
            inbox,
            reporter: Arc::new(Reporter::new(transcript, outbox.clone())),
            outbox,
            outlives_calls: Mutex::new(run.is_some()),
            metadata: Mutex::new(run.map(|run| proto::Metadata {
                workspace_id: run.workspace_id,
                workspace_name: run.workspace_name,
                workspace_build_id: run.build_id,
                ..proto::Metadata::default()
            })),
            caller,
            tenant,
            has_slot: AtomicBool::new(false),
            ending,
            cause: Mutex::default(),
        };
        (Arc::new(session), queued)
    }

    /// Notes whose build it is, for operators.
    pub fn note(&self, metadata: &proto::Metadata) {
        let mut noted = self.metadata.lock();
        if noted.is_some() {
            return;
        }
        *noted = Some(proto::Metadata {
            workspace_id: metadata.workspace_id.clone(),
            workspace_name: metadata.workspace_name.clone(),
            workspace_build_id: metadata.workspace_build_id.clone(),
            ..proto::Metadata::default()
        });
        if let Some(open) = self.outbox.run.get() {
            open.run().name_build(metadata);
        }
    }

    pub fn is_run(&self) -> bool {
        self.outbox.run.initialized()
    }

    /// From now on the loss of a call cancels nothing. Returns false if it is too late for that.
    pub fn outlive_calls(&self) -> bool {
        let mut outlives = self.outlives_calls.lock();
        *outlives = !self.ending.is_cancelled();
        *outlives
    }

    pub fn lose_call(&self) {
        let outlives = self.outlives_calls.lock();
        if !*outlives {
            self.end(SessionError::Disconnected);
        }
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
