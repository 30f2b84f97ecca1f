//! `provisioner.Provisioner/Session`: carries one session's requests and events over gRPC.

use std::{collections::BTreeMap, pin::Pin, time::Duration};

use futures_util::stream::{self, BoxStream, Peekable, StreamExt, TryStreamExt};
use tokio::time::timeout;
use tokio_util::task::AbortOnDropHandle;
use tonic::{Code, Request, Response, Status, Streaming};

use super::{inbound::Inbound, scoped::Scoped};
use crate::{
    limits,
    proto::{self, AttachRequest, provisioner_server::Provisioner, request, understood},
    session::{Caller, Refused, Requests, Responses, Sessions},
};

/// Some clients that give up on a call close their side first and reset it a moment later.
const RESET_LAG: Duration = Duration::from_millis(5);
/// The same, where mistaking that for a close would end a run before its Apply.
const RESET_LAG_OF_RUN: Duration = Duration::from_millis(250);

pub struct SessionService(pub Scoped);

#[tonic::async_trait]
impl Provisioner for SessionService {
    type SessionStream = BoxStream<'static, Result<proto::Response, Status>>;

    async fn session(
        &self,
        request: Request<Streaming<proto::Request>>,
    ) -> Result<Response<Self::SessionStream>, Status> {
        let sessions = self.0.of(&request)?;
        let mut incoming = Incoming::new(request);
        // A refusal comes ahead of the headers, since gRPC's retry policies apply only then.
        if !sessions.has_room() {
            let attach = timeout(limits::FIRST_REQUEST_WHEN_BUSY, incoming.attach()).await;
            if !matches!(attach, Ok(Some(_))) {
                sessions.check_room()?;
            }
        }
        let call = stream::once(Call::begin(sessions, incoming));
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

/// The receiving side of a call.
struct Incoming {
    trace_context: BTreeMap<String, String>,
    inbound: Inbound,
    messages: Peekable<Streaming<proto::Request>>,
}

impl Incoming {
    fn new(request: Request<Streaming<proto::Request>>) -> Self {
        Self {
            trace_context: trace_context(&request),
            inbound: request.extensions().get().cloned().unwrap_or_default(),
            messages: request.into_inner().peekable(),
        }
    }

    /// The first request, if it is an Attach. One that is too large for that is left unread.
    async fn attach(&mut self) -> Option<AttachRequest> {
        let first = Pin::new(&mut self.messages).peek();
        let first = tokio::select! {
            biased;
            first = first => first?.as_ref().ok()?,
            () = self.inbound.exceeds_an_attach() => return None,
        };
        match &first.r#type {
            Some(request::Type::Attach(attach)) => Some(attach.clone()),
            _ => None,
        }
    }

    async fn pass_to(mut self, mut requests: Requests) {
        loop {
            match self.messages.try_next().await {
                Ok(Some(request)) => requests.send(request.r#type),
                Ok(None) if self.inbound.is_broken() => return,
                Ok(None) => {
                    if requests.may_yet_apply_in_run() {
                        tokio::time::sleep(RESET_LAG_OF_RUN).await;
                    }
                    requests.close();
                    return tokio::time::sleep(RESET_LAG).await;
                }
                Err(status) => return requests.break_off(explain(status)),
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

/// The sending side of a call. Dropping it cancels a session that is no run.
struct Call {
    responses: Responses,
    receiver: AbortOnDropHandle<()>,
}

impl Call {
    /// Opens a session once its first request is arriving. A silent call thus takes no place, and
    /// a large message is never read without one.
    async fn begin(sessions: Sessions, mut incoming: Incoming) -> Result<Self, Status> {
        let attach = tokio::select! {
            biased;
            attach = incoming.attach() => attach,
            cause = sessions.give_up_on_silence() => return Err(cause.into()),
        };
        let (requests, responses) = match attach {
            Some(attach) => {
                incoming.messages.next().await;
                sessions.attach(&attach)?
            }
            None => sessions.open(Caller::Client, &incoming.trace_context)?,
        };
        Ok(Self {
            responses,
            receiver: AbortOnDropHandle::new(tokio::spawn(incoming.pass_to(requests))),
        })
    }

    async fn next(mut self) -> Option<(Result<proto::Response, Status>, Self)> {
        let next = self.responses.next().await;
        let confirmation = self.responses.confirmation();
        if !matches!(next, Some(Ok(_))) && confirmation.awaits_end_of_call() {
            // The receiver ends once a reset has had its time to follow the close.
            let _ = (&mut self.receiver).await;
            confirmation.call_ended();
        }
        Some((next?, self))
    }
}

impl From<Refused> for Status {
    fn from(refused: Refused) -> Self {
        match refused {
            Refused::Busy | Refused::ShareTaken => Self::resource_exhausted(refused.to_string()),
            Refused::Draining | Refused::Database(_) => Self::unavailable(refused.to_string()),
        }
    }
}
