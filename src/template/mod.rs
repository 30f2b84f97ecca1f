//! Templates: their archives, what their configuration declares, and values for their variables.
//!
//! Everything here is synchronous, and nothing runs an engine.

mod archive;
mod declarations;
mod modules;
mod outline;
mod outline_reader;
mod parse;
mod refusal;
mod source;
mod tags;
mod tfvars;

pub use archive::{Folders, Limits, UnpackError, pack, root_folder, unpack, unpack_modules};
pub use modules::{local_modules, outline, outline_for};
pub use outline::Outline;
pub use parse::parse;
pub use refusal::RefusedFile;
pub use source::{Dialect, is_configuration, is_for_tofu_alone};
pub use tfvars::{
    read::{VarFile, VarFileError},
    secrets::sensitive_texts,
    write::{VariableError, as_environment, encode_variables},
};

#[cfg(test)]
mod tests;
