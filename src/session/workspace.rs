//! Before a Plan or a saved plan's Apply: the wait for the workspace, and for the ledger's word on its state.

use std::{
    io,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    entry::{Caller, Session},
    shared::Shared,
};
use crate::{
    build::{Build, BuildError},
    command::Phase,
    limits,
    proto::{ErrorKind, Metadata, WorkspaceTransition},
    recovery::{Claim, ClaimError, Policy, Workspace},
    task::blocking,
    workdir::NamedLock,
};

const POLL: Duration = Duration::from_millis(50);
/// A wait for another replica asks the database ever less often, down to this.
const SLOWEST_POLL: Duration = Duration::from_secs(1);

#[derive(Debug, thiserror::Error)]
enum WorkspaceError {
    #[error("this session is for workspace {0}, and cannot plan for another")]
    Other(String),
    #[error("timed out after {} waiting for the workspace lock, held by {holder}", humantime::format_duration(*.waited))]
    Busy { waited: Duration, holder: String },
    #[error("cannot take the workspace lock: {0}")]
    Lock(#[from] io::Error),
    #[error(transparent)]
    Claim(#[from] ClaimError),
}

impl From<WorkspaceError> for BuildError {
    fn from(error: WorkspaceError) -> Self {
        let kind = match &error {
            WorkspaceError::Other(_) => ErrorKind::Template,
            WorkspaceError::Busy { .. } | WorkspaceError::Claim(ClaimError::Unsettled(_)) => {
                ErrorKind::Locked
            }
            WorkspaceError::Lock(_) | WorkspaceError::Claim(ClaimError::Ledger(_)) => {
                ErrorKind::Internal
            }
            WorkspaceError::Claim(_) => ErrorKind::Stale,
        };
        Self::Workspace(error.to_string(), kind)
    }
}

/// Gives the session its workspace, its state, and the workspace's own directory.
pub async fn enter(
    shared: &Shared,
    session: &Session,
    claim: &mut Claim,
    build: &mut Build,
    metadata: &Metadata,
    cancel: &CancellationToken,
) -> Result<(), BuildError> {
    let named = Workspace {
        tenant: session.tenant.name.clone(),
        id: metadata.workspace_id.clone(),
        template_id: metadata.template_id.clone(),
        terraform_workspace: build.terraform_workspace().into(),
    };
    let prepare = prepare(
        shared,
        session,
        claim,
        named,
        metadata,
        build.has_remote_backend(),
    );
    let prepared = cancel.run_until_cancelled(prepare).await;
    claim.end_wait();
    prepared.ok_or(BuildError::CANCELLED)??;
    if let Some(workspace) = claim.workspace() {
        blocking(|| build.move_to(workspace))?;
    }
    Ok(())
}

async fn prepare(
    shared: &Shared,
    session: &Session,
    claim: &mut Claim,
    named: Workspace,
    metadata: &Metadata,
    in_backend: bool,
) -> Result<(), WorkspaceError> {
    match claim.workspace() {
        _ if named.id.is_empty() => {}
        Some(held) if *held == named => {}
        Some(held) => return Err(WorkspaceError::Other(held.id.clone())),
        None => {
            session.reporter.enter(Phase::Waiting);
            blocking(|| claim.wait_for(&named));
            let lock = lock(shared, session, claim, &named, &metadata.workspace_build_id).await?;
            blocking(|| claim.hold(named, lock, &metadata.workspace_build_id));
        }
    }
    let is_destroy = metadata.workspace_transition() == WorkspaceTransition::Destroy;
    let policy = Policy {
        healing: shared.settings.healing,
        in_backend,
        may_be_orphaning: is_destroy && session.caller != Caller::Client,
    };
    let deadline = Instant::now() + limits::SETTLING;
    let warnings = loop {
        match blocking(|| claim.decide(policy)) {
            // Another daemon is settling it, or its monitor is on its way out.
            Err(ClaimError::Unsettled(_)) if Instant::now() < deadline => sleep(POLL).await,
            decided => break decided?,
        }
    };
    for warning in warnings {
        session.reporter.warn(warning);
    }
    Ok(())
}

/// Waits for the workspace's lock and, in a fleet, its lease, saying who holds it.
async fn lock(
    shared: &Shared,
    session: &Session,
    claim: &mut Claim,
    workspace: &Workspace,
    build_id: &str,
) -> Result<NamedLock, WorkspaceError> {
    let path = shared.context.data.locks().join(workspace.key());
    let (waited, began) = (shared.settings.lock_timeout, Instant::now());
    let elsewhere = Mutex::new(None);
    let holder = || {
        let known = elsewhere.lock().clone().or_else(|| NamedLock::note(&path));
        known.unwrap_or_else(|| "another session".into())
    };
    let acquire = async {
        let lock = NamedLock::acquire(&path).await?;
        loop {
            *elsewhere.lock() = match blocking(|| claim.try_lease(workspace, build_id)) {
                Ok(None) => return Ok(lock),
                Ok(holder) => holder,
                Err(error) if error.kind() == io::ErrorKind::NotConnected => {
                    Some(format!("an unknown session ({error})"))
                }
                Err(error) => return Err(error),
            };
            sleep((began.elapsed() / 20).clamp(POLL, SLOWEST_POLL)).await;
        }
    };
    let what = || format!("the workspace lock, held by {}", holder());
    match session
        .reporter
        .waiting_for(what, timeout(waited, acquire))
        .await
    {
        Ok(lock) => Ok(lock?),
        Err(_) => Err(WorkspaceError::Busy {
            waited,
            holder: holder(),
        }),
    }
}
