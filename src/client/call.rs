//! One Session call, which sends a session's requests as they are added.

use futures_util::{Stream, StreamExt, future::ready, stream};
use tokio::sync::watch;
use tonic::{Status, Streaming};

use super::{bearer::Service, understood::Understood};
use crate::proto::{Request, Response, provisioner_client::ProvisionerClient, request};

/// All that a session has sent. It is kept, so that another call can make up for a lost one.
#[derive(Debug, Default)]
pub struct Sent {
    pub requests: Vec<request::Type>,
    pub is_closed: bool,
}

/// Whether a run counts it among its `requests`.
pub fn is_counted(request: &request::Type) -> bool {
    use request::Type::*;
    matches!(request, Config(_) | Parse(_) | Plan(_) | Apply(_))
}

/// Sends `attach` if there is one, and then the requests but for the first `received` that count.
pub async fn open(
    service: Service,
    attach: Option<request::Type>,
    sent: watch::Receiver<Sent>,
    received: i64,
) -> Result<(Streaming<Response>, Understood), Status> {
    let mut client = ProvisionerClient::new(service).max_decoding_message_size(usize::MAX);
    let responses = client.session(requests(attach, sent, received)).await?;
    let understood = Understood::of(responses.metadata());
    Ok((responses.into_inner(), understood))
}

fn requests(
    attach: Option<request::Type>,
    sent: watch::Receiver<Sent>,
    mut received: i64,
) -> impl Stream<Item = Request> + Send + 'static {
    let missing = each_request(sent).filter(move |request| {
        let has_arrived = is_counted(request) && received > 0;
        if has_arrived {
            received -= 1;
        }
        ready(!has_arrived)
    });
    stream::iter(attach).chain(missing).map(|request| Request {
        r#type: Some(request),
    })
}

fn each_request(sent: watch::Receiver<Sent>) -> impl Stream<Item = request::Type> {
    stream::unfold((sent, 0), |(mut sent, at)| async move {
        let grown = sent.wait_for(|it| it.requests.len() > at || it.is_closed);
        let request = grown.await.ok()?.requests.get(at)?.clone();
        Some((request, (sent, at + 1)))
    })
}
