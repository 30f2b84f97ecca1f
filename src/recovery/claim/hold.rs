//! How a session comes to hold its workspace, and how in a fleet it can lose it.

use std::{io, sync::Arc, time::SystemTime};

use super::{Claim, Standing};
use crate::{
    database::{Lease, Wanted},
    recovery::entry::{Workspace, build_name},
    workdir::NamedLock,
};

impl Claim {
    /// Says which workspace's lock the session is about to wait for.
    pub fn wait_for(&self, workspace: &Workspace) {
        if let Ok(Some(waiting)) = &self.waiting {
            let _ = waiting.only_for(&workspace.key());
        }
    }

    /// With the workspace's lock: who on another machine it still has to wait for, if anybody.
    pub fn try_lease(
        &mut self,
        workspace: &Workspace,
        build_id: &str,
    ) -> io::Result<Option<String>> {
        if self.ledgers.fleet.is_none() {
            return Ok(None);
        }
        let key = workspace.key();
        if self.lease.as_ref().is_none_or(Lease::is_lost) {
            let wanted = Wanted {
                kind: "workspace",
                name: &key,
                session: &self.session_id,
                note: &build_name(build_id, &self.session_id),
            };
            match self.ledgers.try_lease(&wanted)? {
                Ok(lease) => self.lease = lease,
                Err(holder) => return Ok(Some(holder)),
            }
        }
        let running = self.ledgers.running_elsewhere(&key)?;
        Ok(running.map(|it| format!("the apply of {} on {}", it.name(), it.owner_name())))
    }

    /// Gives back the lease of a workspace that it has ceased to wait for.
    pub fn end_wait(&mut self) {
        if self.workspace.is_none() {
            self.lease = None;
        }
    }

    /// Keeps the workspace's lock for the rest of the session.
    pub fn hold(&mut self, workspace: Workspace, lock: NamedLock, build_id: &str) {
        let (who, pid) = (build_name(build_id, &self.session_id), std::process::id());
        let since = humantime::format_rfc3339_seconds(SystemTime::now());
        // The note is a courtesy to waiters.
        let _ = lock.sign(&format!("{who} of the daemon with pid {pid} since {since}"));
        self.workspace = Some((workspace, Arc::new(lock)));
        (self.basis, self.standing) = (None, Standing::Undecided);
    }

    /// Whether its state may be older than the workspace's, so that no client must be given it.
    pub fn is_fenced(&self) -> bool {
        match self.standing {
            Standing::Fenced => true,
            // Its entry still runs, so nobody has built since unless `finish` found it fenced.
            Standing::Unsaved(_) => false,
            _ if self.lease.as_ref().is_some_and(Lease::may_be_lost) => {
                let entries = self.ledgers.store.read(&self.key()).unwrap_or_default();
                let newest = entries.iter().rfind(|entry| !entry.is_late());
                (newest.zip(self.basis())).is_none_or(|(newest, own)| newest.id != own.id)
            }
            _ => false,
        }
    }
}
