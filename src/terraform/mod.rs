//! Terraform's formats and command lines. Everything here is pure.

pub mod address;
pub mod environment;
pub mod graph;
pub mod lock_file;
pub mod plan;
pub mod values;
pub mod version;
