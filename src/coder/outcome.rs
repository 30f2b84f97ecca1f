//! How a job ended, as a message that the server will accept.

use std::{fmt::Display, path::Path};

use bytes::Bytes;
use prost::Message;
use serde::{Deserialize, Serialize};

use super::{log_batch::storable, transfer::Upload};
use crate::{
    coder_provider::error_codes::CODES,
    limits,
    proto::{
        Timing,
        coderd::{CompletedJob, FailedJob, acquired_job, completed_job, failed_job},
    },
};

const LONGEST_ERROR: usize = 16 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    WorkspaceBuild,
    TemplateImport,
    TemplateDryRun,
    Unknown,
}

impl Kind {
    pub fn of(job: Option<&acquired_job::Type>) -> Self {
        match job {
            Some(acquired_job::Type::WorkspaceBuild(_)) => Self::WorkspaceBuild,
            Some(acquired_job::Type::TemplateImport(_)) => Self::TemplateImport,
            Some(acquired_job::Type::TemplateDryRun(_)) => Self::TemplateDryRun,
            None => Self::Unknown,
        }
    }
}

pub type Outcome = Result<completed_job::Type, JobFailure>;

/// Why a job failed, with what its apply left behind.
#[derive(Default)]
pub struct JobFailure {
    pub error: String,
    pub code: &'static str,
    pub state: Bytes,
    pub timings: Vec<Timing>,
}

impl JobFailure {
    pub fn new(error: impl Display) -> Self {
        let error = error.to_string();
        let code = CODES.iter().find(|(phrase, _)| error.contains(phrase));
        Self {
            code: code.map_or("", |(_, code)| code),
            error,
            ..Self::default()
        }
    }

    pub fn canceled() -> Self {
        Self::new("the job was canceled")
    }

    /// A job that a restart would know nothing of must not change anything.
    pub fn unrecorded(cause: std::io::Error) -> Self {
        Self::new(format!("the provisioner cannot record the job: {cause}"))
    }

    pub fn insufficient_quota() -> Self {
        Self {
            code: "INSUFFICIENT_QUOTA",
            ..Self::new("insufficient quota")
        }
    }

    pub fn into_message(self, job_id: &str, kind: Kind) -> FailedJob {
        // An empty text would make the job count as succeeded.
        let error = match &self.error[..self.error.floor_char_boundary(LONGEST_ERROR)] {
            "" => "the job failed without a message".to_owned(),
            error => storable(error),
        };
        let r#type = match kind {
            // Without this variant the server stores no state and notifies nobody.
            Kind::WorkspaceBuild => Some(failed_job::Type::WorkspaceBuild(
                failed_job::WorkspaceBuild {
                    state: self.state,
                    timings: self.timings,
                },
            )),
            Kind::TemplateImport => Some(failed_job::Type::TemplateImport(Default::default())),
            Kind::TemplateDryRun => Some(failed_job::Type::TemplateDryRun(Default::default())),
            Kind::Unknown => None,
        };
        FailedJob {
            job_id: job_id.to_owned(),
            error,
            error_code: self.code.to_owned(),
            r#type,
        }
    }
}

pub fn state_of_completed(job: &CompletedJob) -> Bytes {
    match &job.r#type {
        Some(completed_job::Type::WorkspaceBuild(build)) => build.state.clone(),
        _ => Bytes::new(),
    }
}

/// Takes the module files out of an import that is too large with them and fits without.
pub fn detach_modules(job: &mut CompletedJob) -> Option<Upload> {
    if job.encoded_len() <= limits::CODER_MESSAGE {
        return None;
    }
    let Some(completed_job::Type::TemplateImport(import)) = &mut job.r#type else {
        return None;
    };
    let upload = Upload::new(std::mem::take(&mut import.module_files));
    import.module_files_hash = upload.hash.clone();
    (job.encoded_len() <= limits::CODER_MESSAGE).then_some(upload)
}

/// Sheds timings, then most of the error, and last the state, until the message fits.
///
/// Returns whether the state is still in it. If not, the error names `state_file`.
pub fn shrink(job: &mut FailedJob, state_file: Option<&Path>) -> bool {
    let mut excess = job.encoded_len().saturating_sub(limits::CODER_MESSAGE);
    let Some(failed_job::Type::WorkspaceBuild(build)) = &mut job.r#type else {
        return true;
    };
    if excess > 0 {
        let before = build.encoded_len();
        build.timings.clear();
        excess = excess.saturating_sub(before - build.encoded_len());
    }
    let room = job.error.len().saturating_sub(excess);
    let room = job.error.floor_char_boundary(room);
    if room > 0 {
        job.error.truncate(room);
        return true;
    }
    let size = std::mem::take(&mut build.state).len();
    job.error += &format!("; the state has {size} bytes, too many for Coder to accept");
    if let Some(file) = state_file {
        job.error += &format!(", and is kept on the provisioner in {}", file.display());
    }
    false
}

#[cfg(test)]
mod tests {
    use super::*;

    fn failed_build(error: &str, state: usize, timings: usize) -> FailedJob {
        let timing = Timing {
            resource: "r".repeat(100),
            ..Timing::default()
        };
        let failure = JobFailure {
            state: vec![b'x'; state].into(),
            timings: vec![timing; timings],
            ..JobFailure::new(error)
        };
        failure.into_message("job", Kind::WorkspaceBuild)
    }

    #[test]
    fn the_error_is_never_empty_or_unstorable() {
        assert!(!failed_build("", 0, 0).error.is_empty());
        assert_eq!(failed_build("a\0", 0, 0).error, "a\u{fffd}");
        assert!(failed_build(&"€".repeat(1 << 20), 0, 0).error.len() <= LONGEST_ERROR);
    }

    #[test]
    fn phrases_become_codes() {
        let code = |error| failed_build(error, 0, 0).error_code;
        assert_eq!(
            code("x: required template variables need values"),
            "REQUIRED_TEMPLATE_VARIABLES"
        );
        assert_eq!(code("missing parameter a"), "MISSING_TEMPLATE_PARAMETER");
        assert_eq!(code("the cloud says: insufficient quota"), "");
    }

    #[test]
    fn the_state_is_the_last_thing_to_go() {
        let error = "e".repeat(500);
        let mut small = failed_build(&error, 10, 3);
        assert!(shrink(&mut small, None));
        assert_eq!(small, failed_build(&error, 10, 3));

        let mut timed = failed_build(&error, limits::CODER_MESSAGE - 1000, 50);
        assert!(shrink(&mut timed, None));
        assert_eq!(timed, failed_build(&error, limits::CODER_MESSAGE - 1000, 0));

        let mut wordy = failed_build(&error, limits::CODER_MESSAGE - 300, 50);
        assert!(shrink(&mut wordy, None));
        assert!(wordy.encoded_len() <= limits::CODER_MESSAGE && wordy.error.len() > 200);

        let mut huge = failed_build("failed", limits::CODER_MESSAGE, 0);
        assert!(!shrink(&mut huge, Some(Path::new("/data/state"))));
        assert!(huge.encoded_len() < 200 && huge.error.ends_with("in /data/state"));
    }
}
