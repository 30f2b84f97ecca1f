//! A small HTTP server on loopback, to stand in for a state backend or a provider mirror.

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpListener,
    path::Path,
    sync::Arc,
    thread,
};

use rustls::{ServerConfig, ServerConnection, StreamOwned, pki_types::PrivateKeyDer};

pub struct HttpRequest {
    pub method: String,
    pub path: String,
    /// A line each.
    pub headers: Vec<String>,
    pub body: Vec<u8>,
}

/// A status and a body. With status 0, half of the body is sent and the connection is cut.
pub type HttpReply = (u16, Vec<u8>);

/// Serves until the test process ends, and returns the port. With `certificate`, it speaks TLS and
/// writes the certificate to trust there.
pub fn serve(
    certificate: Option<&Path>,
    handler: impl Fn(HttpRequest) -> HttpReply + Send + Sync + 'static,
) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (port, handler, tls) = (
        listener.local_addr().unwrap().port(),
        Arc::new(handler),
        certificate.map(tls),
    );
    thread::spawn(move || {
        for socket in listener.incoming().flatten() {
            let (handler, tls) = (Arc::clone(&handler), tls.clone());
            thread::spawn(move || match tls {
                Some(tls) => exchange(
                    StreamOwned::new(ServerConnection::new(tls).unwrap(), socket),
                    &*handler,
                ),
                None => exchange(socket, &*handler),
            });
        }
    });
    port
}

#[allow(deprecated, reason = "ring lacks only post-quantum key exchange")]
fn tls(certificate: &Path) -> Arc<ServerConfig> {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    std::fs::write(certificate, issued.cert.pem()).unwrap();
    let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
    let builder =
        ServerConfig::builder_with_provider(rustls::crypto::ring::default_provider().into());
    let builder = builder
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    builder
        .with_single_cert(vec![issued.cert.der().clone()], key)
        .unwrap()
        .into()
}

fn exchange(
    stream: impl Read + Write,
    handler: &impl Fn(HttpRequest) -> HttpReply,
) -> io::Result<()> {
    let mut stream = BufReader::new(stream);
    let head: Vec<_> = stream
        .by_ref()
        .lines()
        .map_while(Result::ok)
        .take_while(|line| !line.is_empty())
        .collect();
    let mut words = head
        .first()
        .ok_or(io::ErrorKind::UnexpectedEof)?
        .split([' ', '?'])
        .map(str::to_owned);
    let length = head.iter().find_map(|line| {
        line.to_lowercase()
            .strip_prefix("content-length: ")?
            .parse()
            .ok()
    });
    let mut body = vec![0; length.unwrap_or(0)];
    stream.read_exact(&mut body)?;

    let (status, body) = handler(HttpRequest {
        method: words.next().unwrap(),
        path: words.next().unwrap(),
        headers: head[1..].to_vec(),
        body,
    });
    let (status, sent) = if status == 0 {
        (200, body.len() / 2)
    } else {
        (status, body.len())
    };
    let stream = stream.get_mut();
    write!(
        stream,
        "HTTP/1.1 {status} -\r\ncontent-type: application/json\r\ncontent-length: {}\r\nconnection: close\r\n\r\n",
        body.len()
    )?;
    stream.write_all(&body[..sent])?;
    stream.flush()
}
