//! File operations that stay private, survive a crash, and name the path when they fail.

use std::{
    fs::{DirBuilder, Permissions},
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
};

use fs_err::{File, OpenOptions, os::unix::fs::OpenOptionsExt};
use rustix::{
    fs::{Mode, OFlags},
    io::Errno,
};

/// The crate's own conversion names the path, but leaves out the cause.
pub fn walk_error(error: walkdir::Error) -> io::Error {
    match (error.path(), error.io_error()) {
        (path, Some(cause)) => {
            let path = path.unwrap_or("a directory".as_ref()).display();
            io::Error::new(cause.kind(), format!("failed to read `{path}`: {cause}"))
        }
        (_, None) => error.into(),
    }
}

/// Creates a directory and its missing parents with mode 0700.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(path)
        .map_err(|error| failed("create directory", path, error))
}

/// Options for writing a file that is created with mode 0600 if it is missing.
pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.create(true).write(true).mode(0o600);
    options
}

/// Writes a file with mode 0600, in place of whatever had that name, a link included.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    remove_all(path)?;
    private_file().open(path)?.write_all(content)
}

/// Differs after a file is written, renamed over, or reached through another link.
pub type Stamp = Option<(u64, u64, i64, i64)>;

/// `None` for what is no regular file: a pipe, as from `<(...)`, has nothing more to give.
pub fn stamp(path: &Path) -> Stamp {
    let file = path.metadata().ok().filter(|file| file.is_file())?;
    Some((file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

/// Replaces a file, which may be read-only or a link, so that it is whole even after an error.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_after(path, content, |_| Ok(()))
}

/// Replaces a file so that after a crash it holds either the old or the new content.
pub fn write_durably(path: &Path, content: &[u8]) -> io::Result<()> {
    replace_after(path, content, std::fs::File::sync_data)?;
    sync_dir(parent(path))
}

fn replace_after(
    path: &Path,
    content: &[u8],
    finish: fn(&std::fs::File) -> io::Result<()>,
) -> io::Result<()> {
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(parent(path))?;
        file.as_file_mut().write_all(content)?;
        finish(file.as_file())?;
        Ok(file.persist(path).map(drop)?)
    };
    write().map_err(|error| failed("write", path, error))
}

/// Makes the directory's list of names durable.
pub fn sync_dir(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Sets the modification time to now.
pub fn touch(path: &Path) -> io::Result<()> {
    File::open(path)?
        .file()
        .set_modified(std::time::SystemTime::now())
}

/// Reads a file that need not exist.
pub fn read_optional(path: &Path) -> io::Result<Option<Vec<u8>>> {
    match fs_err::read(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Reads a file in a folder that somebody else may be changing. A pipe or device counts as missing,
/// as does what lies outside `top` once every link is resolved.
pub fn read_within(top: &Path, path: &Path) -> io::Result<Option<Vec<u8>>> {
    let read = || {
        // This opens nothing yet, so neither a pipe nor a device can make it wait.
        let found = match rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()) {
            Err(Errno::NOENT) => return Ok(None),
            other => other?,
        };
        let same = PathBuf::from(format!("/proc/self/fd/{}", found.as_raw_fd()));
        let is_fit = same.read_link()?.starts_with(top.canonicalize()?) && !is_special(&same)?;
        is_fit.then(|| std::fs::read(same)).transpose()
    };
    read().map_err(|error| failed("read", path, error))
}

fn is_special(path: &Path) -> io::Result<bool> {
    path.metadata().map(|it| !it.is_file() && !it.is_dir())
}

/// The paths in a directory, sorted. A missing directory has none.
pub fn children(path: &Path) -> io::Result<Vec<PathBuf>> {
    let entries = match fs_err::read_dir(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(Vec::new()),
        other => other?,
    };
    let mut paths = entries
        .map(|entry| Ok(entry?.path()))
        .collect::<io::Result<Vec<_>>>()?;
    paths.sort();
    Ok(paths)
}

/// Removes a file, link or tree, read-only directories included. A missing one is no error.
pub fn remove_all(path: &Path) -> io::Result<()> {
    let remove = || {
        if fs_err::symlink_metadata(path)?.is_dir() {
            fs_err::remove_dir_all(path)
        } else {
            fs_err::remove_file(path)
        }
    };
    match remove() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            make_writable(path)?;
            remove()
        }
        other => other,
    }
}

fn make_writable(path: &Path) -> io::Result<()> {
    if fs_err::symlink_metadata(path)?.is_dir() {
        fs_err::set_permissions(path, Permissions::from_mode(0o700))?;
        for child in children(path)? {
            make_writable(&child)?;
        }
    }
    Ok(())
}

/// A name for a unix socket that fits `sockaddr_un` however long the socket's real path is.
///
/// It is valid in this process only, for as long as this value lives, so pass it by reference.
#[derive(Debug)]
pub struct SocketPath {
    short: PathBuf,
    _directory: File,
}

impl SocketPath {
    pub fn new(socket: &Path) -> io::Result<Self> {
        // Like the socket's own path, this needs no right to list the folder.
        let mut only_found = OpenOptions::new();
        let only_found = only_found.read(true).custom_flags(libc::O_PATH);
        let directory = only_found.open(parent(socket))?;
        let mut short = PathBuf::from(format!("/proc/self/fd/{}", directory.as_raw_fd()));
        short.extend(socket.file_name());
        Ok(Self {
            short,
            _directory: directory,
        })
    }
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.short
    }
}

/// The last part of a path, as text.
pub fn file_name(path: &Path) -> String {
    path.file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn parent(path: &Path) -> &Path {
    path.parent()
        .filter(|parent| !parent.as_os_str().is_empty())
        .unwrap_or(Path::new("."))
}

fn failed(action: &str, path: &Path, error: io::Error) -> io::Error {
    let message = format!("failed to {action} `{}`: {error}", path.display());
    io::Error::new(error.kind(), message)
}
