//! Keeps a client on its run: after a lost call, the next goes on where that one stopped.

use std::{error::Error, time::Duration};

use tokio::{
    sync::watch,
    time::{Instant, sleep},
};
use tonic::{Code, Status, Streaming};

use super::{
    bearer::Service,
    call::{self, Sent},
};
use crate::{
    limits,
    proto::{
        AttachRequest, Log, LogLevel, Metadata, Response, request, response,
        runs::{GetRunRequest, Run, runs_client::RunsClient},
    },
};

const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// A daemon accepts a call before it looks for the run. One that stays open so long has found it.
const SILENT_BUT_ATTACHED: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct RunHandle {
    pub service: Service,
    pub id: String,
    pub sent: watch::Receiver<Sent>,
}

/// A run's responses, each once and in order, with notices of its own that have no number.
pub struct Follower {
    run: RunHandle,
    after: i64,
    /// `None` while the call is lost.
    responses: Option<Streaming<Response>>,
    /// Since when no call has reached the run.
    lost_since: Option<Instant>,
}

impl RunHandle {
    /// `None` if the daemon has no such run. It fails for one that some other build began.
    pub async fn look_up(&self) -> Result<Option<Run>, Status> {
        let request = GetRunRequest {
            id: self.id.clone(),
        };
        let run = match RunsClient::new(self.service.clone()).get_run(request).await {
            Err(status) if status.code() == Code::NotFound => return Ok(None),
            found => found?.into_inner().run.unwrap_or_default(),
        };
        let sent = self.sent.borrow();
        sent.requests
            .iter()
            .try_for_each(|it| check_part_of(&run, it))?;
        Ok(Some(run))
    }

    pub fn attach_request(&self, after: i64) -> request::Type {
        request::Type::Attach(AttachRequest {
            run_id: self.id.clone(),
            after_sequence: after,
        })
    }

    async fn reattach(&self, after: i64) -> Result<Streaming<Response>, Status> {
        let attach = self.attach_request(after);
        let run = self.look_up().await?;
        let begins = matches!(
            self.sent.borrow().requests.first(),
            Some(request::Type::Config(_))
        );
        let (attach, received) = match run {
            // The Config never arrived.
            None if begins && after == 0 => (None, 0),
            run => (Some(attach), run.map_or(i64::MAX, |run| run.requests)),
        };
        let opened = call::open(self.service.clone(), attach, self.sent.clone(), received);
        Ok(opened.await?.0)
    }
}

impl Follower {
    pub fn new(run: RunHandle, after: i64, responses: Streaming<Response>) -> Self {
        Self {
            run,
            after,
            responses: Some(responses),
            lost_since: None,
        }
    }

    pub async fn next(&mut self) -> Result<Option<Response>, Status> {
        loop {
            let status = match self.read().await {
                Err(status) if is_lost(&status) || status.code() == Code::AlreadyExists => status,
                end_or_response => return end_or_response,
            };
            self.responses = None;
            match self.lost_since {
                Some(since) if since.elapsed() > limits::CLIENT_REATTACH => return Err(status),
                Some(_) => {}
                None => {
                    self.lost_since = Some(Instant::now());
                    return Ok(Some(notice(&status)));
                }
            }
        }
    }

    async fn read(&mut self) -> Result<Option<Response>, Status> {
        let responses = match &mut self.responses {
            Some(responses) => responses,
            None => {
                let lost_for = self.lost_since.map(|it| it.elapsed()).unwrap_or_default();
                sleep(lost_for.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)).await;
                self.responses.insert(self.run.reattach(self.after).await?)
            }
        };
        let (began, read) = (Instant::now(), responses.message().await);
        if read.is_ok() || began.elapsed() > SILENT_BUT_ATTACHED {
            self.lost_since = None;
        }
        if let Ok(Some(response)) = &read {
            self.after = response.sequence;
        }
        read
    }
}

fn notice(status: &Status) -> Response {
    let text = match status.code() {
        Code::AlreadyExists => "The run exists already; attaching to it".into(),
        _ if status.source().is_some() => {
            "Lost the connection to the daemon; attaching again".into()
        }
        _ => format!(
            "The daemon ended the call ({}); attaching again",
            status.message()
        ),
    };
    Response {
        r#type: Some(response::Type::Log(Log::new(LogLevel::Warn, text))),
        sequence: 0,
    }
}

/// Fails for a request that cannot be of the build that began the run.
pub fn check_part_of(run: &Run, request: &request::Type) -> Result<(), Status> {
    let of_build = |metadata: &Option<Metadata>| match metadata {
        _ if run.workspace_id.is_empty() => None,
        Some(ours) if ours.workspace_id == run.workspace_id => {
            (ours.workspace_transition != run.transition).then_some("for another transition")
        }
        _ => Some("for another workspace"),
    };
    let difference = match request {
        request::Type::Config(config) if config.state_sha256() != run.state_sha256 => {
            Some("from another state; its result may have been stored since")
        }
        request::Type::Plan(plan) => of_build(&plan.metadata),
        request::Type::Apply(apply) => of_build(&apply.metadata),
        _ => None,
    };
    difference.map_or(Ok(()), |difference| {
        let problem = format!(
            "the run {:?} exists already, and began {difference}",
            run.id
        );
        Err(Status::invalid_argument(problem))
    })
}

/// Only an error of the transport has a source.
pub fn is_lost(status: &Status) -> bool {
    status.source().is_some() || status.code() == Code::Unavailable
}
