//! The gRPC services.

mod admin;
mod session;
