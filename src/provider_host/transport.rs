//! Connects to a provider in the way that its first line of output asks for.

use std::{io, path::PathBuf, sync::Arc};

use base64::{Engine, prelude::BASE64_STANDARD_NO_PAD};
use hyper::client::conn::http2;
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::{
    ClientConfig, DigitallySignedStruct, SignatureScheme,
    client::danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
    crypto::{WebPkiSupportedAlgorithms, verify_tls12_signature, verify_tls13_signature},
    pki_types::{CertificateDer, ServerName, UnixTime},
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixStream},
};
use tokio_rustls::TlsConnector;

use super::grpc::Client;
use crate::{process::tree, tls};

/// In a shorter sixth field, old providers sent something else.
const SHORTEST_CERTIFICATE: usize = 51;

#[derive(Clone)]
pub struct Link {
    pub client: Client,
    /// The major version of the plugin protocol.
    pub protocol: u32,
    /// Set if the engine could connect there just as it does to the host.
    pub plain_socket: Option<PathBuf>,
}

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// The greeting is `1|PROTOCOL|NETWORK|ADDRESS|grpc|CERTIFICATE`.
pub async fn connect(greeting: &str, pid: i32) -> io::Result<Link> {
    let unknown = || io::Error::other(format!("it printed {greeting:?}"));
    let fields: Vec<_> = greeting.trim().split('|').collect();
    let ["1", protocol, network, address, "grpc", ref rest @ ..] = fields[..] else {
        return Err(unknown());
    };
    let mut stream: Box<dyn Stream> = match network {
        "unix" => Box::new(connect_to_own(address, pid).await?),
        "tcp" => {
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true)?;
            Box::new(stream)
        }
        _ => return Err(unknown()),
    };
    let certificate = rest.first().filter(|it| it.len() >= SHORTEST_CERTIFICATE);
    if let Some(certificate) = certificate {
        stream = encrypt(stream, certificate).await?;
    }
    let handshake = http2::handshake(TokioExecutor::new(), TokioIo::new(stream));
    let (client, connection) = handshake.await.map_err(io::Error::other)?;
    tokio::spawn(connection);
    Ok(Link {
        client,
        protocol: protocol.parse().map_err(|_| unknown())?,
        plain_socket: (network == "unix" && certificate.is_none()).then(|| address.into()),
    })
}

/// A template can write where the socket lies, and must not have the host talk to anything else.
async fn connect_to_own(address: &str, pid: i32) -> io::Result<UnixStream> {
    let stream = UnixStream::connect(address).await?;
    let peer = stream.peer_cred()?.pid();
    let is_child = |process: &tree::Process| Some(process.id.pid) == peer;
    if peer == Some(pid) || tree::descendants(pid)?.iter().any(is_child) {
        return Ok(stream);
    }
    Err(io::Error::other(format!(
        "another process listens at {address}"
    )))
}

async fn encrypt(stream: Box<dyn Stream>, certificate: &str) -> io::Result<Box<dyn Stream>> {
    let pinned = Pinned {
        certificate: (BASE64_STANDARD_NO_PAD.decode(certificate)).map_err(io::Error::other)?,
        algorithms: tls::provider().signature_verification_algorithms,
    };
    let mut config = ClientConfig::builder_with_provider(tls::provider())
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .dangerous()
        .with_custom_certificate_verifier(Arc::new(pinned))
        .with_no_client_auth();
    config.alpn_protocols = vec![b"h2".into()];
    let name = ServerName::try_from("localhost").map_err(io::Error::other)?;
    let connector = TlsConnector::from(Arc::new(config));
    Ok(Box::new(connector.connect(name, stream).await?))
}

/// Trusts the one certificate that the provider printed.
#[derive(Debug)]
struct Pinned {
    certificate: Vec<u8>,
    algorithms: WebPkiSupportedAlgorithms,
}

impl ServerCertVerifier for Pinned {
    fn verify_server_cert(
        &self,
        presented: &CertificateDer,
        _: &[CertificateDer],
        _: &ServerName,
        _: &[u8],
        _: UnixTime,
    ) -> Result<ServerCertVerified, rustls::Error> {
        let is_pinned = **presented == self.certificate;
        (is_pinned.then(ServerCertVerified::assertion))
            .ok_or(rustls::CertificateError::UnknownIssuer.into())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls12_signature(message, certificate, signature, &self.algorithms)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, rustls::Error> {
        verify_tls13_signature(message, certificate, signature, &self.algorithms)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.algorithms.supported_schemes()
    }
}
