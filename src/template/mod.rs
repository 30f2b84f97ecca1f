//! Templates: their archives, what their configuration declares, and values for their variables.
//!
//! Everything here is synchronous, and nothing runs an engine.

mod archive;
mod declarations;
mod encoding;
mod outline;
mod parse;
mod source;
mod tags;
mod tfvars;

pub use archive::{Limits, UnpackError, pack, unpack, unpack_modules};
pub use encoding::EncodingError;
pub use outline::{Outline, local_modules, outline, outline_for};
pub use parse::parse;
pub use source::{Dialect, is_configuration};
pub use tfvars::read::read_var_file;
pub use tfvars::write::{VariableError, encode_variables};

#[cfg(test)]
mod tests;
