//! Opens the recovery store to operators, and to a job that has outlived its daemon.

use std::io;

use bytes::Bytes;

use super::{
    recovery::{settle_leftovers, settlement_of},
    sessions::Sessions,
};
use crate::{
    fs,
    process::sweep,
    proto::{ApplyComplete, admin},
    recovery::{Mark, Record, settle::Salvage},
    task::blocking,
};

#[derive(Debug, thiserror::Error)]
pub enum RecordError {
    #[error("there is no recovery record {0:?}")]
    NotFound(String),
    #[error("the apply of record {0} is still running")]
    Running(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

impl Sessions {
    /// The result of a build's apply in an earlier run, once that has ended. `None` if no apply
    /// began, or it changed nothing.
    pub async fn result_of_build(&self, build_id: &str) -> io::Result<Option<ApplyComplete>> {
        let records = self.shared.records.all()?;
        let Some(record) = records
            .iter()
            .rfind(|record| record.intent.build_id == build_id)
        else {
            return Ok(None);
        };
        settlement_of(&self.shared, record, None).await?;
        blocking(|| {
            Ok(Salvage::read(record)?
                .filter(|salvage| !salvage.is_empty())
                .map(|salvage| salvage.into_result(record)))
        })
    }

    /// Interrupts a build's apply that an earlier run left running. Returns whether there is one.
    pub fn interrupt_build(&self, build_id: &str) -> bool {
        self.interrupt_where(|record| record.intent.build_id == build_id)
    }

    pub(super) fn interrupt_where(&self, is_meant: impl Fn(&Record) -> bool) -> bool {
        let running = |record: &Record| matches!(record.settlement(), Ok(None));
        let records = self.shared.records.all().unwrap_or_default();
        let record = records
            .iter()
            .find(|record| is_meant(record) && running(record));
        record.is_some_and(|record| {
            blocking(|| sweep::interrupt(&format!("{}/", record.intent.session_id)))
        })
    }

    /// What no client is known to have received, but for the applies of this daemon's own sessions
    /// that are still running.
    pub fn list_records(&self) -> io::Result<Vec<admin::Record>> {
        if let Err(error) = blocking(|| settle_leftovers(&self.shared)) {
            tracing::warn!(%error, "cannot settle what an earlier run left");
        }
        let mut listed = Vec::new();
        for record in self.shared.records.all()? {
            let worth_listing = match record.settlement() {
                Ok(Some(settlement)) => {
                    !settlement.is_empty() && record.marked(Mark::Delivered).is_none()
                }
                Ok(None) => self
                    .shared
                    .admission
                    .session(&record.intent.session_id)
                    .is_none(),
                Err(_) => true,
            };
            listed.extend(worth_listing.then(|| summary(&record)));
        }
        Ok(listed)
    }

    /// A record and its state. While its apply runs, that is the latest checkpoint.
    pub fn get_record(&self, id: &str) -> Result<(admin::Record, Bytes), RecordError> {
        let record = self.record(id)?;
        let state = blocking(|| fs::read_optional(&record.state_path()))?.unwrap_or_default();
        if record
            .settlement()
            .is_ok_and(|settlement| settlement.is_some())
        {
            let _ = record.mark(Mark::Fetched, "");
        }
        Ok((summary(&record), state.into()))
    }

    pub fn drop_record(&self, id: &str) -> Result<(), RecordError> {
        let record = self.record(id)?;
        let _idle = record
            .lock()?
            .ok_or_else(|| RecordError::Running(id.into()))?;
        tracing::warn!(
            record = id,
            "dropping a recovery record at an operator's request"
        );
        Ok(record.remove()?)
    }

    fn record(&self, id: &str) -> Result<Record, RecordError> {
        self.shared
            .records
            .get(id)?
            .ok_or_else(|| RecordError::NotFound(id.into()))
    }
}

fn summary(record: &Record) -> admin::Record {
    let (intent, read) = (record.intent.clone(), record.settlement());
    let (status, cause) = match (&read, record.note(Mark::Refused)) {
        (Err(damage), _) => ("unsent", damage.to_string()),
        (Ok(None), _) => ("running", "its apply has not ended".into()),
        (Ok(Some(it)), _) if it.state.is_some() && intent.state_file.is_none() => {
            ("unsent", "the backend did not take the state".into())
        }
        (_, Some(refusal)) => ("unsent", refusal),
        _ if record.marked(Mark::Sent).is_some() => (
            "unconfirmed",
            "the result was sent, but the client did not confirm it".into(),
        ),
        _ => (
            "unsent",
            "the client or the daemon was gone before the result could be sent".into(),
        ),
    };
    let (workspace, settlement) = (intent.workspace.unwrap_or_default(), read.ok().flatten());
    admin::Record {
        id: record.id(),
        workspace_id: workspace.id,
        workspace_name: intent.workspace_name,
        template_id: workspace.template_id,
        build_id: intent.build_id,
        status: status.into(),
        cause,
        started: Some(intent.started.into()),
        finished: settlement.as_ref().map(|it| it.finished.into()),
        base_digest: intent.base,
        state_bytes: record.state_path().metadata().map_or(0, |file| file.len()),
        error: Vec::from_iter(
            settlement
                .iter()
                .flat_map(|it| it.error.iter().chain(&it.warnings))
                .cloned(),
        )
        .join(". "),
        possibly_existing: settlement
            .map(|it| it.possibly_existing)
            .unwrap_or_default(),
    }
}
