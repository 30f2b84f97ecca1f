//! The client's end of a session.

use std::time::Duration;

use futures_util::stream::{self, BoxStream, StreamExt, TryStreamExt};
use tokio::sync::watch;
use tonic::{Code, Status};

use super::{
    bearer::Service,
    call::{self, Sent},
    run::{Follower, RunHandle, check_part_of},
    understood::Understood,
};
use crate::proto::{
    AcknowledgeRequest, AttachRequest, CancelRequest, Config, Response, request, response,
    runs::Run, understood,
};

const POLL: Duration = Duration::from_millis(20);

/// Dropping it resets the call, which cancels whatever still runs unless the session is a run.
pub struct Session {
    responses: BoxStream<'static, Result<Response, Status>>,
    sent: watch::Sender<Sent>,
    understood: Understood,
    run: Option<RunHandle>,
    /// The run that had its id already.
    joined: Option<Run>,
}

impl Session {
    pub(super) async fn open(service: Service, config: Config) -> Result<Self, Status> {
        let run_id = config.run_id.clone();
        let config = request::Type::Config(config);
        let needed = understood::used_by(&config);
        // A server need not answer the call before it has the first message.
        let sent = Sent {
            requests: vec![config],
            is_closed: false,
        };
        let session = Self::begin(service, run_id, None, sent).await?;
        session.understood.require(&needed)?;
        Ok(session)
    }

    /// Follows a run, and sends it nothing.
    pub(super) async fn follow(service: Service, attach: AttachRequest) -> Result<Self, Status> {
        let sent = Sent {
            requests: Vec::new(),
            is_closed: true,
        };
        Self::begin(service, attach.run_id, Some(attach.after_sequence), sent).await
    }

    /// `after` is where a follower begins.
    async fn begin(
        service: Service,
        run_id: String,
        after: Option<i64>,
        sent: Sent,
    ) -> Result<Self, Status> {
        let (sent, outgoing) = watch::channel(sent);
        let run = (!run_id.is_empty()).then(|| RunHandle {
            service: service.clone(),
            id: run_id,
            sent: outgoing.clone(),
        });
        // A daemon that is busy or draining would refuse the Config, but lets a call attach.
        let joined = match (&run, after) {
            (Some(run), None) => match run.look_up().await {
                Err(status) if status.code() == Code::Unimplemented => None,
                found => found?,
            },
            _ => None,
        };
        let attaches = after.is_some() || joined.is_some();
        let (after, received) = (
            after.unwrap_or(0),
            joined.as_ref().map_or(0, |it| it.requests),
        );
        let attach = run
            .as_ref()
            .filter(|_| attaches)
            .map(|run| run.attach_request(after));
        let (responses, understood) = call::open(service, attach, outgoing, received).await?;
        let responses = match &run {
            Some(run) => {
                let next = |mut follower: Follower| async {
                    Ok(follower.next().await?.map(|response| (response, follower)))
                };
                stream::try_unfold(Follower::new(run.clone(), after, responses), next).boxed()
            }
            None => responses.boxed(),
        };
        Ok(Self {
            responses,
            sent,
            understood,
            run,
            joined,
        })
    }

    pub fn is_run(&self) -> bool {
        self.run.is_some()
    }

    pub fn has_joined(&self) -> bool {
        self.joined.is_some()
    }

    /// Whether another client has sent the run requests beyond this one's.
    pub async fn is_behind(&self) -> Result<bool, Status> {
        let Some(run) = &self.run else {
            return Ok(false);
        };
        let found = run.look_up().await?;
        Ok(found.is_some_and(|run| run.requests > self.counted_requests()))
    }

    fn counted_requests(&self) -> i64 {
        let sent = self.sent.borrow();
        let counted = sent.requests.iter().filter(|it| call::is_counted(it));
        counted.count() as i64
    }

    /// Sends a request, unless [`Self::check`] fails.
    pub fn send(&self, request: request::Type) -> Result<(), Status> {
        self.check(&request)?;
        self.queue(request);
        Ok(())
    }

    /// Fails if the daemon would ignore a part of the request, or the run is another build's.
    pub fn check(&self, request: &request::Type) -> Result<(), Status> {
        if let Some(run) = &self.joined {
            check_part_of(run, request)?;
        }
        self.understood.require(&understood::used_by(request))
    }

    /// In a run, no request may follow: a call that takes a lost one's place repeats this.
    pub fn cancel(&self) {
        self.queue(request::Type::Cancel(CancelRequest {}));
    }

    /// The same holds for this.
    pub fn acknowledge(&self) {
        self.queue(request::Type::Acknowledge(AcknowledgeRequest {}));
    }

    /// A field is named as in `PlanRequest.describe`.
    pub fn understands(&self, field: &str) -> bool {
        self.understood.includes(field)
    }

    /// If the call has ended, the request is lost and `next` says why.
    fn queue(&self, request: request::Type) {
        self.sent.send_modify(|sent| sent.requests.push(request));
    }

    /// The next reply, or `None` once the daemon has ended the call. It is cancel safe.
    pub async fn next(&mut self) -> Result<Option<response::Type>, Status> {
        while let Some(response) = self.next_numbered().await? {
            if response.r#type.is_some() {
                return Ok(response.r#type);
            }
        }
        Ok(None)
    }

    pub async fn next_numbered(&mut self) -> Result<Option<Response>, Status> {
        self.responses.try_next().await
    }

    /// Says that no more requests follow. Replies still arrive.
    pub fn close(&mut self) {
        self.sent.send_modify(|sent| sent.is_closed = true);
    }

    /// Closes a run, and leaves it once the daemon has all its requests or the run has ended.
    pub async fn detach(&mut self) -> Result<Run, Status> {
        self.close();
        let run = (self.run.clone()).ok_or_else(|| Status::internal("the session is no run"))?;
        let sent = self.counted_requests();
        loop {
            let read = async {
                while self.next_numbered().await?.is_some() {}
                Ok::<_, Status>(())
            };
            let read = tokio::time::timeout(POLL, read).await;
            match (run.look_up().await, read) {
                (Ok(Some(run)), _) if run.requests >= sent || run.ended.is_some() => {
                    return Ok(run);
                }
                (_, Ok(Err(status))) | (Err(status), Ok(Ok(()))) => return Err(status),
                (_, Ok(Ok(()))) => return Err(Status::not_found("the run has been removed")),
                (_, Err(_still_open)) => {}
            }
        }
    }
}
