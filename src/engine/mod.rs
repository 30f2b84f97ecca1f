//! The steps of a build.

mod coder_env;
mod modules;
