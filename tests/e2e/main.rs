//! The product as its users meet it: the real binary, real engines, real providers.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod allowance;
mod archives;
mod backends;
mod bounds;
mod builds;
mod busy;
mod cache;
mod cli;
mod cli_flags;
mod control_plane;
mod desk;
mod engines;
mod folders;
mod formats;
mod init;
mod ledger;
mod limits;
mod operate;
mod output;
mod parse;
mod plain_result;
mod processes;
mod project;
mod protocol;
mod results;
mod runs;
mod sandbox;
mod saved_files;
mod shortcuts;
mod state;
mod variable_files;
