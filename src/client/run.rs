//! Keeps a client on its run: after a lost call, the next goes on where that one stopped.

use std::{error::Error, time::Duration};

use backon::{ExponentialBuilder, Retryable};
use tokio::sync::watch;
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
        }
    }

    pub async fn next(&mut self) -> Result<Option<Response>, Status> {
        let responses = match &mut self.responses {
            Some(responses) => responses,
            None => self
                .responses
                .insert(reattach(&self.run, self.after).await?),
        };
        let notice = match responses.message().await {
            Err(status) if status.code() == Code::AlreadyExists => {
                "The run exists already; attaching to it"
            }
            Err(status) if is_lost(&status) => "Lost the connection to the daemon; attaching again",
            Ok(Some(response)) => {
                self.after = response.sequence;
                return Ok(Some(response));
            }
            end => return end,
        };
        self.responses = None;
        Ok(Some(Response {
            r#type: Some(response::Type::Log(Log::new(LogLevel::Warn, notice))),
            sequence: 0,
        }))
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

async fn reattach(run: &RunHandle, after: i64) -> Result<Streaming<Response>, Status> {
    let pauses = ExponentialBuilder::new()
        .with_min_delay(Duration::from_millis(50))
        .with_max_delay(Duration::from_secs(2))
        .with_total_delay(Some(limits::CLIENT_REATTACH))
        .without_max_times();
    tokio::time::sleep(Duration::from_millis(50)).await;
    (|| run.reattach(after))
        .retry(pauses)
        .sleep(tokio::time::sleep)
        .when(is_lost)
        .await
}

/// Only an error of the transport has a source.
fn is_lost(status: &Status) -> bool {
    status.source().is_some() || status.code() == Code::Unavailable
}
