//! The types generated from `proto/`. They are also the crate's model of resources and results.

mod chunks;
mod messages;
pub mod understood;

pub use self::{chunks::chunks, messages::*};
