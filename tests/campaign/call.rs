//! A Session call that runs only while it is being read.
//!
//! It has a runtime and a connection to itself. Left alone it is a frozen client, which answers not
//! even a ping, and dropping it closes the socket without a word.

use std::{path::Path, thread, time::Instant};

use hyper_util::rt::TokioIo;
use tokio::{
    net::UnixStream,
    runtime,
    sync::{mpsc, oneshot},
};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Status, Streaming, transport::Endpoint};

use crate::{
    DEADLINE,
    support::{Request, proto, provisioner_client::ProvisionerClient},
};

pub struct Call {
    requests: Option<mpsc::UnboundedSender<proto::Request>>,
    responses: Streaming<proto::Response>,
    runtime: runtime::Runtime,
}

impl Call {
    /// `None` if the daemon is away, or turns the call away.
    pub fn open(socket: &Path, first: Request) -> Option<Self> {
        let mut builder = runtime::Builder::new_current_thread();
        let (runtime, socket) = (builder.enable_all().build().unwrap(), socket.to_owned());
        let dial = tower::service_fn(move |_| {
            let socket = socket.clone();
            async move { UnixStream::connect(socket).await.map(TokioIo::new) }
        });
        let (requests, outgoing) = mpsc::unbounded_channel();
        let r#type = Some(first);
        requests.send(proto::Request { r#type }).unwrap();
        let responses = runtime.block_on(async {
            let endpoint = Endpoint::from_static("http://localhost");
            let channel = endpoint.connect_with_connector(dial).await.ok()?;
            let mut client = ProvisionerClient::new(channel);
            let call = client.session(UnboundedReceiverStream::new(outgoing));
            tokio::time::timeout(DEADLINE, call).await.ok()?.ok()
        });
        Some(Self {
            requests: Some(requests),
            responses: responses?.into_inner(),
            runtime,
        })
    }

    pub fn send(&self, request: Request) {
        if let Some(requests) = &self.requests {
            // If the call is over, the next read says why.
            let _ = requests.send(proto::Request {
                r#type: Some(request),
            });
        }
    }

    pub fn close_sending(&mut self) {
        self.requests = None;
    }

    /// Keeps answering pings during work that may take long.
    pub fn stay_alive_during<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let (working, finished) = oneshot::channel::<()>();
        thread::scope(|scope| {
            let worker = scope.spawn(move || {
                let _working = working;
                work()
            });
            let _ = self.runtime.block_on(finished);
            worker.join().unwrap()
        })
    }

    /// The next response, the end of the call, or `None` if the time comes first.
    pub fn read(&mut self, until: Instant) -> Option<Result<Option<proto::Response>, Status>> {
        let next = async { tokio::time::timeout_at(until.into(), self.responses.message()).await };
        self.runtime.block_on(next).ok()
    }
}
