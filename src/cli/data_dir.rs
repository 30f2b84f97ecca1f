//! Which data directory a command means, and where that directory's daemon listens.
//!
//! An operator's shell has none of the variables that systemd gives the service, so the places of
//! the units in `deploy/` are known here.

use std::{
    env, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use fs_err::PathExt;

use super::{failure::Failure, render};
use crate::{address::Address, daemon};

const SERVICE_DIRECTORY: &str = "/var/lib/provisionerd";
const SERVICE_SOCKETS: [&str; 2] = [
    "/run/provisionerd/provisionerd.sock",
    "/run/provisionerd-coder/admin.sock",
];

#[derive(Debug, clap::Args)]
pub struct DataDirFlag {
    /// Where work directories, caches and recovery records live [default: systemd's state
    /// directory, else /var/lib/provisionerd for its owner, else provisionerd in $XDG_STATE_HOME or
    /// ~/.local/state]
    #[arg(long, env = "PROVISIONERD_DATA_DIR", value_name = "DIR")]
    pub data_dir: Option<PathBuf>,
}

impl DataDirFlag {
    /// The directory, as an absolute path.
    pub fn path(&self) -> Result<PathBuf, String> {
        let ours = service_is_ours() == Some(true);
        let chosen = (self.named())
            .or_else(|| ours.then(|| SERVICE_DIRECTORY.into()))
            .or_else(|| Some(PathBuf::from(absolute("XDG_STATE_HOME")?).join("provisionerd")))
            .or_else(|| Some(env::home_dir()?.join(".local/state/provisionerd")))
            .ok_or("--data-dir is needed, as this user has no home directory")?;
        usable("--data-dir", &chosen)
    }

    /// Why [`Self::path`] is probably not the directory that an operator has in mind.
    pub fn doubt(&self) -> Option<String> {
        (self.named().is_none() && service_is_ours() == Some(false)).then(|| {
            format!("the service's data directory, {SERVICE_DIRECTORY}, belongs to another user")
        })
    }

    /// The directory for a command that looks after a daemon's files. It does not guess.
    pub fn for_upkeep(&self) -> Result<PathBuf, Failure> {
        match self.doubt() {
            Some(doubt) => Err(Failure::usage(doubt).hint(AS_THE_SERVICE)),
            None => self.path().map_err(Failure::usage),
        }
    }

    /// The same, if a daemon has used it. An empty list from a wrong one would pass for an answer.
    pub fn in_use(&self) -> Result<PathBuf, Failure> {
        let path = self.for_upkeep()?;
        if !(path.join("recovery").fs_err_try_exists()).map_err(Failure::usage)? {
            let problem = format!("`{}` is not a data directory", path.display());
            return Err(Failure::usage(problem).hint("name the daemon's with --data-dir"));
        }
        Ok(path)
    }

    /// Where `serve` would listen, or the service's socket if only that is there.
    pub fn daemon_address(&self) -> Result<Address, Failure> {
        let own = self.path().map(|path| daemon::default_address(&path));
        let absent = !matches!(&own, Ok(Address::Unix(socket)) if socket.exists());
        let mut services = SERVICE_SOCKETS.into_iter().map(PathBuf::from);
        match services.find(|socket| socket.exists()) {
            Some(socket) if absent && self.named().is_none() => {
                let address = Address::Unix(socket);
                render::note(&format!("Calling the service at {address}"));
                Ok(address)
            }
            _ => own.map_err(Failure::usage),
        }
    }

    fn named(&self) -> Option<PathBuf> {
        // systemd joins several directories with colons.
        let systemds = || Some(absolute("STATE_DIRECTORY")?.split(':').next()?.into());
        self.data_dir.clone().or_else(systemds)
    }
}

pub const AS_THE_SERVICE: &str =
    "run this with `sudo -u provisionerd`, or name another directory with --data-dir";

/// `None` on a machine without the service.
fn service_is_ours() -> Option<bool> {
    let directory = Path::new(SERVICE_DIRECTORY).metadata().ok()?;
    Some(directory.uid() == rustix::process::geteuid().as_raw())
}

fn absolute(variable: &str) -> Option<String> {
    env::var(variable).ok().filter(|path| path.starts_with('/'))
}

/// The directory itself, or the one in which its missing part would be created.
pub fn nearest_existing(path: &Path) -> &Path {
    let mut ancestors = path.ancestors();
    (ancestors.find(|it| it.symlink_metadata().is_ok())).unwrap_or(path)
}

/// The absolute path of a directory, if nothing else is in its place.
fn usable(flag: &str, dir: &Path) -> Result<PathBuf, String> {
    let path = std::path::absolute(dir).map_err(|error| format!("{flag}: {error}"))?;
    let text = (path.to_str()).ok_or_else(|| format!("{flag}: {} is not UTF-8", path.display()))?;
    // A CR from an environment file would name another, empty directory.
    if text.contains(char::is_control) {
        return Err(format!("{flag}: {text:?} has a control character"));
    }
    match nearest_existing(&path) {
        file if !file.is_dir() => Err(format!("{flag}: {} is not a directory", file.display())),
        _ => Ok(path),
    }
}

/// The absolute path of a directory that this user can create or write to. It leaves no trace.
pub fn writable(flag: &str, dir: &Path) -> Result<PathBuf, String> {
    use io::ErrorKind::{NotFound, PermissionDenied, ReadOnlyFilesystem};

    let path = usable(flag, dir)?;
    let existing = nearest_existing(&path);
    let reason = match tempfile::tempfile_in(existing).map_err(|error| error.kind()) {
        Err(PermissionDenied) => "this user may not write to",
        Err(ReadOnlyFilesystem) => "the file system is read-only at",
        Err(NotFound) => "nothing can be created in",
        // A daemon must start on a full disk, to hand out the state that is there.
        _ => return Ok(path),
    };
    let (path, existing) = (path.display(), existing.display());
    Err(format!("{flag}: cannot use {path}: {reason} {existing}"))
}
