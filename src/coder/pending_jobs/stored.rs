//! What is stored about a job: enough for another run of the daemon to report it.

use std::{
    io,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use serde::{Deserialize, Serialize};

use crate::{
    coder::outcome::Kind,
    proto::coderd::{CompletedJob, FailedJob, completed_job},
};

const VERSION: u32 = 1;

/// The server fails a job after this long without an update, and does not tell the daemon.
const REAPED_AFTER: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StoredJob {
    version: u32,
    #[serde(flatten)]
    pub owner: Owner,
    pub job_id: String,
    pub kind: Kind,
    /// Finds the apply in the recovery store. Empty for other jobs.
    pub build_id: String,
    /// A build's `WorkspaceTransition`. A job of the first release has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub transition: Option<i32>,
    /// The recovery record that holds the result's state, if there is one.
    pub recovery_id: String,
    #[serde(flatten)]
    pub contact: Contact,
    pub progress: Progress,
}

/// The server lets only the daemon that acquired a job report it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Owner {
    /// Scheme, host and port.
    pub server: String,
    pub daemon: String,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Progress {
    /// Nothing can have changed yet.
    Started,
    /// Holds the part of the result that came from the plan.
    Applying(#[serde(with = "protobuf")] completed_job::WorkspaceBuild),
    Completed(#[serde(with = "protobuf")] CompletedJob),
    Failed(#[serde(with = "protobuf")] FailedJob),
}

impl StoredJob {
    pub fn new(owner: Owner, job_id: String, kind: Kind, build_id: String) -> Self {
        Self {
            version: VERSION,
            owner,
            job_id,
            kind,
            build_id,
            transition: None,
            recovery_id: String::new(),
            contact: Contact::at(SystemTime::now()),
            progress: Progress::Started,
        }
    }

    /// A build's session is a run, so that its log outlives the daemon.
    pub fn run_id(&self) -> String {
        format!("coder-job-{}", self.job_id)
    }

    pub fn parse(json: &[u8]) -> io::Result<Self> {
        #[derive(Deserialize)]
        struct Versioned {
            version: u32,
        }
        match serde_json::from_slice::<Versioned>(json)?.version {
            VERSION => Ok(serde_json::from_slice(json)?),
            other => Err(io::Error::other(format!(
                "it has version {other}, and this provisionerd reads only version {VERSION}"
            ))),
        }
    }
}

/// Whether the server may have given the job up. Wall-clock time also counts restarts and suspends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Contact {
    /// When the latest update that the server acknowledged was sent, in Unix seconds.
    pub acknowledged_at: u64,
    /// Whether an earlier gap was too long. Updates succeed after the job was reaped, too.
    lapsed: bool,
}

impl Contact {
    fn at(time: SystemTime) -> Self {
        Self {
            acknowledged_at: seconds(time),
            lapsed: false,
        }
    }

    pub fn acknowledge(&mut self, sent: SystemTime, now: SystemTime) {
        self.lapsed = self.has_lapsed(now);
        self.acknowledged_at = seconds(sent);
    }

    pub fn has_lapsed(&self, now: SystemTime) -> bool {
        self.lapsed || seconds(now).saturating_sub(self.acknowledged_at) >= REAPED_AFTER.as_secs()
    }
}

fn seconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).map_or(0, |d| d.as_secs())
}

/// A message as the base64 of its wire form.
mod protobuf {
    use base64::{Engine, prelude::BASE64_STANDARD};
    use prost::Message;
    use serde::{Deserialize, Deserializer, Serializer, de::Error};

    pub fn serialize<S: Serializer>(message: &impl Message, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(&BASE64_STANDARD.encode(message.encode_to_vec()))
    }

    pub fn deserialize<'de, D: Deserializer<'de>, M: Message + Default>(
        from: D,
    ) -> Result<M, D::Error> {
        let bytes = BASE64_STANDARD.decode(String::deserialize(from)?);
        M::decode(&bytes.map_err(Error::custom)?[..]).map_err(Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::coder::outcome::state_of_completed;

    fn stored(step: &str) -> Vec<u8> {
        let root = env!("CARGO_MANIFEST_DIR");
        fs_err::read(format!(
            "{root}/testdata/formats/bec4c19/coder-job-v1/{step}.json"
        ))
        .unwrap()
    }

    #[test]
    fn version_1_is_read_and_written_unchanged() {
        for step in ["started", "applying", "completed", "failed"] {
            let job = StoredJob::parse(&stored(step)).unwrap();
            match (step, &job.progress) {
                ("started", Progress::Started) => {}
                ("applying", Progress::Applying(build)) => assert_eq!(build.modules[0].key, "m"),
                ("completed", Progress::Completed(job)) => {
                    assert_eq!(state_of_completed(job), "{}")
                }
                ("failed", Progress::Failed(job)) => assert_eq!(job.error, "no"),
                other => panic!("{other:?}"),
            }
            let original: serde_json::Value = serde_json::from_slice(&stored(step)).unwrap();
            assert_eq!(serde_json::to_value(job).unwrap(), original);
        }
    }

    #[test]
    fn a_later_version_is_named() {
        let error = StoredJob::parse(br#"{"version":2}"#).unwrap_err();
        assert!(error.to_string().starts_with("it has version 2,"));
    }

    #[test]
    fn a_gap_of_five_minutes_is_never_forgotten() {
        let at = |seconds| UNIX_EPOCH + Duration::from_secs(seconds);
        let mut contact = Contact::at(at(1000));
        assert!(!contact.has_lapsed(at(0)) && !contact.has_lapsed(at(1299)));
        assert!(contact.has_lapsed(at(1300)));
        contact.acknowledge(at(1290), at(1299));
        assert!(!contact.has_lapsed(at(1500)));
        contact.acknowledge(at(1580), at(1590));
        assert!(contact.has_lapsed(at(1591)));
    }
}
