//! The ledgers as operators see them, and a job that has outlived its daemon.

use std::io;

use bytes::Bytes;

use super::{patience::patiently, sessions::Sessions};
use crate::{
    build,
    command::Output,
    limits::RESUMED_RESULT,
    proto::{ApplyComplete, admin},
    recovery::{Claim, Entry, RecordError},
    task::blocking,
};

impl Sessions {
    /// The id of the entry of a build's latest apply, if one began.
    pub async fn entry_of_build(&self, build_id: &str) -> io::Result<Option<String>> {
        let ledgers = &self.shared.ledgers;
        let entries = patiently(RESUMED_RESULT, || ledgers.readable_entries()).await?;
        let entry = entries
            .into_iter()
            .rfind(|entry| entry.build_id == build_id && !entry.is_late());
        Ok(entry.map(|entry| entry.id))
    }

    /// The result of an earlier run's apply, once that has ended. `base` is the state that its
    /// session came with. `None` if the entry is gone.
    pub async fn result_of(&self, id: &str, base: Bytes) -> io::Result<Option<ApplyComplete>> {
        let ledgers = &self.shared.ledgers;
        while !patiently(RESUMED_RESULT, || ledgers.has_ended(id)).await? {
            tokio::time::sleep(ledgers.poll_interval()).await;
        }
        patiently(RESUMED_RESULT, || {
            let Some(entry) = ledgers.entry(id)? else {
                return Ok(None);
            };
            let claim = Claim::resume(ledgers.clone(), entry, base.clone())?;
            let described = build::from_record(&claim);
            Ok(Some(build::resumed_result(
                &claim,
                described,
                Output::default(),
            )))
        })
        .await
    }

    /// With `all` every entry; without, what could be lost and no client has confirmed. The running
    /// applies of this daemon's own sessions are left out.
    pub fn list_records(&self, all: bool) -> io::Result<Vec<admin::Record>> {
        let is_wanted = |entry: &Entry| {
            let is_ours =
                entry.is_running() && self.shared.admission.session(&entry.session_id).is_some();
            !is_ours && (all || !(entry.is_confirmed() || entry.is_bare()))
        };
        blocking(|| {
            if let Err(error) = self.shared.upkeep.lock().run() {
                tracing::warn!(%error, "cannot settle what an earlier run left");
            }
            let mut records = self.shared.ledgers.list(is_wanted)?;
            records.retain(|record| self.tenant.administers(&record.tenant));
            Ok(records)
        })
    }

    pub fn fetch_record(&self, id: &str) -> Result<(admin::Record, Bytes), RecordError> {
        blocking(|| {
            self.check_owner(id)
                .and_then(|()| self.shared.ledgers.fetch(id))
        })
    }

    pub fn drop_record(&self, id: &str) -> Result<(), RecordError> {
        blocking(|| {
            self.check_owner(id)
                .and_then(|()| self.shared.ledgers.drop_record(id))
        })
    }

    pub(super) fn check_owner(&self, id: &str) -> Result<(), RecordError> {
        match self.tenant.administers(&self.shared.ledgers.tenant_of(id)?) {
            true => Ok(()),
            false => Err(RecordError::NotFound(id.into())),
        }
    }
}
