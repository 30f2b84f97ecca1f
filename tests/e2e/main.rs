//! The product as its users meet it: the real binary, real engines, real providers.

#[path = "../support/mod.rs"]
mod support;

mod access;
mod archives;
mod cli;
mod engines;
mod init;
mod operate;
mod parse;
mod protocol;
mod results;
