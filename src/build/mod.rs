//! The steps of a build: init, plan, graph and apply.
//!
//! A [`BuildContext`] is what all sessions share, and a [`Build`] belongs to one.

mod apply;
mod context;
mod describe;
mod directory;
mod engine;
mod error;
mod graph;
mod hosting;
mod init;
mod initialized;
mod installed;
mod options;
mod plan;
mod planned;
mod request;
mod result;
mod saved;
mod select_engine;
mod spec;
mod stand_ins;
mod step;
mod unlock;
mod variables;

pub use context::{BuildContext, Settings};
pub use directory::Build;
pub use engine::identify;
pub use error::BuildError;
pub use options::{Options, OptionsError, check_settings};
pub use result::{complete as apply_result, from_record, resumed_result};
