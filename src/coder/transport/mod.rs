//! The way to a Coder server. From the outside in: HTTP upgrade, WebSocket, yamux, dRPC.

mod backoff;
mod call;
mod connection;
mod dial;
pub mod frame;
mod link;
mod refusal;
mod version;
mod websocket;

pub use backoff::Backoff;
pub use call::{Call, CallError};
pub use connection::Connection;
pub use dial::{Credential, Deployment, Dialer};
pub use link::Link;
pub use refusal::DialError;
