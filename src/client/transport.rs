//! Opens the connection: a unix socket or TCP, with or without TLS.

use std::{io, sync::Arc, time::Duration};

use http::Uri;
use hyper_util::rt::TokioIo;
use rustls::{ClientConfig, pki_types::ServerName};
use secrecy::SecretString;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};
use tokio_rustls::TlsConnector;
use tonic::transport::{Channel, Endpoint, Error};

use crate::{address::Address, fs::SocketPath, limits};

const PING_INTERVAL: Duration = Duration::from_secs(30);
const PING_TIMEOUT: Duration = Duration::from_secs(60);

/// HTTP/2's own 64 KiB would make a large state take a round trip for each.
const WINDOW: u32 = 8 << 20;

#[derive(Clone, Debug)]
pub struct Settings {
    pub address: Address,
    pub token: Option<SecretString>,
    pub tls: Option<Tls>,
    /// Whether to ping the daemon, and give up on one that has stopped answering.
    pub keep_alive: bool,
}

impl Settings {
    /// No token and no TLS.
    pub fn new(address: Address) -> Self {
        Self {
            address,
            token: None,
            tls: None,
            keep_alive: true,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Tls {
    pub config: ClientConfig,
    /// The name that the daemon's certificate must have, if it is not the address's host.
    pub server_name: Option<String>,
}

trait Stream: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Stream for T {}

pub async fn connect(settings: &Settings) -> Result<Channel, Error> {
    let authority = match &settings.address {
        Address::Unix(_) => "localhost".to_owned(),
        tcp => tcp.to_string(),
    };
    let scheme = settings.tls.as_ref().map_or("http", |_| "https");
    // The scheme goes into requests only. In the endpoint it would ask for tonic's own TLS.
    let origin = Endpoint::from_shared(format!("{scheme}://{authority}"))?;
    let mut endpoint = Endpoint::from_static("http://localhost")
        .origin(origin.uri().clone())
        .connect_timeout(limits::CLIENT_CONNECT)
        .initial_stream_window_size(WINDOW)
        .initial_connection_window_size(WINDOW);
    if settings.keep_alive {
        endpoint = endpoint
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT);
    }
    let (address, tls) = (settings.address.clone(), settings.tls.clone());
    let connector = tower::service_fn(move |_: Uri| dial(address.clone(), tls.clone()));
    endpoint.connect_with_connector(connector).await
}

async fn dial(address: Address, tls: Option<Tls>) -> io::Result<TokioIo<Box<dyn Stream>>> {
    let (stream, host): (Box<dyn Stream>, _) = match address {
        Address::Unix(path) => {
            let stream = UnixStream::connect(&SocketPath::new(&path)?).await?;
            (Box::new(stream), "localhost".to_owned())
        }
        Address::Tcp { host, port } => {
            let stream = TcpStream::connect((host.as_str(), port)).await?;
            stream.set_nodelay(true)?;
            (Box::new(stream), host)
        }
    };
    let Some(mut tls) = tls else {
        return Ok(TokioIo::new(stream));
    };
    tls.config.alpn_protocols = vec![b"h2".to_vec()];
    let name = ServerName::try_from(tls.server_name.unwrap_or(host)).map_err(io::Error::other)?;
    let connector = TlsConnector::from(Arc::new(tls.config));
    Ok(TokioIo::new(Box::new(
        connector.connect(name, stream).await?,
    )))
}
