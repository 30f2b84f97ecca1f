//! `completions`: a shell's completion script.

use clap::CommandFactory;
use clap_complete::Shell;

use super::{Command, failure::Failure, render};

#[derive(Debug, clap::Args)]
pub struct Args {
    shell: Shell,
}

pub fn run(args: Args) -> Result<(), Failure> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    let name = env!("CARGO_PKG_NAME");
    clap_complete::generate(args.shell, &mut Command::command(), name, &mut script);
    render::print(&script)
}
