//! The client's end of a session.

use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::bearer::Service;
use crate::proto::{
    Config, Request, Response, provisioner_client::ProvisionerClient, request, response,
};

/// More than a client sends without waiting for a reply.
const QUEUE: usize = 16;

/// Dropping it resets the call, which cancels whatever still runs.
#[derive(Debug)]
pub struct Session {
    requests: Option<mpsc::Sender<Request>>,
    responses: Streaming<Response>,
}

impl Session {
    pub(super) async fn open(service: Service, config: Config) -> Result<Self, Status> {
        let (requests, queued) = mpsc::channel(QUEUE);
        // A server need not answer the call before it has the first message.
        send(&requests, request::Type::Config(config)).await;
        let mut client = ProvisionerClient::new(service).max_decoding_message_size(usize::MAX);
        let responses = client.session(ReceiverStream::new(queued)).await?;
        Ok(Self {
            requests: Some(requests),
            responses: responses.into_inner(),
        })
    }

    /// If the call has ended, the request is lost and `next` says why.
    pub async fn send(&self, request: request::Type) {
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
