//! `connect` against a stand-in for a Coder server, which is in `server/` and needs Go.

mod fleet;
mod harness;
#[path = "../support/mod.rs"]
mod support;

mod delivery;
mod dialling;
mod jobs;
mod ledger;
mod results;
mod settings;
mod signals;
mod switching;
mod transport;
