//! A blocking client for one Session call.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use futures_util::{StreamExt, stream};
use http_body_util::{BodyStream, StreamBody};
use hyper_util::rt::TokioIo;
use tokio::sync::mpsc;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{
    Status, Streaming,
    body::Body,
    transport::{Channel, Endpoint},
};
use tower::ServiceExt;

use super::{proto::provisioner_client::ProvisionerClient, *};

/// Dropping it resets the call.
pub struct Session {
    responses: Streaming<proto::Response>,
    requests: Option<mpsc::UnboundedSender<proto::Request>>,
    is_closed: Arc<AtomicBool>,
    /// Every log that has been read.
    pub logs: Vec<Log>,
    /// The number of every response that has been read.
    pub sequences: Vec<i64>,
}

pub struct Built {
    pub plan: PlanComplete,
    pub apply: ApplyComplete,
    pub logs: Vec<Log>,
}

/// A connection without TLS to `unix:PATH` or `HOST:PORT`.
pub fn connect(address: &str) -> Result<Channel, tonic::transport::Error> {
    let Some(path) = address.strip_prefix("unix:").map(PathBuf::from) else {
        return RUNTIME.block_on(Endpoint::new(format!("http://{address}"))?.connect());
    };
    let dial = tower::service_fn(move |_| {
        let path = path.clone();
        async move {
            tokio::net::UnixStream::connect(path)
                .await
                .map(TokioIo::new)
        }
    });
    RUNTIME.block_on(Endpoint::from_static("http://localhost").connect_with_connector(dial))
}

/// tonic queues a clean close for a call that is dropped, and it is a race whether the reset replaces it.
fn reset_unless(is_closed: Arc<AtomicBool>, requests: Body) -> Body {
    let reset = Status::from(h2::Error::from(h2::Reason::CANCEL));
    let end =
        stream::iter([Err(reset)]).filter(move |_| std::future::ready(!is_closed.load(SeqCst)));
    Body::new(StreamBody::new(BodyStream::new(requests).chain(end)))
}

impl Session {
    pub fn open(address: &str) -> Result<Self, Status> {
        Self::open_with(address, usize::MAX, &[])
    }

    /// With a limit on the size of a response, and with headers.
    pub fn open_with(
        address: &str,
        max_response: usize,
        headers: &[(&'static str, &str)],
    ) -> Result<Self, Status> {
        Self::begin(address, max_response, headers, None)
    }

    /// A call that begins with Attach, which even a busy daemon takes.
    #[track_caller]
    pub fn attach(address: &str, run_id: &str, after_sequence: i64) -> Self {
        let attach = Request::Attach(AttachRequest {
            run_id: run_id.into(),
            after_sequence,
        });
        Self::begin(address, usize::MAX, &[], Some(attach)).unwrap()
    }

    fn begin(
        address: &str,
        max_response: usize,
        headers: &[(&'static str, &str)],
        first: Option<Request>,
    ) -> Result<Self, Status> {
        let channel = connect(address).map_err(|error| Status::unavailable(error.to_string()))?;
        let (requests, outgoing) = mpsc::unbounded_channel();
        if first.is_some() {
            requests.send(proto::Request { r#type: first }).unwrap();
        }
        let mut call = tonic::Request::new(UnboundedReceiverStream::new(outgoing));
        for (name, value) in headers {
            call.metadata_mut().insert(*name, value.parse().unwrap());
        }
        let is_closed = Arc::<AtomicBool>::default();
        let channel = channel.map_request(|call: http::Request<Body>| {
            call.map(|requests| reset_unless(Arc::clone(&is_closed), requests))
        });
        let mut client = ProvisionerClient::new(channel).max_decoding_message_size(max_response);
        let responses = RUNTIME.block_on(client.session(call))?.into_inner();
        Ok(Self {
            requests: Some(requests),
            is_closed,
            responses,
            logs: Vec::new(),
            sequences: Vec::new(),
        })
    }

    pub fn send(&self, request: impl Into<Option<Request>>) {
        // If the call is over, the next read says why.
        let _ = self.requests.as_ref().unwrap().send(proto::Request {
            r#type: request.into(),
        });
    }

    pub fn cancel(&self) {
        self.send(Request::Cancel(CancelRequest {}));
    }

    /// The next response of any kind.
    #[track_caller]
    pub fn next(&mut self) -> Result<Option<Response>, Status> {
        let next = RUNTIME
            .block_on(async { tokio::time::timeout(PATIENCE, self.responses.message()).await });
        let response = next
            .unwrap_or_else(|_| panic!("the session hangs after:\n{}", self.log_end()))?
            .inspect(|it| self.sequences.push(it.sequence))
            .map(|it| it.r#type.unwrap());
        if let Some(Response::Log(log)) = &response {
            self.logs.push(log.clone());
        }
        Ok(response)
    }

    /// The next response that is not a log.
    #[track_caller]
    pub fn reply(&mut self) -> Result<Option<Response>, Status> {
        loop {
            match self.next() {
                Ok(Some(Response::Log(_))) => {}
                other => return other,
            }
        }
    }

    /// Reads until a log has this part, which may have happened already.
    #[track_caller]
    pub fn wait_for_log(&mut self, part: &str) -> Log {
        let mut found = self
            .logs
            .iter()
            .find(|log| log.output.contains(part))
            .cloned();
        // Heartbeats would keep every single read short.
        let deadline = Instant::now() + PATIENCE;
        while found.is_none() {
            assert!(
                Instant::now() < deadline,
                "no log has {part:?}:\n{}",
                self.log_end()
            );
            match self.next() {
                Ok(Some(Response::Log(log))) => {
                    found = Some(log).filter(|log| log.output.contains(part))
                }
                other => panic!(
                    "got {other:?} before a log with {part:?}, after:\n{}",
                    self.log_end()
                ),
            }
        }
        found.unwrap()
    }

    #[track_caller]
    pub fn parse(&mut self) -> ParseComplete {
        self.send(Request::Parse(ParseRequest {}));
        match self.reply() {
            Ok(Some(Response::Parse(complete))) => complete,
            other => panic!("got {other:?} instead of ParseComplete"),
        }
    }

    #[track_caller]
    pub fn plan(&mut self, request: PlanRequest) -> PlanComplete {
        self.send(Request::Plan(request));
        self.planned()
    }

    #[track_caller]
    pub fn planned(&mut self) -> PlanComplete {
        match self.reply() {
            Ok(Some(Response::Plan(complete))) => complete,
            other => panic!(
                "got {other:?} instead of PlanComplete, after:\n{}",
                self.log_end()
            ),
        }
    }

    /// Plans, which must succeed, and sends Apply.
    #[track_caller]
    pub fn begin_apply(&mut self, request: PlanRequest) -> PlanComplete {
        let metadata = request.metadata.clone();
        let plan = self.plan(request);
        assert_eq!(plan.error, "", "{}", self.log_end());
        self.send(Request::Apply(ApplyRequest {
            metadata,
            ..ApplyRequest::default()
        }));
        plan
    }

    #[track_caller]
    pub fn applied(&mut self) -> ApplyComplete {
        match self.reply() {
            Ok(Some(Response::Apply(complete))) => complete,
            other => panic!(
                "got {other:?} instead of ApplyComplete, after:\n{}",
                self.log_end()
            ),
        }
    }

    /// Plan, Apply, an acknowledgement and a clean close, all of which must succeed.
    #[track_caller]
    pub fn build(mut self, request: PlanRequest) -> Built {
        let (plan, apply) = (self.begin_apply(request), self.applied());
        assert_eq!(apply.error, "", "{}", self.log_end());
        self.confirm();
        Built {
            plan,
            apply,
            logs: self.logs,
        }
    }

    /// Acknowledges a result, and closes.
    #[track_caller]
    pub fn confirm(&mut self) {
        self.send(Request::Acknowledge(AcknowledgeRequest {}));
        self.close().unwrap();
    }

    pub fn close_sending(&mut self) {
        self.is_closed.store(true, SeqCst);
        self.requests = None;
    }

    /// Closes the sending side and reads to the end of the call.
    #[track_caller]
    pub fn close(&mut self) -> Result<(), Status> {
        self.close_sending();
        self.reply()
            .map(|reply| assert!(reply.is_none(), "an unread reply: {reply:?}"))
    }

    /// The logs so far, a line each.
    pub fn text(&self) -> String {
        text_of(&self.logs)
    }

    fn log_end(&self) -> String {
        text_of(&self.logs[self.logs.len().saturating_sub(30)..])
            .chars()
            .take(6000)
            .collect()
    }
}

impl Built {
    pub fn text(&self) -> String {
        text_of(&self.logs)
    }
}

fn text_of(logs: &[Log]) -> String {
    logs.iter()
        .flat_map(|log| [log.output.as_str(), "\n"])
        .collect()
}
