//! The parts of a machine that every build needs, and how to leave secrets out of them.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::fs::{Access, access};
use walkdir::WalkDir;

use crate::fs;

/// Programs, libraries and their settings.
pub const SYSTEM: [&str; 12] = [
    "/bin",
    "/etc",
    "/etc/resolv.conf",
    "/lib",
    "/lib32",
    "/lib64",
    "/nix/store",
    "/opt",
    "/run/systemd/resolve",
    "/sbin",
    "/snap",
    "/usr",
];

/// What the kernel says of the machine. The processes in `/proc` are left out, since their command
/// lines hold other builds' paths and secrets.
pub const KERNEL: [&str; 11] = [
    "/dev/random",
    "/dev/urandom",
    "/proc/cpuinfo",
    "/proc/filesystems",
    "/proc/loadavg",
    "/proc/meminfo",
    "/proc/stat",
    "/proc/sys",
    "/proc/uptime",
    "/proc/version",
    "/sys",
];

pub const SINKS: [&str; 3] = ["/dev/full", "/dev/null", "/dev/zero"];

/// What this user can read in `/etc` and others cannot, as root can `/etc/shadow`.
pub fn private_settings() -> Vec<PathBuf> {
    let (mut found, mut entries) = (Vec::new(), WalkDir::new("/etc").into_iter());
    while let Some(entry) = entries.next() {
        let Ok(entry) = entry else { continue };
        if (entry.path().symlink_metadata()).is_ok_and(|it| it.mode() & 0o004 == 0) {
            if entry.file_type().is_dir() {
                entries.skip_current_dir();
            }
            found.push(entry.into_path());
        }
    }
    found.retain(|path| access(path, Access::READ_OK).is_ok());
    found
}

/// The real paths of those that exist.
pub fn real<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Vec<PathBuf> {
    let resolve = |path: P| path.as_ref().canonicalize().ok();
    paths.into_iter().filter_map(resolve).collect()
}

/// All of `places` but the secrets in them. Landlock can only allow, so a folder that has a secret
/// in it is replaced by its other contents. Both lists are of real paths.
pub fn without(places: Vec<PathBuf>, secrets: &[PathBuf]) -> io::Result<Vec<PathBuf>> {
    let (mut open, mut unvisited) = (Vec::new(), places);
    while let Some(place) = unvisited.pop() {
        if secrets.iter().any(|secret| is_or_copies(&place, secret)) {
            continue;
        }
        if secrets.iter().any(|secret| secret.starts_with(&place)) {
            let children = fs::children(&place)?.into_iter();
            unvisited.extend(children.filter(|child| !child.is_symlink()));
        } else {
            open.push(place);
        }
    }
    Ok(open)
}

/// A rule holds for a file under any name, so `token.new` must be closed before it becomes `token`.
fn is_or_copies(place: &Path, secret: &Path) -> bool {
    if place.parent() != secret.parent() {
        return false;
    }
    let (name, original) = (fs::file_name(place), fs::file_name(secret));
    let rest = name.trim_start_matches('.').strip_prefix(&original);
    name == original || (rest.is_some_and(|it| it.starts_with(['.', '~'])) && place.is_file())
}
