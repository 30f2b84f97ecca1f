//! Stands between the engine and a supervised provider, and answers for its schema from the cache.
//!
//! Building the schema is half of a large provider's work in a small build. A provider that
//! declares `get_provider_schema_optional` has promised to work without being asked, and engines
//! rely on that within one command; this extends it across commands.
//!
//! The engine asks for the schema on a connection of its own. The proxy then steps aside, so the
//! real work goes straight to the provider and does not depend on the monitor's life.

use std::{
    convert::Infallible,
    error::Error,
    io,
    path::{Path, PathBuf},
    sync::Arc,
    thread,
};

use bytes::Bytes;
use http::{HeaderMap, HeaderValue, Request, Response, header::CONTENT_TYPE};
use http_body_util::{BodyExt, Empty, Full, combinators::BoxBody};
use hyper::{
    body::Incoming, client::conn::http2 as client, server::conn::http2 as server,
    service::service_fn,
};
use hyper_util::rt::{TokioExecutor, TokioIo};
use prost::Message;
use sha2::{Digest, Sha256};
use tokio::net::{UnixListener, UnixStream};

use super::{runtime::runtime, task::Launch};
use crate::cache::Cache;

type Body = BoxBody<Bytes, hyper::Error>;

const STATUS: &str = "grpc-status";
const OK: HeaderValue = HeaderValue::from_static("0");
/// The engine reports this status as "Plugin did not respond".
const UNAVAILABLE: HeaderValue = HeaderValue::from_static("14");

struct SchemaProxy {
    cache: Cache,
    address: String,
    key: String,
    upstream: PathBuf,
    socket: PathBuf,
}

/// Whether the provider's schema is known to depend on nothing but its binary and environment.
pub fn is_wanted(launch: &Launch) -> bool {
    launch.address.split('/').nth(1) == Some("hashicorp")
}

/// Relays to `upstream` until the monitor exits, and returns the socket for the engine.
pub fn start(cache: &Cache, launch: &Launch, upstream: &Path) -> io::Result<PathBuf> {
    let proxy = Arc::new(SchemaProxy {
        cache: cache.clone(),
        address: launch.address.clone(),
        key: launch.schema_key.clone(),
        upstream: upstream.into(),
        socket: upstream.with_added_extension("r"),
    });
    let (socket, runtime) = (proxy.socket.clone(), runtime()?);
    let listener = runtime.block_on(async { UnixListener::bind(&socket) })?;
    thread::spawn(move || {
        runtime.block_on(async {
            while let Ok((engine, _)) = listener.accept().await {
                tokio::spawn(Arc::clone(&proxy).serve(engine));
            }
        });
    });
    Ok(socket)
}

impl SchemaProxy {
    async fn serve(
        self: Arc<Self>,
        engine: UnixStream,
    ) -> Result<(), Box<dyn Error + Send + Sync>> {
        let socket = TokioIo::new(UnixStream::connect(&self.upstream).await?);
        let (provider, connection) = client::handshake(TokioExecutor::new(), socket).await?;
        tokio::spawn(connection);
        let answer = service_fn(move |request| {
            let (proxy, provider) = (Arc::clone(&self), provider.clone());
            async move {
                Ok::<_, Infallible>(
                    proxy
                        .answer(request, provider)
                        .await
                        .unwrap_or_else(|_| unavailable()),
                )
            }
        });
        let mut server = server::Builder::new(TokioExecutor::new());
        Ok(server
            .max_concurrent_streams(None)
            .serve_connection(TokioIo::new(engine), answer)
            .await?)
    }

    /// Makes the proxy's socket a link to the provider's. Open connections stay.
    fn step_aside(&self) -> io::Result<()> {
        let link = self.upstream.with_added_extension("l");
        fs_err::os::unix::fs::symlink(&self.upstream, &link)?;
        fs_err::rename(link, &self.socket)
    }

    async fn answer(
        &self,
        request: Request<Incoming>,
        mut provider: client::SendRequest<Incoming>,
    ) -> hyper::Result<Response<Body>> {
        let path = request.uri().path().to_owned();
        let Some(is_reusable) = reuse_check(&path) else {
            return Ok(provider.send_request(request).await?.map(BodyExt::boxed));
        };
        let _ = self.step_aside();
        let key = hex::encode(&Sha256::digest(format!("{} {path}", self.key))[..16]);
        let reusable = |reply: &Bytes| only_message(reply).is_some_and(is_reusable);
        if let Some(reply) = self.cache.schema(&key).filter(reusable) {
            request.into_body().collect().await?;
            return Ok(grpc(buffered(
                reply,
                HeaderMap::from_iter([(http::HeaderName::from_static(STATUS), OK)]),
            )));
        }
        let (head, body) = provider.send_request(request).await?.into_parts();
        let body = body.collect().await?;
        let Some(trailers) = body.trailers().cloned() else {
            // An error comes as headers alone.
            return Ok(Response::from_parts(head, empty()));
        };
        let reply = body.to_bytes();
        if trailers.get(STATUS) == Some(&OK) && reusable(&reply) {
            let _ = self
                .cache
                .add_schema(&key, format!("{} {}", self.address, &path[1..]), &reply);
        }
        Ok(Response::from_parts(head, buffered(reply, trailers)))
    }
}

/// For a method that asks for schemas, how to tell that its reply can be given again.
fn reuse_check(path: &str) -> Option<fn(&[u8]) -> bool> {
    #[derive(Message)]
    struct Schema {
        #[prost(bytes = "vec", repeated, tag = "4")]
        diagnostics: Vec<Vec<u8>>,
        #[prost(message, optional, tag = "6")]
        capabilities: Option<Capabilities>,
    }
    #[derive(Message)]
    struct Capabilities {
        #[prost(bool, tag = "2")]
        get_provider_schema_optional: bool,
    }
    #[derive(Message)]
    struct IdentitySchemas {
        #[prost(bytes = "vec", repeated, tag = "2")]
        diagnostics: Vec<Vec<u8>>,
    }

    match path {
        "/tfplugin5.Provider/GetSchema" | "/tfplugin6.Provider/GetProviderSchema" => {
            Some(|reply| {
                Schema::decode(reply).is_ok_and(|it| {
                    it.diagnostics.is_empty()
                        && it
                            .capabilities
                            .is_some_and(|can| can.get_provider_schema_optional)
                })
            })
        }
        "/tfplugin5.Provider/GetResourceIdentitySchemas"
        | "/tfplugin6.Provider/GetResourceIdentitySchemas" => {
            Some(|reply| IdentitySchemas::decode(reply).is_ok_and(|it| it.diagnostics.is_empty()))
        }
        _ => None,
    }
}

/// The message of a body that is exactly one uncompressed gRPC frame.
fn only_message(body: &[u8]) -> Option<&[u8]> {
    let (&[compressed, length @ ..], message) = body.split_first_chunk::<5>()?;
    (compressed == 0 && u32::from_be_bytes(length) as usize == message.len()).then_some(message)
}

fn buffered(reply: Bytes, trailers: HeaderMap) -> Body {
    let body = Full::new(reply).map_err(|never| match never {});
    body.with_trailers(std::future::ready(Some(Ok(trailers))))
        .boxed()
}

fn empty() -> Body {
    Empty::new().map_err(|never| match never {}).boxed()
}

fn grpc(body: Body) -> Response<Body> {
    let mut response = Response::new(body);
    response
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static("application/grpc"));
    response
}

fn unavailable() -> Response<Body> {
    let mut response = grpc(empty());
    response.headers_mut().insert(STATUS, UNAVAILABLE);
    response
}
