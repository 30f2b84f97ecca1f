//! The client's end of a session.

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::bearer::Service;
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
    /// The fields that the daemon says it understands.
    understood: Vec<String>,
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
        let headers = responses.metadata().get_all(understood::HEADER).iter();
        let names = headers.flat_map(|it| it.to_str().unwrap_or_default().split(','));
        let session = Self {
            requests: Some(requests),
            understood: names.map(|name| name.trim().to_owned()).collect(),
            responses: responses.into_inner(),
        };
        session.require(&needed).map(|()| session)
    }

    /// Sends a request, unless the daemon would ignore a part of it.
    pub async fn send(&self, request: request::Type) -> Result<(), Status> {
        self.require(&understood::used_by(&request))?;
        self.queue(request).await;
        Ok(())
    }

    pub async fn cancel(&self) {
        self.queue(request::Type::Cancel(CancelRequest {})).await;
    }

    pub async fn acknowledge(&self) {
        self.queue(request::Type::Acknowledge(AcknowledgeRequest {}))
            .await;
    }

    fn require(&self, fields: &[&str]) -> Result<(), Status> {
        let unknown = |field: &&&str| !self.understood.iter().any(|it| it == *field);
        match fields.iter().find(unknown) {
            Some(field) => Err(Status::unimplemented(format!(
                "the daemon is older than this client, and would ignore {field}; upgrade it"
            ))),
            None => Ok(()),
        }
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
