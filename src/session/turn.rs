//! A session's turn at a workspace, and the reasons for which it may not get one.

use std::{
    io,
    time::{Duration, SystemTime},
};

use tokio::time::timeout;

use super::{entry::Session, shared::Shared};
use crate::{build::BuildError, proto::Metadata, recovery::Workspace, workdir::NamedLock};

#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error(transparent)]
    Failed(#[from] BuildError),
    #[error("this session is for workspace {0}, and cannot plan for another")]
    OtherWorkspace(String),
    #[error("timed out after {} waiting for the workspace lock, held by {holder}", humantime::format_duration(*.waited))]
    Busy { waited: Duration, holder: String },
    #[error(
        "the state of this session is outdated: {0} changed the workspace while it waited; start the build again with the current state"
    )]
    Outdated(String),
    #[error(
        "the result of an earlier apply never reached its client, and this daemon refuses to build over it; \
         fetch it with `provisionerd recover get {0}` and build from that state, or discard it with `provisionerd recover drop {0}`"
    )]
    Undelivered(String),
}

impl From<io::Error> for ClaimError {
    fn from(error: io::Error) -> Self {
        Self::Failed(error.into())
    }
}

/// Waits for the workspace lock, saying who holds it.
pub async fn take_turn(
    shared: &Shared,
    session: &Session,
    workspace: &Workspace,
    metadata: &Metadata,
) -> Result<NamedLock, ClaimError> {
    let (path, patience) = (
        shared.context.data.locks().join(workspace.key()),
        shared.settings.lock_timeout,
    );
    let holder = || NamedLock::note(&path).unwrap_or_else(|| "another session".into());
    let what = || format!("the workspace lock, held by {}", holder());
    let wait = timeout(patience, NamedLock::acquire(&path));
    let acquired = session.reporter.waiting_for(what, wait).await;
    let acquired = acquired.map_err(|_| ClaimError::Busy {
        waited: patience,
        holder: holder(),
    })?;
    let (lock, since) = (
        acquired?,
        humantime::format_rfc3339_seconds(SystemTime::now()),
    );
    let who = name(&metadata.workspace_build_id, &session.id);
    // The note is a courtesy to waiters.
    let _ = lock.sign(&format!(
        "{who} of the daemon with pid {} since {since}",
        std::process::id()
    ));
    Ok(lock)
}

/// How an operator knows a build.
pub fn name(build_id: &str, session_id: &str) -> String {
    match build_id {
        "" => format!("session {session_id}"),
        _ => format!("build {build_id} (session {session_id})"),
    }
}
