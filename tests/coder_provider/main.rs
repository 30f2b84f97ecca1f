//! Coder templates through the real daemon, with the real `coder/coder` provider.

mod aliases;
mod bootstrap;
mod environment;
mod lifecycle;
mod pprof;
#[path = "../support/mod.rs"]
mod support;
