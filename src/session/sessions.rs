//! Opens sessions, and closes them all at a shutdown.

use std::{
    collections::BTreeMap,
    io,
    sync::{Arc, atomic::Ordering},
};

use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::{
    actor::Actor,
    admission::{Admission, Load, Refused},
    call::{Call, Target},
    entry::{Caller, Session},
    error::SessionError,
    life,
    outbox::Outbox,
    places::Places,
    requests::Requests,
    responses::Responses,
    settings::Settings,
    shared::Shared,
    upkeep,
};
use crate::{
    build::BuildContext,
    database::Replica,
    events::EventLog,
    limits, process,
    recovery::{Claim, Ledgers, Upkeep},
    runs::Runs,
    task::blocking,
    telemetry::{Metrics, trace},
    tenant::Tenant,
    workdir::DataDir,
};

/// Every session of this process, as one tenant sees them. At first that is the operator.
#[derive(Clone)]
pub struct Sessions {
    pub(super) shared: Arc<Shared>,
    pub(super) tenant: Arc<Tenant>,
    chores: Arc<[AbortOnDropHandle<()>; 3]>,
}

impl Sessions {
    /// Settles what earlier runs left in the data directory.
    ///
    /// From now on this process reaps all its children, so nothing else in it may wait for one.
    pub async fn start(settings: Settings, data: DataDir, metrics: Metrics) -> io::Result<Self> {
        let reaper = process::adopt_orphans()?;
        let ledgers = match settings.fleet.clone() {
            Some(fleet) => Ledgers::in_fleet(
                data.clone(),
                blocking(|| Replica::join(fleet, &data, &metrics))?,
            ),
            None => Ledgers::new(data.clone()),
        };
        let shared = Arc::new(Shared {
            admission: Admission::new(&settings, metrics.clone()),
            upkeep: Upkeep::new(ledgers.clone(), settings.retention, metrics.clone()).into(),
            runs: Runs::new(&data, ledgers.replica().cloned()),
            ledgers,
            attached: Places::new(limits::RUN_CALLS),
            context: Arc::new(BuildContext::new(settings.engine.clone(), data, metrics)?),
            settings,
        });
        blocking(|| upkeep::sweep(&shared));
        let chores = [
            tokio::spawn(reaper),
            tokio::spawn(upkeep::run(Arc::clone(&shared))),
            tokio::spawn(upkeep::fetch_orders(Arc::clone(&shared))),
        ];
        Ok(Self {
            shared,
            tenant: Arc::default(),
            chores: Arc::new(chores.map(AbortOnDropHandle::new)),
        })
    }

    pub fn for_tenant(&self, tenant: Arc<Tenant>) -> Self {
        Self {
            tenant,
            ..self.clone()
        }
    }

    /// Whether a session could be opened now.
    pub fn has_room(&self) -> bool {
        self.shared.admission.has_room(&self.tenant) && self.check_database().is_ok()
    }

    /// The same, for a call that is turned away if there is none.
    pub fn check_room(&self) -> Result<(), Refused> {
        self.shared.admission.check_room(&self.tenant)?;
        self.check_database()
    }

    fn check_database(&self) -> Result<(), Refused> {
        let database = self
            .ledgers()
            .replica()
            .map_or(Ok(()), |it| it.database.check());
        database.map_err(|error| Refused::Database(error.to_string()))
    }

    /// Waits for as long as a call may go without beginning its Config, and says why that is over.
    pub async fn give_up_on_silence(&self) -> SessionError {
        let patience = limits::FIRST_REQUEST.min(self.shared.settings.idle_timeout);
        match tokio::time::timeout(patience, self.drained()).await {
            Ok(()) => SessionError::ShuttingDown,
            Err(_) => SessionError::NoConfig(patience),
        }
    }

    /// Starts a session. `trace_context` holds the caller's `traceparent` and the like, if any.
    pub fn open(
        &self,
        caller: Caller,
        trace_context: &BTreeMap<String, String>,
    ) -> Result<(Requests, Responses), Refused> {
        let (shared, settings) = (&self.shared, &self.shared.settings);
        let outbox = Outbox::new(Arc::new(EventLog::new(shared.runs.scratch())), None);
        let (tenant, build_logs) = (
            Arc::clone(&self.tenant),
            settings.engine.build_logs.as_ref(),
        );
        let (session, inbox) = Session::new(outbox, caller, tenant, build_logs);
        let ticket = shared.admission.admit(&session)?;
        let claim =
            blocking(|| Claim::new(shared.ledgers.clone(), &session.id).of(&self.tenant.name));
        if let Some(error) = self.ledgers().replica().and(claim.registration_error()) {
            return Err(Refused::Database(error.into()));
        }
        let span = life::span(&session);
        trace::continue_from(&span, trace_context);
        let call = Call::new(shared, Target::Here(Arc::clone(&session)));
        let work = Actor::run(
            Arc::clone(shared),
            Arc::clone(&session),
            inbox,
            ticket,
            claim,
        );
        let life = life::run(session, settings.heartbeat_interval, work);
        // The reaper must live for as long as the session may start processes.
        let chores = Arc::clone(&self.chores);
        let run = async move {
            life.await;
            drop(chores);
        };
        tokio::spawn(run.instrument(span));
        Ok((
            Requests::new(Arc::clone(&call)),
            Responses::new(call, 0, None),
        ))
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

    /// Gives up the leases of a fleet's replica, once it has stopped.
    pub fn leave_fleet(&self) {
        if let Some(replica) = self.ledgers().replica() {
            blocking(|| replica.leave());
        }
    }

    pub fn load(&self) -> Load {
        self.shared.admission.load()
    }

    pub fn ledgers(&self) -> &Ledgers {
        &self.shared.ledgers
    }
}
