//! The program that the engine starts in a provider's place.
//!
//! It is a script of one line whose interpreter is this binary. It does what the host tells it, and
//! lives as long as the provider instance. If no host takes it on, as under a nested engine, it
//! becomes the real provider.

use std::{
    env,
    ffi::OsString,
    io::{self, BufRead, BufReader, Write},
    os::unix::{net::UnixStream, process::CommandExt},
    path::{Path, PathBuf},
    process::Command,
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::process::{Handle, MARK_VARIABLE};

/// The first argument that makes this binary a stand-in.
pub const ARGUMENT: &str = "__provider";

/// The names of two links beside the stand-in's package: to this binary, and to the real provider.
pub const INTERPRETER: &str = "interpreter";
pub const PROGRAM: &str = "program";

/// The kernel reads no more of a script's first line.
const LONGEST_LINE: usize = 255;

/// One line of JSON from the host. After an upgrade, a host of one release instructs the stand-in of
/// the next, so these may only be added to.
#[derive(Serialize, Deserialize)]
pub(super) enum Order {
    /// The line that tells the engine where to connect.
    Greet(String),
    /// The pid of the process that now serves this instance.
    Follow(i32),
    Exit,
}

/// The script for a package that the engine finds at this relative path. It is the same on every
/// machine, so a saved plan's hash of it holds anywhere.
pub fn script(package: &Path) -> Option<String> {
    let line = format!("#!{}/../{INTERPRETER} {ARGUMENT}\n", package.display());
    Some(line).filter(|line| line.len() <= LONGEST_LINE)
}

/// Where the host of the command with this mark listens.
pub(super) fn host_socket(tmp: &Path, mark: &str) -> PathBuf {
    let number = mark.trim_end_matches('/').rsplit('/').next();
    tmp.join(format!("host-{}", number.unwrap_or_default()))
}

/// The `main` of a stand-in. The arguments are the script's path and then the engine's.
pub fn run(args: &[OsString]) -> io::Result<()> {
    let (script, args) = args.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    rustix::thread::set_name(c"provisionerd-p")?;
    let script = Path::new(script);
    // Like a provider, it leaves an interrupt to the engine.
    signal_hook::flag::register(signal_hook::consts::SIGINT, Arc::default())?;

    let (mut has_greeted, mut provider) = (false, None);
    for order in call_host(script).into_iter().flatten() {
        match order {
            Order::Greet(greeting) => {
                writeln!(io::stdout(), "{greeting}")?;
                has_greeted = true;
            }
            Order::Follow(pid) => provider = Handle::of_pid(pid).ok(),
            Order::Exit if has_greeted => return Ok(()),
            Order::Exit => break,
        }
    }
    if !has_greeted {
        let program = fs_err::read_link(script.with_file_name("..").join(PROGRAM))?;
        return Err(Command::new(program).args(args).exec());
    }
    // The monitor is gone. The engine would take our end for the provider's, and drop its calls.
    if let Some(provider) = provider {
        provider.ended_within(Duration::MAX);
    }
    Ok(())
}

fn call_host(script: &Path) -> Option<impl Iterator<Item = Order>> {
    let socket = host_socket(&env::temp_dir(), &env::var(MARK_VARIABLE).ok()?);
    let mut host = UnixStream::connect(socket).ok()?;
    host.write_all(format!("{}\n", script.display()).as_bytes())
        .ok()?;
    let lines = BufReader::new(host).lines();
    Some(lines.map_while(|line| serde_json::from_str(&line.ok()?).ok()))
}
