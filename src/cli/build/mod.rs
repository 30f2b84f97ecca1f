//! `plan`, `apply`, `destroy` and `output`: a template against a state file.

pub mod apply;
pub mod output;
pub mod plan;
pub mod single_dash;

mod archive;
mod default_state;
mod env_file;
mod exchange;
mod plan_file;
mod plan_flags;
mod prepare;
mod run_flags;
mod settings;
mod state_file;
mod steps;
mod variables;
mod workspace;

pub use self::{archive::TemplateArg, settings::SettingFlags, variables::VariableFlags};
