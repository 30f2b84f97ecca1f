//! Sessions: admission, the order of their steps, whose state they use, and recovery.
//!
//! Each session is a task that this module owns. A front end holds only [`Requests`] and
//! [`Events`]; dropping them asks the session to stop, and aborts nothing.

mod actor;
mod admission;
mod error;
mod healing;
mod inspect;
mod lineage;
mod outbox;
mod recovery;
mod stream;
mod turn;
mod unread_logs;
mod upkeep;

use std::{
    collections::BTreeMap,
    io,
    path::PathBuf,
    sync::{Arc, atomic::Ordering},
    time::Duration,
};

use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

pub use admission::{Load, Refused};
pub use error::SessionError;
pub use healing::Healing;
pub use recovery::RecordError;
pub use stream::{Events, Requests};

use self::{actor::Actor, admission::Admission};
use crate::{
    build::{self, BuildContext},
    process,
    recovery::{Arrival, Records},
    task::blocking,
    telemetry::{Metrics, trace},
    workdir::DataDir,
};

#[derive(Clone, Debug)]
pub struct Settings {
    pub data_dir: PathBuf,
    pub max_sessions: usize,
    pub max_queued: usize,
    /// For the messages of all queued sessions together.
    pub max_queued_bytes: u64,
    pub idle_timeout: Duration,
    pub lock_timeout: Duration,
    pub heartbeat_interval: Duration,
    pub healing: Healing,
    /// How long a result is kept that was sent but never confirmed.
    pub unconfirmed_ttl: Duration,
    pub cache_max_bytes: u64,
    pub cache_max_age: Duration,
    pub engine: build::Settings,
}

/// Every session of this process.
#[derive(Clone)]
pub struct Sessions {
    shared: Arc<Shared>,
    _chores: Arc<[AbortOnDropHandle<()>; 2]>,
}

struct Shared {
    settings: Settings,
    context: Arc<BuildContext>,
    records: Records,
    admission: Admission,
}

impl Sessions {
    /// Opens the data directory and settles what earlier runs left in it.
    ///
    /// From now on this process reaps all its children, so nothing else in it may wait for one.
    pub async fn start(settings: Settings, metrics: Metrics) -> io::Result<Self> {
        let reaper = process::adopt_orphans()?;
        let data = DataDir::open(&settings.data_dir)?;
        let shared = Arc::new(Shared {
            admission: Admission::new(&settings, metrics.clone()),
            records: Records::new(data.clone()),
            context: Arc::new(BuildContext::new(settings.engine.clone(), data, metrics)?),
            settings,
        });
        blocking(|| upkeep::sweep(&shared));
        let chores = [
            tokio::spawn(reaper),
            tokio::spawn(upkeep::run(Arc::clone(&shared))),
        ];
        Ok(Self {
            shared,
            _chores: Arc::new(chores.map(AbortOnDropHandle::new)),
        })
    }

    /// Starts a session. `trace_context` holds the caller's `traceparent` and the like, if any.
    pub fn open(
        &self,
        trace_context: &BTreeMap<String, String>,
    ) -> Result<(Requests, Events), Refused> {
        let (session, requests, events, inbox) = stream::create(&self.shared);
        let ticket = self.shared.admission.admit(&session)?;
        // On a full disk there is no arrival, and no session either: making its directory fails.
        *session.arrival.lock() =
            Arrival::register(&self.shared.context.data, &session.id, session.opened).ok();
        let span = tracing::info_span!(
            parent: None,
            "session",
            session = session.id,
            workspace_id = tracing::field::Empty,
            build_id = tracing::field::Empty,
        );
        trace::continue_from(&span, trace_context);
        tokio::spawn(Actor::run(self.clone(), session, inbox, ticket).instrument(span));
        Ok((requests, events))
    }

    /// Refuses new sessions from now on, and sends the queued ones away.
    pub fn close(&self) {
        self.shared.admission.close();
        let sessions = self.shared.admission.sessions();
        let waiting = sessions
            .iter()
            .filter(|session| !session.has_slot.load(Ordering::Relaxed));
        waiting.for_each(|session| session.end(SessionError::ShuttingDown));
    }

    /// Interrupts every session and ends it once its running request has been answered.
    pub fn cancel_all(&self) {
        for session in self.shared.admission.sessions() {
            session.end(SessionError::ShuttingDown);
        }
    }

    /// Waits until the daemon is closed and every session has ended.
    pub async fn drained(&self) {
        self.shared.admission.drained().await;
    }

    pub fn load(&self) -> Load {
        self.shared.admission.load()
    }

    pub fn records(&self) -> &Records {
        &self.shared.records
    }
}
