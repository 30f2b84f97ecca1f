//! A session's state: which one it starts from, and how each apply carries it forward.

use bytes::Bytes;
use tokio_util::sync::CancellationToken;

use super::{
    entry::Session,
    healing::{self, Decision, Outcome},
    recovery,
    shared::Shared,
    stream::workspace_of,
    turn::{ClaimError, name, take_turn},
};
use crate::{
    build::{Applied, Build, BuildError, Origin},
    command::Phase,
    proto::Metadata,
    recovery::{Doubts, Mark, Record, Settlement, StateId, Workspace},
    task::blocking,
    terraform::state::{self, Header},
    workdir::NamedLock,
};

#[derive(Default)]
pub struct Lineage {
    /// `supersedes` lists the records whose content the next result carries.
    origin: Origin,
    /// The record that holds exactly `origin.state`.
    holder: Option<String>,
    locked: Option<(Workspace, NamedLock)>,
}

impl Lineage {
    pub fn new(state: Bytes) -> Self {
        Self {
            origin: Origin {
                state,
                ..Origin::default()
            },
            ..Self::default()
        }
    }

    pub fn state(&self) -> &Bytes {
        &self.origin.state
    }

    pub fn lock(&self) -> Option<&NamedLock> {
        self.locked.as_ref().map(|(_, lock)| lock)
    }

    pub fn holder(&self) -> Option<String> {
        self.holder.clone()
    }

    /// Before a Plan: waits for the workspace, and then settles which state the session continues.
    pub async fn claim(
        &mut self,
        shared: &Shared,
        session: &Session,
        build: &Build,
        metadata: &Metadata,
        cancel: &CancellationToken,
    ) -> Result<(), ClaimError> {
        let Some(workspace) = workspace_of(metadata) else {
            return Ok(());
        };
        if let Some((other, _)) = self
            .locked
            .as_ref()
            .filter(|(locked, _)| *locked != workspace)
        {
            return Err(ClaimError::OtherWorkspace(other.id.clone()));
        }
        if self.origin.workspace.is_some() {
            return Ok(());
        }
        session.reporter.enter(Phase::Waiting);
        let turn = async {
            if self.locked.is_none() {
                let lock = take_turn(shared, session, &workspace, metadata).await?;
                self.locked = Some((workspace.clone(), lock));
            }
            Ok::<_, ClaimError>(recovery::settled_records(shared, &workspace).await?)
        };
        let records = cancel
            .run_until_cancelled(turn)
            .await
            .ok_or(BuildError::CANCELLED)??;
        if !records.is_empty() {
            blocking(|| self.reconcile(shared, session, &records, !build.has_remote_backend()))?;
        }
        *session.arrival.lock() = None;
        self.origin.workspace = Some(workspace);
        Ok(())
    }

    /// Before an apply: marks the records that it goes past, and says where it begins.
    pub fn depart(&self, shared: &Shared) -> Origin {
        let records = self
            .origin
            .workspace
            .iter()
            .flat_map(|workspace| shared.records.of(workspace).unwrap_or_default());
        for record in records.filter(|record| !self.origin.supersedes.contains(&record.id())) {
            let _ = record.mark(Mark::Bypassed, "");
        }
        self.origin.clone()
    }

    /// After an apply. Returns the ids of the records whose content the result carries.
    pub fn advance(&mut self, shared: &Shared, applied: &Applied) -> Vec<String> {
        match &applied.record {
            Some(record) if applied.advanced => {
                if let Err(error) = shared.records.remove_superseded(record) {
                    tracing::warn!(%error, "cannot remove a superseded recovery record");
                }
                self.continue_from(record, applied.complete.state.clone());
            }
            // It has only a list of resources, which the result repeats.
            Some(record)
                if record
                    .settlement()
                    .is_ok_and(|it| it.is_some_and(|it| it.state.is_none())) =>
            {
                self.origin.supersedes.push(record.id());
            }
            _ => {}
        }
        // A client that asks for another apply has read this one's result.
        self.origin.inherited = Doubts::default();
        self.origin.supersedes.clone()
    }

    fn continue_from(&mut self, record: &Record, state: Bytes) {
        self.origin.state = state;
        self.origin.ancestors = bases(record);
        self.origin.supersedes.push(record.id());
        self.holder = Some(record.id());
    }

    fn reconcile(
        &mut self,
        shared: &Shared,
        session: &Session,
        records: &[(Record, Settlement)],
        may_heal: bool,
    ) -> Result<(), ClaimError> {
        let Header { lineage, serial } = Header::parse(self.state()).unwrap_or_default();
        let presented = StateId {
            digest: state::digest(self.state()),
            lineage,
            serial,
        };
        let changed = records
            .iter()
            .filter(|(record, _)| record.intent.state_file.is_some());
        let (changed, outcomes): (Vec<_>, Vec<_>) = changed
            .filter_map(|(record, settlement)| Some((record, outcome(record, settlement)?)))
            .unzip();

        let decision = may_heal.then(|| {
            healing::decide(
                &presented,
                session.opened,
                &outcomes,
                shared.settings.healing,
            )
        });
        let adopted = match decision.unwrap_or(Decision::Own) {
            Decision::Own => None,
            Decision::Refuse(index) => return Err(ClaimError::Undelivered(changed[index].id())),
            Decision::Outdated(index) => {
                return Err(ClaimError::Outdated(describe(changed[index])));
            }
            Decision::Follow(index) => {
                Some((changed[index], "which finished while this session waited"))
            }
            Decision::Heal(index) => Some((
                changed[index],
                "whose result no client is known to have received",
            )),
        };
        if let Some((record, why)) = adopted {
            self.continue_from(record, fs_err::read(record.state_path())?.into());
            tracing::warn!(record = record.id(), "continuing from a recovered state");
            session.reporter.warn(format!(
                "Continuing from the recovered state of {}, {why}",
                describe(record)
            ));
        }
        // Nothing more is kept for this session's sake.
        *session.arrival.lock() = None;
        for (record, outcome) in changed
            .iter()
            .zip(&outcomes)
            .filter(|(record, _)| self.holder != Some(record.id()))
        {
            if outcome.is_contained_in(&presented) {
                shared.records.confirm(&record.id())?;
            } else if outcome.delivered.is_none() {
                session.reporter.warn(format!("The undelivered result of {} is not used; `provisionerd recover get {}` fetches it", describe(record), record.id()));
            }
        }
        self.repeat_warnings(session, records, &presented.digest);
        Ok(())
    }

    /// Passes on what the applies that this session continues could tell nobody.
    fn repeat_warnings(
        &mut self,
        session: &Session,
        records: &[(Record, Settlement)],
        presented: &str,
    ) {
        for (record, settlement) in records {
            let only_a_list =
                settlement.state.is_none() && bases(record).iter().any(|base| base == presented);
            if only_a_list {
                self.origin.supersedes.push(record.id());
            }
            if record.intent.state_file.is_none() && settlement.state.is_some() {
                session.reporter.warn(format!("The backend never took the state of {}; `provisionerd recover get {}` fetches it", describe(record), record.id()));
            }
            if (only_a_list || self.holder == Some(record.id()))
                && record.marked(Mark::Delivered).is_none()
            {
                self.origin.inherited.add(record, settlement);
            }
        }
        let doubts = &self.origin.inherited;
        (doubts.warnings.iter().cloned())
            .chain(healing::possibly_existing(&doubts.possibly_existing))
            .for_each(|warning| session.reporter.warn(warning));
    }
}

fn outcome(record: &Record, settlement: &Settlement) -> Option<Outcome> {
    Some(Outcome {
        result: settlement.state.clone()?,
        bases: bases(record),
        finished: settlement.finished,
        released: record
            .marked(Mark::Sent)
            .or(record.marked(Mark::Fetched))
            .is_some(),
        bypassed: record.marked(Mark::Bypassed).is_some(),
        delivered: record.marked(Mark::Delivered),
    })
}

fn bases(record: &Record) -> Vec<String> {
    [&record.intent.base]
        .into_iter()
        .chain(&record.intent.ancestors)
        .cloned()
        .collect()
}

fn describe(record: &Record) -> String {
    name(&record.intent.build_id, &record.intent.session_id)
}
