//! Shows an operator what the sessions are doing.

use super::{entry::Session, error::SessionError, sessions::Sessions};
use crate::{
    coder_provider::pprof,
    process::{
        stacks,
        tree::{self, Process},
    },
    proto::admin,
    task::blocking,
};

impl Sessions {
    /// Oldest first.
    pub fn list(&self) -> Vec<admin::Session> {
        let mut sessions = self.shared.admission.sessions();
        sessions.sort_by_key(|session| session.opened);
        blocking(|| {
            sessions
                .iter()
                .map(|session| describe(session, &processes(session)))
                .collect()
        })
    }

    /// Returns whether there is such a session. The id may also be that of the recovery record of
    /// an apply which has outlived its daemon.
    pub fn cancel(&self, id: &str) -> bool {
        let session = self.shared.admission.session(id);
        let ours = session.inspect(|session| session.end(SessionError::CancelledByOperator));
        ours.is_some()
            || self.interrupt_where(|record| record.id() == id || record.intent.session_id == id)
    }

    /// Adds the stacks that can be had without a signal, which would kill a Go program.
    pub async fn dump(&self, id: &str) -> Option<admin::DumpSessionResponse> {
        let session = self.shared.admission.session(id)?;
        let (processes, socket) = (
            blocking(|| processes(&session)),
            self.shared.context.data.pprof_socket(),
        );
        let (owner, mut all) = (pprof::owner(&socket), Vec::new());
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
            if owner == Some(process.id.pid)
                && let Ok(goroutines) = pprof::goroutines(&socket).await
            {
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
    monitors
        .into_iter()
        .flat_map(|monitor| {
            Process::read(monitor)
                .into_iter()
                .chain(tree::descendants(monitor))
        })
        .collect()
}

fn describe(session: &Session, processes: &[Process]) -> admin::Session {
    let status = session.reporter.status().clone();
    let metadata = session.metadata.lock().clone().unwrap_or_default();
    let describe_process = |process: &Process| admin::Process {
        pid: process.id.pid,
        parent_pid: process.parent,
        name: process.name.clone(),
        state: process.state.into(),
        resident_bytes: process.resident_bytes,
        peak_bytes: process.peak_bytes,
        age_seconds: process.age().as_secs(),
    };
    admin::Session {
        id: session.id.clone(),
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
