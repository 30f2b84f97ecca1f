//! `plan`, `apply` and `destroy`.

use super::failure::Failure;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn plan(_: Args) -> Result<(), Failure> {
    Err(Failure::usage("not written yet"))
}

pub fn apply(_: Args) -> Result<(), Failure> {
    Err(Failure::usage("not written yet"))
}

pub fn destroy(_: Args) -> Result<(), Failure> {
    Err(Failure::usage("not written yet"))
}
