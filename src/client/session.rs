//! The client's end of a session.

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::{bearer::Service, understood::Understood};
use crate::proto::{
    AcknowledgeRequest, CancelRequest, Config, Request, Response,
    provisioner_client::ProvisionerClient, request, response, understood,
};

/// More than a client sends without waiting for a reply.
const QUEUE: usize = 16;

/// Dropping it resets the call, which cancels whatever still runs.
#[derive(Debug)]
pub struct Session {
    requests: Option<mpsc::Sender<Request>>,
    responses: Streaming<Response>,
    understood: Understood,
}

impl Session {
    pub(super) async fn open(service: Service, config: Config) -> Result<Self, Status> {
        let (requests, queued) = mpsc::channel(QUEUE);
        let config = request::Type::Config(config);
        let needed = understood::used_by(&config);
        // A server need not answer the call before it has the first message.
        send(&requests, config).await;
        let mut client = ProvisionerClient::new(service).max_decoding_message_size(usize::MAX);
        let responses = client.session(ReceiverStream::new(queued)).await?;
        let understood = Understood::of(responses.metadata());
        understood.require(&needed)?;
        Ok(Self {
            requests: Some(requests),
            responses: responses.into_inner(),
            understood,
        })
    }

    /// Sends a request, unless the daemon would ignore a part of it.
    pub async fn send(&self, request: request::Type) -> Result<(), Status> {
        self.check(&request)?;
        self.queue(request).await;
        Ok(())
    }

    /// Fails if the daemon would ignore a part of the request.
    pub fn check(&self, request: &request::Type) -> Result<(), Status> {
        self.understood.require(&understood::used_by(request))
    }

    pub async fn cancel(&self) {
        self.queue(request::Type::Cancel(CancelRequest {})).await;
    }

    pub async fn acknowledge(&self) {
        self.queue(request::Type::Acknowledge(AcknowledgeRequest {}))
            .await;
    }

    /// A field is named as in `PlanRequest.describe`.
    pub fn understands(&self, field: &str) -> bool {
        self.understood.includes(field)
    }

    /// If the call has ended, the request is lost and `next` says why.
    async fn queue(&self, request: request::Type) {
        if let Some(requests) = &self.requests {
            send(requests, request).await;
        }
    }

    /// The next reply, or `None` once the daemon has ended the call. It is cancel safe.
    pub async fn next(&mut self) -> Result<Option<response::Type>, Status> {
        while let Some(response) = self.responses.message().await? {
            if response.r#type.is_some() {
                return Ok(response.r#type);
            }
        }
        Ok(None)
    }

    /// Says that no more requests follow. Replies still arrive.
    pub fn close(&mut self) {
        self.requests = None;
    }
}

async fn send(requests: &mpsc::Sender<Request>, request: request::Type) {
    let r#type = Some(request);
    let _ = requests.send(Request { r#type }).await;
}
