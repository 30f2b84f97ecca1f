//! `completions`: a shell's completion script.

use clap_complete::Shell;

use super::{failure::Failure, render};

#[derive(Debug, clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args, mut definition: clap::Command) -> Result<(), Failure> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    let name = env!("CARGO_PKG_NAME");
    clap_complete::generate(args.shell, &mut definition, name, &mut script);
    render::print(&script)
}
