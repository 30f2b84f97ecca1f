//! `provisioner.Provisioner/Session`: carries one session's requests and events over gRPC.

use std::{
    collections::{BTreeMap, VecDeque},
    pin::Pin,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures_util::stream::{self, BoxStream, Peekable, StreamExt, TryStreamExt};
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Request, Response, Status, Streaming};

use super::inbound::Inbound;
use crate::{
    limits,
    proto::{self, provisioner_server::Provisioner, response, understood},
    session::{Caller, Events, Refused, Requests, SessionError, Sessions},
};

/// Some clients that give up on a call close their side first and reset it a moment later.
const RESET_LAG: Duration = Duration::from_millis(5);

pub struct SessionService(Sessions);

impl SessionService {
    pub fn new(sessions: Sessions) -> Self {
        Self(sessions)
    }
}

#[tonic::async_trait]
impl Provisioner for SessionService {
    type SessionStream = BoxStream<'static, Result<proto::Response, Status>>;

    async fn session(
        &self,
        request: Request<Streaming<proto::Request>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        self.0.check_room()?;
        let call = stream::once(Call::begin(self.0.clone(), request));
        let responses = call.map_ok(|call| stream::unfold(call, Call::next));
        Ok(understood::announced(responses.try_flatten().boxed()))
    }
}

fn trace_context<T>(request: &Request<T>) -> BTreeMap<String, String> {
    let header = |name: &str| {
        let value = request.metadata().get(name)?.to_str().ok()?;
        Some((name.to_owned(), value.to_owned()))
    };
    let names = ["traceparent", "tracestate", "baggage"];
    names.into_iter().filter_map(header).collect()
}

async fn receive(
    mut messages: Peekable<Streaming<proto::Request>>,
    inbound: Inbound,
    mut requests: Requests,
    unreadable: Arc<OnceLock<Status>>,
) {
    loop {
        match messages.try_next().await {
            Ok(Some(request)) => requests.send(request.r#type),
            Ok(None) if inbound.is_broken() => return,
            Ok(None) => {
                requests.close();
                return tokio::time::sleep(RESET_LAG).await;
            }
            Err(status) => {
                unreadable.get_or_init(|| explain(status));
                return;
            }
        }
    }
}

fn explain(status: Status) -> Status {
    match status.code() {
        Code::OutOfRange => {
            Status::resource_exhausted(format!("{}; see --max-message-size", status.message()))
        }
        _ => status,
    }
}

/// The sending side of a call. Dropping it cancels the session.
struct Call {
    events: Events,
    ready: VecDeque<response::Type>,
    /// Why a request could not be read.
    unreadable: Arc<OnceLock<Status>>,
    receiver: AbortOnDropHandle<()>,
}

impl Call {
    /// Opens the session once the first request begins to arrive. A silent call thus takes no
    /// place, and a large message is never read without one.
    async fn begin(
        sessions: Sessions,
        request: Request<Streaming<proto::Request>>,
    ) -> Result<Self, Status> {
        let trace_context = trace_context(&request);
        let inbound: Inbound = request.extensions().get().cloned().unwrap_or_default();
        let mut messages = request.into_inner().peekable();
        let first = Pin::new(&mut messages).peek();
        tokio::select! {
            _ = first => {}
            () = inbound.begun() => {}
            cause = sessions.give_up_on_silence() => return Err(cause.into()),
        }
        let (requests, events) = sessions.open(Caller::Client, &trace_context)?;
        let unreadable = Arc::default();
        let receiver = tokio::spawn(receive(
            messages,
            inbound,
            requests,
            Arc::clone(&unreadable),
        ));
        Ok(Self {
            events,
            ready: VecDeque::new(),
            unreadable,
            receiver: AbortOnDropHandle::new(receiver),
        })
    }

    async fn next(mut self) -> Option<(Result<proto::Response, Status>, Self)> {
        if self.ready.is_empty() {
            match self.events.next().await {
                Some(Ok(response)) => self.prepare(response),
                Some(Err(error)) => {
                    self.end().await;
                    let status = self.unreadable.get().cloned();
                    return Some((Err(status.unwrap_or_else(|| error.into())), self));
                }
                None => {
                    self.end().await;
                    return None;
                }
            }
        }
        Some((Ok(self.ready.pop_front()?.into()), self))
    }

    async fn end(&mut self) {
        if self.events.confirmation().awaits_end_of_call() {
            // The receiver ends once a reset has had its time to follow the close.
            let _ = (&mut self.receiver).await;
            self.events.confirmation().call_ended();
        }
    }

    fn prepare(&mut self, mut response: response::Type) {
        let is_large = matches!(response, response::Type::Plan(_))
            && response.encoded_len() > limits::INLINE_PLAN;
        if let response::Type::Plan(plan) = &mut response
            && is_large
            && !plan.module_files.is_empty()
        {
            let (upload, pieces) = proto::chunks(&std::mem::take(&mut plan.module_files));
            plan.module_files_hash = upload.data_hash.clone();
            self.ready.push_back(response::Type::DataUpload(upload));
            self.ready
                .extend(pieces.into_iter().map(response::Type::ChunkPiece));
        }
        self.ready.push_back(response);
    }
}

impl From<Refused> for Status {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::Busy => Self::resource_exhausted(refused.to_string()),
            Refused::Draining => Self::unavailable(refused.to_string()),
        }
    }
}

impl From<SessionError> for Status {
    fn from(error: SessionError) -> Self {
        use SessionError::*;
        let code = match &error {
            BadConfig(_) | ConfigNeeded | SecondConfig | EmptyRequest => Code::InvalidArgument,
            Archive(error) if error.is_io() => Code::Internal,
            Archive(_) => Code::InvalidArgument,
            PlanNeeded | Unlock(_) => Code::FailedPrecondition,
            TooFarAhead(_) | QueueTooLarge => Code::ResourceExhausted,
            Idle(_) | NoConfig(_) => Code::DeadlineExceeded,
            CancelledInQueue | CancelledByOperator | Disconnected => Code::Cancelled,
            ShuttingDown => Code::Unavailable,
            Panicked => Code::Internal,
        };
        Self::new(code, error.to_string())
    }
}
