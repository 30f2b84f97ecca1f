//! What the `coder/coder` provider needs, and what it yields.

pub mod env;
pub mod error_codes;
pub mod module_archive;
pub mod pprof;
pub mod resources;
pub mod terms;
