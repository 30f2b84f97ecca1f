//! Terraform's formats and command lines. Nothing here runs an engine.

pub mod address;
pub mod busy;
pub mod cli;
pub mod diagnostic;
pub mod environment;
pub mod features;
pub mod graph;
pub mod json;
pub mod layout;
pub mod lock_file;
pub mod modules;
pub mod output;
pub mod outputs;
pub mod plan;
pub mod state;
pub mod state_lock;
pub mod timings;
pub mod values;
pub mod version;
