//! Shows an operator what the sessions are doing.

use std::{io, time::SystemTime};

use super::{entry::Session, error::SessionError, sessions::Sessions};
use crate::{
    coder_provider::pprof,
    process::{
        Monitor, stacks,
        tree::{self, Process},
    },
    proto::admin,
    recovery::RecordError,
    task::blocking,
    workdir::SessionDir,
};

impl Sessions {
    /// This daemon's, oldest first, and then those whose commands have outlived another.
    pub fn list(&self) -> io::Result<Vec<admin::Session>> {
        let mut sessions = self.shared.admission.sessions();
        sessions.sort_by_key(|session| session.opened);
        blocking(|| {
            let ours = sessions.iter().map(|it| describe(it, &processes(it)));
            let all = ours.chain(self.describe_orphans()?);
            Ok(all
                .filter(|it| self.tenant.administers(&it.tenant))
                .collect())
        })
    }

    /// Returns whether there is such a session. The id may also be that of its recovery record.
    pub fn cancel(&self, id: &str) -> io::Result<bool> {
        let of_record = blocking(|| self.shared.ledgers.session_of(id));
        let (given, id) = (id, of_record.as_deref().unwrap_or(id));
        if !self.tenant.name.is_empty()
            && let Err(error) = blocking(|| self.check_owner(given))
            && !self.list()?.iter().any(|own| own.id == id)
        {
            return match error {
                RecordError::Io(error) => Err(error),
                _ => Ok(false),
            };
        }
        if let Some(session) = self.shared.admission.session(id) {
            session.end(SessionError::CancelledByOperator);
            return Ok(true);
        }
        let monitors = blocking(|| Monitor::of_session(id))?;
        let is_here = !monitors.is_empty() && SessionDir::exists(&self.shared.context.data, id)?;
        if is_here {
            monitors.iter().try_for_each(Monitor::interrupt)?;
        }
        Ok(is_here || blocking(|| self.shared.ledgers.cancel_elsewhere(given))?)
    }

    fn describe_orphans(&self) -> io::Result<Vec<admin::Session>> {
        let orphans = self.shared.orphans()?;
        if orphans.is_empty() {
            return Ok(Vec::new());
        }
        let entries = self.shared.ledgers.readable_entries()?;
        let describe = |(id, monitor): (String, Monitor)| {
            let entry = entries
                .iter()
                .rfind(|it| it.session_id == id && it.is_running());
            let since = entry.map_or(SystemTime::now() - monitor.process.age(), |it| it.started);
            let workspace = entry.and_then(|entry| entry.workspace.clone());
            admin::Session {
                workspace_id: workspace.unwrap_or_default().id,
                workspace_name: entry
                    .map(|it| it.workspace_name.clone())
                    .unwrap_or_default(),
                build_id: entry.map(|it| it.build_id.clone()).unwrap_or_default(),
                tenant: entry.map(|it| it.tenant.clone()).unwrap_or_default(),
                phase: "orphaned".into(),
                opened: Some(since.into()),
                phase_since: Some(since.into()),
                processes: family(monitor.process.id.pid)
                    .iter()
                    .map(describe_process)
                    .collect(),
                id,
                ..admin::Session::default()
            }
        };
        Ok(orphans.into_iter().map(describe).collect())
    }

    /// Adds the stacks that can be had without a signal, which would kill a Go program.
    pub async fn dump(&self, id: &str) -> Option<admin::DumpSessionResponse> {
        let session = self.shared.admission.session(id);
        let session = session.filter(|it| self.tenant.administers(&it.tenant.name))?;
        let (processes, socket) = (
            blocking(|| processes(&session)),
            self.shared.context.data.pprof_socket(),
        );
        let (mut owner, mut all) = (0, Vec::new());
        let is_own = |pid| {
            owner = pid;
            processes.iter().any(|process| process.id.pid == pid)
        };
        let mut goroutines = pprof::goroutines(&socket, is_own).await.ok();
        for process in &processes {
            let mut add = |source: &str, text: String| {
                let text = session.reporter.mask(&text).into_owned();
                all.push(admin::Stacks {
                    pid: process.id.pid,
                    name: process.name.clone(),
                    source: source.into(),
                    text,
                });
            };
            if let Some(goroutines) = goroutines.take_if(|_| owner == process.id.pid) {
                add("pprof", goroutines);
            }
            add("kernel", blocking(|| stacks::in_kernel(process)));
        }
        Some(admin::DumpSessionResponse {
            session: Some(describe(&session, &processes)),
            stacks: all,
        })
    }
}

fn processes(session: &Session) -> Vec<Process> {
    let monitors = session.reporter.status().monitors.clone();
    monitors.into_iter().flat_map(family).collect()
}

fn family(monitor: i32) -> Vec<Process> {
    Process::read(monitor)
        .into_iter()
        .chain(tree::descendants(monitor).unwrap_or_default())
        .collect()
}

fn describe(session: &Session, processes: &[Process]) -> admin::Session {
    let status = session.reporter.status().clone();
    let metadata = session.metadata.lock().clone().unwrap_or_default();
    admin::Session {
        id: session.id.clone(),
        tenant: session.tenant.name.clone(),
        workspace_id: metadata.workspace_id,
        workspace_name: metadata.workspace_name,
        build_id: metadata.workspace_build_id,
        phase: status.phase.name(),
        opened: Some(session.opened.into()),
        phase_since: Some(status.phase_since.into()),
        last_output: status.last_output,
        last_output_at: status.last_output_at.map(Into::into),
        processes: processes.iter().map(describe_process).collect(),
    }
}

fn describe_process(process: &Process) -> admin::Process {
    admin::Process {
        pid: process.id.pid,
        parent_pid: process.parent,
        name: process.name.clone(),
        state: process.state.into(),
        resident_bytes: process.resident_bytes,
        peak_bytes: process.peak_bytes,
        age_seconds: process.age().as_secs(),
    }
}
