//! The product as its users meet it: the real binary, real engines, real providers.

mod access;
mod archives;
mod cli;
mod engines;
mod operate;
mod parse;
mod results;
