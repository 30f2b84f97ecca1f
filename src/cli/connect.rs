//! `connect`.

use std::ffi::OsString;

use super::failure::Failure;

#[derive(Debug, clap::Args)]
pub struct Args {}

pub fn run(_: Args) -> Result<(), Failure> {
    Err(Failure::usage("not written yet"))
}

/// Turns `provisioner start` and the Helm chart's `provisionerd start` into `connect`.
///
/// The arguments begin with the program's name.
pub fn translate(mut args: Vec<OsString>) -> Vec<OsString> {
    if let [_, noun, verb, ..] = &args[..]
        && (noun == "provisioner" || noun == "provisionerd")
        && verb == "start"
    {
        args.splice(1..3, ["connect".into()]);
    }
    args
}
