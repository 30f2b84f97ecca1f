//! A daemon's life. `host` is what every daemon does, and each mode adds its own part to it.

pub mod connect;
mod embedded;
mod exposure;
mod hand_over;
mod host;
mod metrics_endpoint;
pub mod serve;
pub mod signals;
pub mod systemd;

pub use self::{embedded::Embedded, exposure::Exposure, host::Listen, serve::default_address};
