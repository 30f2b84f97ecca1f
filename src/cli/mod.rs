//! The command line: a file per subcommand, and the flags that several of them share.

mod build;
mod cache;
mod connect;
mod doctor;
mod engine;
mod fleet_flags;
mod health;
mod init;
mod parse;
mod recover;
mod runs;
mod serve;
mod sessions;
mod unlock;

mod allowance_flags;
mod data_dir;
mod engine_flags;
mod failure;
mod lenient;
mod log_flags;
mod problems;
mod remote;
mod render;
mod sandbox_flags;
mod session_flags;
mod startup;

use std::{
    env,
    ffi::OsString,
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{CommandFactory, FromArgMatches, Parser};
use clap_complete::Shell;
use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use self::failure::Failure;
use crate::{process, provider_host::stand_in};

/// Runs Terraform or OpenTofu for a control plane.
#[derive(Parser)]
#[command(name = "provisionerd", version)]
enum Command {
    /// Run the daemon
    Serve(serve::Args),
    /// Work for a Coder deployment as an external provisioner
    Connect(connect::Args),
    /// Show a template's variables and tags
    Parse(parse::Args),
    /// Show what applying a template would change
    Plan(build::plan::Args),
    /// Create or update what a template describes
    Apply(build::apply::ApplyArgs),
    /// Destroy what a state file records
    Destroy(build::apply::Args),
    /// Print the outputs of the last apply
    Output(build::output::Args),
    /// List, follow or cancel the builds that outlive their clients
    Runs(runs::Args),
    /// Look at or cancel a daemon's running sessions
    Sessions(sessions::Args),
    /// Fetch or drop state that no client is known to have received
    Recover(recover::Args),
    /// Release a backend's stale state lock
    Unlock(unlock::Args),
    /// List or prune cached providers and templates
    Cache(cache::Args),
    /// List or install Terraform and OpenTofu
    #[command(subcommand)]
    Engine(engine::Action),
    /// Check that this machine can run builds
    Doctor(doctor::Args),
    /// Exit 0 if a daemon is serving
    Health(health::Args),
    /// Be a container's first process: run a subcommand, reap, and outlast running applies
    Init(init::Args),
    /// Print a shell's completion script
    Completions { shell: Shell },
    /// Write a man page for each command into a directory
    Man {
        #[arg(value_name = "DIR")]
        dir: PathBuf,
    },
}

/// The whole command line, from which `docs/reference.md` is generated.
#[cfg(feature = "internals")]
pub fn definition() -> clap::Command {
    Command::command()
}

/// Runs the command line of this process and returns its exit code.
pub fn main() -> ExitCode {
    let args: Vec<_> = env::args_os().collect();
    if args
        .get(1)
        .is_some_and(|first| first == process::monitor::ARGUMENT)
    {
        return crate::monitor::run().map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    if args.get(1).is_some_and(|first| first == stand_in::ARGUMENT) {
        let failed = stand_in::run(&args[2..]).inspect_err(|error| eprintln!("{error}"));
        return failed.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS);
    }
    run_command(args)
}

/// Its frame is large, and inlined it would cost every monitor and stand-in as much stack.
#[inline(never)]
fn run_command(args: Vec<OsString>) -> ExitCode {
    // Even a health check may have the daemon's environment, and templates run as the same user.
    if let Err(error) = set_dumpable_behavior(DumpableBehavior::NotDumpable) {
        return Failure::failed(error).report();
    }
    let outcome = match read(build::single_dash::translate(connect::translate(args))) {
        Command::Serve(args) => serve::run(args),
        Command::Connect(args) => connect::run(args),
        Command::Parse(args) => parse::run(args),
        Command::Plan(args) => build::plan::run(&args),
        Command::Apply(args) => build::apply::apply(&args),
        Command::Destroy(args) => build::apply::destroy(&args),
        Command::Output(args) => build::output::run(&args),
        Command::Runs(args) => runs::run(args),
        Command::Sessions(args) => sessions::run(args),
        Command::Recover(args) => recover::run(args),
        Command::Unlock(args) => unlock::run(args),
        Command::Cache(args) => cache::run(args),
        Command::Engine(action) => engine::run(action),
        Command::Doctor(args) => doctor::run(args),
        Command::Health(args) => health::run(args),
        Command::Init(args) => init::run(args).map_err(Failure::from),
        Command::Completions { shell } => completions(shell),
        Command::Man { dir } => man_pages(&dir),
    };
    outcome.map_or_else(Failure::report, |()| ExitCode::SUCCESS)
}

fn completions(shell: Shell) -> Result<(), Failure> {
    // The generator panics if it cannot write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "provisionerd", &mut script);
    render::print(&script)
}

fn man_pages(dir: &Path) -> Result<(), Failure> {
    fs_err::create_dir_all(dir)?;
    Ok(clap_mangen::generate_to(Command::command(), dir)?)
}

/// Exits if the command line is wrong, or asks for help.
fn read(args: Vec<OsString>) -> Command {
    let mut definition = without_empty_variables(Command::command());
    let matches = definition.try_get_matches_from_mut(args);
    let matches = matches.unwrap_or_else(|error| error.exit());
    Command::from_arg_matches(&matches).unwrap_or_else(|error| error.format(&mut definition).exit())
}

/// Compose files, charts and environment files write `NAME=` for a setting that is not made.
fn without_empty_variables(command: clap::Command) -> clap::Command {
    command
        .mut_args(|flag| match flag.get_env().and_then(env::var_os) {
            Some(value) if value.is_empty() => flag.env(None),
            _ => flag,
        })
        .mut_subcommands(without_empty_variables)
}
