//! As much of gRPC as it takes to pass calls on, and to make and answer a few.

use std::future::ready;

use bytes::{BufMut, Bytes, BytesMut};
use http::{HeaderMap, HeaderName, HeaderValue, Request, Response, header};
use http_body_util::{BodyExt, Empty, Full, combinators::BoxBody};
use hyper::client::conn::http2::SendRequest;
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use tonic::Code;

pub type Body = BoxBody<Bytes, hyper::Error>;
pub type Client = SendRequest<Body>;

const STATUS: HeaderName = HeaderName::from_static("grpc-status");
const MESSAGE: HeaderName = HeaderName::from_static("grpc-message");
const GRPC: HeaderValue = HeaderValue::from_static("application/grpc");

/// The whole answer to a call that is no stream.
#[derive(Clone)]
pub struct Reply {
    /// Its message with the frame around it, or nothing after an error.
    pub body: Bytes,
    trailers: HeaderMap,
}

impl Reply {
    pub fn new(code: Code, body: Bytes) -> Self {
        let trailers = HeaderMap::from_iter([(STATUS, i32::from(code).into())]);
        Self { body, trailers }
    }

    pub fn empty() -> Self {
        Self::new(Code::Ok, frame(&[]))
    }

    pub fn error(code: Code, text: &str) -> Self {
        let mut reply = Self::new(code, Bytes::new());
        let text = utf8_percent_encode(text, NON_ALPHANUMERIC).to_string();
        reply
            .trailers
            .extend(text.parse().map(|text| (MESSAGE, text)));
        reply
    }

    pub fn code(&self) -> Code {
        let status = self.trailers.get(STATUS);
        status.map_or(Code::Unknown, |it| Code::from_bytes(it.as_bytes()))
    }

    /// `None` unless the call succeeded with exactly one message, which is not compressed.
    pub fn message(&self) -> Option<&[u8]> {
        let (&[compressed, length @ ..], message) = self.body.split_first_chunk::<5>()?;
        let is_whole = compressed == 0 && u32::from_be_bytes(length) as usize == message.len();
        (is_whole && self.code() == Code::Ok).then_some(message)
    }

    pub fn into_response(self) -> Response<Body> {
        let (mut headers, body) = match self.body.is_empty() {
            true => (
                self.trailers,
                Empty::new().map_err(|never| match never {}).boxed(),
            ),
            false => {
                let trailers = ready(Some(Ok(self.trailers)));
                let body = full(self.body).with_trailers(trailers);
                (HeaderMap::new(), body.boxed())
            }
        };
        headers.insert(header::CONTENT_TYPE, GRPC);
        let mut response = Response::new(body);
        *response.headers_mut() = headers;
        response
    }
}

/// The engine reports this as "Plugin did not respond".
impl From<hyper::Error> for Reply {
    fn from(error: hyper::Error) -> Self {
        Self::error(Code::Unavailable, &error.to_string())
    }
}

pub fn frame(message: &[u8]) -> Bytes {
    let mut frame = BytesMut::with_capacity(5 + message.len());
    frame.put_u8(0);
    frame.put_u32(message.len() as u32);
    frame.put(message);
    frame.freeze()
}

pub async fn call(client: &Client, path: &str, message: &[u8]) -> Reply {
    let request = Request::post(format!("http://localhost{path}"))
        .header(header::CONTENT_TYPE, GRPC)
        .header(header::TE, "trailers")
        .body(full(frame(message)))
        .expect("the path is a method's");
    let exchange = async {
        let (head, body) = client.clone().send_request(request).await?.into_parts();
        let body = body.collect().await?;
        // An error may come as headers alone.
        let trailers = body.trailers().cloned().unwrap_or(head.headers);
        let body = body.to_bytes();
        Ok::<_, hyper::Error>(Reply { body, trailers })
    };
    exchange.await.unwrap_or_else(Reply::from)
}

fn full(bytes: Bytes) -> Body {
    Full::new(bytes).map_err(|never| match never {}).boxed()
}
