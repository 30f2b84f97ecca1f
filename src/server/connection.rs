//! One connection: its handshake, the check of each call before its body is read, and its end.

use std::{
    convert::Infallible,
    io,
    pin::Pin,
    sync::{Arc, Once},
    time::Duration,
};

use futures_util::stream::{self, PollNext};
use http::{HeaderMap, Request, Response};
use http_body::{Body as _, Frame};
use http_body_util::{BodyStream, StreamBody};
use hyper::{body::Incoming, server::conn::http2, service::service_fn};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use rustix::process::geteuid;
use rustls::pki_types::CertificateDer;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{OwnedSemaphorePermit, Semaphore},
    time::{sleep, timeout},
};
use tokio_rustls::TlsAcceptor;
use tokio_util::{either::Either, sync::CancellationToken};
use tonic::{Status, body::Body};

use super::{
    access::{Access, Right},
    listener::Stream,
    routes::{Offer, Routes, right_needed},
    unauthenticated::AuthStatus,
    unix_authority,
};
use crate::{limits, process, telemetry::Metrics, tenant::Tenant};

/// How long, at shutdown, a client has to take its last messages.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(30);

/// The same for a peer that has only ever asked about health.
const STRANGER_FLUSH_TIMEOUT: Duration = Duration::from_millis(250);

/// How long a client has to hang up once the last of its messages is with the kernel.
const LINGER: Duration = Duration::from_secs(5);

/// All that a session which waits unread can make us buffer, and 100 MiB/s at a 20 ms round trip.
const STREAM_WINDOW: u32 = 2 << 20;
/// What a slow client has not read waits in its session's backlog, which spills to disk, not here.
const SEND_BUFFER: usize = 64 << 10;

#[derive(Clone, Copy, Debug)]
pub struct Transport {
    /// Bounds requests only: a result may be the one copy of a state.
    pub max_message_size: usize,
    pub keep_alive: Option<KeepAlive>,
}

/// How often a silent client is pinged, and how long it has to answer.
#[derive(Clone, Copy, Debug)]
pub struct KeepAlive {
    pub interval: Duration,
    pub timeout: Duration,
}

/// What all connections have in common.
pub struct Shared {
    pub routes: Routes,
    pub access: Arc<Access>,
    pub transport: Transport,
    /// Whether this daemon's builds are in a sandbox, and so may not call it.
    pub refuses_builds: bool,
    pub metrics: Metrics,
    pub closing: CancellationToken,
}

trait Io: AsyncRead + AsyncWrite + Send + Unpin {}
impl<T: AsyncRead + AsyncWrite + Send + Unpin> Io for T {}

/// A client's certificate and its issuers; empty unless TLS demanded them.
type Chain = Vec<CertificateDer<'static>>;

pub async fn serve(stream: Stream, offer: Offer, auth: Arc<AuthStatus>, shared: Arc<Shared>) {
    let name = describe(&stream);
    if shared.refuses_builds && is_from_build(&stream) {
        shared.metrics.call_denied();
        return tracing::warn!(peer = name, "refused a connection from a build");
    }
    let overdue = async {
        shared.closing.cancelled().await;
        sleep(STRANGER_FLUSH_TIMEOUT).await;
        if auth.is_authorized() {
            sleep(FLUSH_TIMEOUT - STRANGER_FLUSH_TIMEOUT).await;
        }
    };
    let converse = async {
        let (io, chain) = match handshake(stream, &shared).await {
            Ok(secured) => secured,
            // Load balancers check a port by connecting and hanging up.
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return,
            Err(error) => {
                shared.metrics.call_denied();
                return tracing::warn!(peer = name, %error, "TLS handshake failed");
            }
        };
        let peer = Peer {
            name,
            chain,
            offer,
            auth: Arc::clone(&auth),
            open_calls: Arc::new(Semaphore::new(limits::CALLS_WITHOUT_TOKEN)),
            retire: shared.closing.child_token(),
            first_denial: Once::new(),
            shared: Arc::clone(&shared),
        };
        Arc::new(peer).converse(io).await;
    };
    tokio::select! {
        () = converse => {}
        () = overdue => {}
        () = auth.evicted.cancelled() => {}
    }
}

fn describe(stream: &Stream) -> String {
    match stream {
        Either::Left(tcp) => tcp.peer_addr().map(|address| address.to_string()),
        Either::Right(unix) => unix.peer_cred().map(|peer| format!("uid:{}", peer.uid())),
    }
    .unwrap_or_default()
}

/// Before Linux 7.1, nothing else keeps a sandbox from a unix socket.
fn is_from_build(stream: &Stream) -> bool {
    let Either::Right(unix) = stream else {
        return false;
    };
    unix.peer_cred().map_or(true, |peer| {
        peer.uid() == geteuid().as_raw() && peer.pid().is_some_and(process::may_be_supervised)
    })
}

async fn handshake(stream: Stream, shared: &Shared) -> io::Result<(Box<dyn Io>, Chain)> {
    match (stream, shared.access.tls_config()) {
        (Either::Right(unix), _) => {
            let (reader, writer) = unix.into_split();
            let mended = tokio::io::join(unix_authority::mend(reader), writer);
            Ok((Box::new(mended), Chain::new()))
        }
        (Either::Left(tcp), None) => Ok((Box::new(tcp), Chain::new())),
        (Either::Left(tcp), Some(config)) => {
            let accept = TlsAcceptor::from(config).accept(tcp);
            let tls = timeout(limits::TLS_HANDSHAKE, accept).await??;
            let (_, connection) = tls.get_ref();
            let chain = connection.peer_certificates().unwrap_or_default().to_vec();
            Ok((Box::new(tls), chain))
        }
    }
}

fn http2(transport: Transport) -> http2::Builder<TokioExecutor> {
    let mut builder = http2::Builder::new(TokioExecutor::new());
    builder
        .timer(TokioTimer::new())
        .max_concurrent_streams(limits::CALLS_PER_CONNECTION)
        .max_send_buf_size(SEND_BUFFER)
        .initial_stream_window_size(STREAM_WINDOW)
        // With less, the unread archives of queued sessions could starve the running ones.
        .initial_connection_window_size(limits::CALLS_PER_CONNECTION * STREAM_WINDOW);
    if let Some(keep_alive) = transport.keep_alive {
        builder
            .keep_alive_interval(keep_alive.interval)
            .keep_alive_timeout(keep_alive.timeout);
    }
    builder
}

struct Peer {
    name: String,
    chain: Chain,
    offer: Offer,
    auth: Arc<AuthStatus>,
    open_calls: Arc<Semaphore>,
    /// Tells the client to take new calls to a new connection.
    retire: CancellationToken,
    first_denial: Once,
    shared: Arc<Shared>,
}

impl Peer {
    async fn converse(self: Arc<Self>, mut io: Box<dyn Io>) {
        let service = service_fn(|request| {
            let peer = Arc::clone(&self);
            async move {
                Ok::<_, Infallible>(peer.call(request).await.unwrap_or_else(Status::into_http))
            }
        });
        let mut connection =
            http2(self.shared.transport).serve_connection(TokioIo::new(&mut io), service);
        let outcome = match self.retire.run_until_cancelled(&mut connection).await {
            Some(outcome) => outcome,
            None => {
                Pin::new(&mut connection).graceful_shutdown();
                let outcome = connection.await;
                if outcome.is_ok() {
                    // A client whose window updates fail does not read the rest.
                    let _ = timeout(LINGER, tokio::io::copy(&mut io, &mut tokio::io::sink())).await;
                }
                outcome
            }
        };
        match outcome {
            Err(error) if error.is_timeout() => {
                tracing::warn!(peer = self.name, "the client stopped answering pings");
            }
            Err(error) => tracing::debug!(peer = self.name, ?error, "connection lost"),
            Ok(()) => {}
        }
    }

    async fn call(&self, request: Request<Incoming>) -> Result<Response<Body>, Status> {
        let (routes, mut request) = (&self.shared.routes, request.map(Body::new));
        let mut permit = None;
        if let Some(right) = right_needed(request.uri().path())? {
            let tenant = self.authorise(right, request.headers())?;
            request.extensions_mut().insert(tenant);
            if right != Right::Describe {
                return Ok(routes.call(request).await);
            }
        } else {
            let full = |_| Status::resource_exhausted("too many health calls on one connection");
            permit = Some(self.open_calls.clone().try_acquire_owned().map_err(full)?);
        }
        let (response, closing) = (routes.call(request).await, self.shared.closing.clone());
        Ok(response.map(|body| until_closing(body, closing, permit)))
    }

    fn authorise(&self, right: Right, headers: &HeaderMap) -> Result<Arc<Tenant>, Status> {
        let access = &self.shared.access;
        let verdict = access
            .check_certificate(&self.chain)
            .inspect_err(|_| self.retire.cancel())
            .and_then(|()| access.identify(right, headers, &self.chain))
            .and_then(|tenant| self.offer.check(right).map(|()| tenant));
        match &verdict {
            Ok(_) => self.auth.set_authorized(),
            Err(denial) => {
                self.shared.metrics.call_denied();
                self.first_denial.call_once(|| {
                    tracing::warn!(peer = self.name, reason = denial.message(), "call denied");
                });
            }
        }
        verdict
    }
}

/// Ends the reply of a health watch or of reflection, which clients leave open and which would
/// otherwise hold up the shutdown. The permit lasts as long as the reply.
fn until_closing(
    reply: Body,
    closing: CancellationToken,
    permit: Option<OwnedSemaphorePermit>,
) -> Body {
    if reply.is_end_stream() {
        return reply;
    }
    let end = stream::once(async move {
        let _permit = permit;
        closing.cancelled().await;
        let mut trailers = HeaderMap::new();
        Status::unavailable("the daemon is shutting down").add_header(&mut trailers)?;
        Ok::<_, Status>(Frame::trailers(trailers))
    });
    let reply_first = |(): &mut ()| PollNext::Left;
    let frames = stream::select_with_strategy(BodyStream::new(reply), end, reply_first);
    Body::new(StreamBody::new(frames))
}
