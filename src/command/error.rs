//! Why an engine's command failed, in words that say what to do about it.

use std::{io, time::Duration};

use super::output::Output;
use crate::{
    coder_provider::error_codes::CODES,
    process::{Exit, Outcome},
    proto::{Diagnostic, ErrorKind, StateLock},
    terraform::{
        busy::unwrap_lines,
        state_lock::{self, Conflict},
    },
    workdir::DataDir,
};

const SANDBOX_ADVICE: &str = "This daemon runs builds in a sandbox, which may be what denied that. Its operator can \
    open a path with --sandbox-read or --sandbox-write, and pass a variable on with --inherit-env";

/// How the engine begins its refusal of a request's `targets` or `replace`.
const BAD_ADDRESS: [&str; 2] = ["Invalid target", "Invalid force-replace address"];

/// These point at a module's block, though it is the module's host that may have failed.
const MODULE_NOT_FETCHED: [&str; 2] = [
    "Error accessing remote module registry",
    "Failed to download module",
];

#[derive(Debug, thiserror::Error)]
pub enum CommandError {
    #[error("the request was canceled")]
    Cancelled,
    #[error("{0}")]
    Failed(String),
    /// The command ran, and did not succeed.
    #[error("{0}")]
    Ended(String, ErrorKind),
    #[error("{command}. {}", explain_conflict(.conflict))]
    Locked {
        command: String,
        conflict: Box<Conflict>,
    },
    #[error("{0}{disk}", disk = if .0.kind() == io::ErrorKind::StorageFull { DataDir::FULL } else { "" })]
    Io(#[from] io::Error),
}

impl CommandError {
    /// The failure of a command that used a backend of this kind.
    pub fn of_command(
        step: &str,
        outcome: &Outcome,
        output: &Output,
        backend: &str,
        disk_full: bool,
        is_sandboxed: bool,
    ) -> Self {
        let mut command = outcome.describe(step);
        let providers_failed = output.errors.contains("Plugin did not respond");
        for provider in &outcome.lost_workers {
            if providers_failed || provider.exit != Exit::Unknown {
                command += &format!("; {provider}");
            }
        }
        if disk_full {
            command.push_str(DataDir::FULL);
        }
        match Self::of_ending(step, command, outcome.error_kind(), output, backend) {
            Self::Ended(text, kind) if is_sandboxed && was_denied(outcome, output) => {
                Self::Ended(format!("{text}. {SANDBOX_ADVICE}"), kind)
            }
            error => error,
        }
    }

    /// Adds what its output says to the words and the kind of a command's end. The words name a full
    /// disk if there was one, as they are all that a record keeps.
    pub fn of_ending(
        step: &str,
        mut command: String,
        kind: ErrorKind,
        output: &Output,
        backend: &str,
    ) -> Self {
        if output.errors.contains("no space left on device") && !command.contains(DataDir::FULL) {
            command.push_str(DataDir::FULL);
        }
        let is_full = command.contains(DataDir::FULL);
        // Coder's clients would turn these phrases into error codes of their own.
        let quotable = |text: &&String| !CODES.iter().any(|(phrase, _)| text.contains(phrase));
        for headline in output.headlines.iter().filter(quotable) {
            command += &format!("; {}", headline.trim_end_matches('.'));
        }
        if state_lock::was_not_released(&output.errors) {
            command.push_str(
                ". The backend may still hold the state lock. Check that no other run uses this state; \
                 the next build names the lock's id, and `provisionerd unlock --id ID TEMPLATE` releases it",
            );
        }
        match Conflict::find(&output.errors, backend) {
            Some(conflict) => Self::Locked {
                command,
                conflict: conflict.into(),
            },
            None => Self::Ended(command, kind_of(step, kind, output, is_full)),
        }
    }

    pub fn kind(&self) -> ErrorKind {
        match self {
            Self::Cancelled => ErrorKind::Cancelled,
            Self::Failed(_) => ErrorKind::Engine,
            Self::Ended(_, kind) => *kind,
            Self::Locked { .. } => ErrorKind::Locked,
            Self::Io(error) if error.kind() == io::ErrorKind::StorageFull => ErrorKind::Limit,
            Self::Io(_) => ErrorKind::Internal,
        }
    }

    pub fn state_lock(&self) -> Option<StateLock> {
        let Self::Locked { conflict, .. } = self else {
            return None;
        };
        let Conflict { id, holder } = &**conflict;
        let mut lock = StateLock {
            id: id.clone().unwrap_or_default(),
            ..StateLock::default()
        };
        if let Some(holder) = holder.clone() {
            (lock.holder, lock.operation, lock.created) =
                (holder.who, holder.operation, holder.since.map(Into::into));
        }
        Some(lock)
    }
}

fn was_denied(outcome: &Outcome, output: &Output) -> bool {
    let errors = unwrap_lines(&format!("{} {}", outcome.command, output.errors)).to_lowercase();
    let signs = ["permission denied", "operation not permitted", "eacces"];
    signs.iter().any(|sign| errors.contains(sign))
}

/// Whose move it is after a command that did not succeed.
fn kind_of(step: &str, of_end: ErrorKind, output: &Output, disk_full: bool) -> ErrorKind {
    let first_error = output.diagnostics.iter().find(|it| it.severity == "error");
    match (of_end, first_error) {
        (ErrorKind::Engine, _) if disk_full => ErrorKind::Limit,
        (ErrorKind::Engine, Some(error)) => kind_of_diagnostic(step, error),
        (kind, _) => kind,
    }
}

fn kind_of_diagnostic(step: &str, error: &Diagnostic) -> ErrorKind {
    let is_among = |starts: &[&str]| starts.iter().any(|it| error.summary.starts_with(it));
    // What a provider says has the address of its resource.
    let is_in_source = step != "apply" && !error.file.is_empty() && error.address.is_empty();
    if is_among(&["Saved plan "]) {
        ErrorKind::Stale
    } else if is_among(&BAD_ADDRESS) || (is_in_source && !is_among(&MODULE_NOT_FETCHED)) {
        ErrorKind::Template
    } else {
        ErrorKind::Engine
    }
}

pub fn explain_conflict(Conflict { id, holder }: &Conflict) -> String {
    let mut text = String::from("The state is locked");
    match holder {
        Some(holder) => {
            text += &format!(" by {} for {}", holder.who, holder.operation);
            if let Some(age) = holder.since.and_then(|since| since.elapsed().ok()) {
                text += &format!(", since {} ago", humantime::format_duration(Duration::from_secs(age.as_secs())));
            }
        }
        None => text.push_str("; the holder and the age are unknown, as this backend and engine describe the asker instead"),
    }
    text + &match id {
        Some(id) => format!(
            ". The lock's id is {id}. If its holder is no longer running, release it with `provisionerd unlock --id {id} TEMPLATE`"
        ),
        None => ". Such a lock has no id to release it by: it ends when its holder's connection to the backend does".into(),
    }
}
