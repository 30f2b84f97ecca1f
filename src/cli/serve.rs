//! `serve`.

use super::failure::Failure;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<(), Failure> {
    Err(Failure::usage("not written yet"))
}
