//! Locks on files and directories, between threads and processes alike. None of them blocks.

use std::{
    fs::TryLockError,
    io::{self, Write},
    os::{
        fd::{AsFd, BorrowedFd},
        unix::fs::MetadataExt,
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use fs_err::File;

use crate::fs;

/// A lock on something that exists. It holds until every copy of its descriptor is closed.
#[derive(Debug)]
pub struct Lock(File);

impl Lock {
    /// `None` if somebody holds a lock on it, or it does not exist.
    pub fn exclusive(path: &Path) -> io::Result<Option<Self>> {
        Self::attempt(path, std::fs::File::try_lock)
    }

    /// `None` if somebody holds it exclusively, or it does not exist.
    pub fn shared(path: &Path) -> io::Result<Option<Self>> {
        Self::attempt(path, std::fs::File::try_lock_shared)
    }

    /// Whether somebody holds it exclusively.
    pub fn is_held(path: &Path) -> io::Result<bool> {
        Ok(Self::shared(path)?.is_none() && path.try_exists()?)
    }

    /// Removes each thing in a directory that nobody holds.
    pub fn remove_unheld(dir: &Path) -> io::Result<()> {
        for path in fs::children(dir)? {
            if let Some(_unheld) = Self::exclusive(&path)? {
                fs::remove_all(&path)?;
            }
        }
        Ok(())
    }

    /// Creates a directory under a name that nobody else uses, and locks it.
    pub fn new_dir(path: &Path) -> io::Result<Self> {
        loop {
            fs::create_private_dir(path)?;
            // Until it is locked, a clean-up can take it for a leftover and remove it.
            if let Some(lock) = Self::exclusive(path)? {
                return Ok(lock);
            }
            std::thread::yield_now();
        }
    }

    /// Sets the modification time to now.
    pub fn touch(&self) -> io::Result<()> {
        self.0.file().set_modified(SystemTime::now())
    }

    /// Whether the path still names what is locked.
    pub fn is_on(&self, path: &Path) -> io::Result<bool> {
        let inode = self.0.metadata()?.ino();
        Ok(path.metadata().is_ok_and(|named| named.ino() == inode))
    }

    fn attempt(
        path: &Path,
        lock: fn(&std::fs::File) -> Result<(), TryLockError>,
    ) -> io::Result<Option<Self>> {
        let file = match File::open(path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            other => other?,
        };
        match lock(file.file()) {
            Err(TryLockError::WouldBlock) => return Ok(None),
            other => other?,
        }
        // The previous holder may have removed or replaced it between the open and the lock.
        let lock = Self(file);
        Ok(lock.is_on(path)?.then_some(lock))
    }
}

impl AsFd for Lock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// An exclusive lock on a name. Its file exists only while it is held, and can say by whom.
#[derive(Debug)]
pub struct NamedLock {
    lock: Lock,
    // Declared last, so that it runs once the lock is closed.
    file: RemovedWhenFree,
}

impl NamedLock {
    const POLL: Duration = Duration::from_millis(20);

    pub fn try_acquire(path: &Path) -> io::Result<Option<Self>> {
        // `run/` holds nothing that lasts, so someone may have cleared it away.
        path.parent().map_or(Ok(()), fs::create_private_dir)?;
        fs::private_file().open(path)?;
        Ok(Lock::exclusive(path)?.map(|lock| Self {
            lock,
            file: RemovedWhenFree(path.into()),
        }))
    }

    /// For a name that nobody else uses. Others lock it for a moment to see whether it is held.
    pub fn acquire_new(path: &Path) -> io::Result<Self> {
        for _ in 0..10_000 {
            if let Some(lock) = Self::try_acquire(path)? {
                return Ok(lock);
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        let problem = format!("`{}` stays locked", path.display());
        Err(io::Error::other(problem))
    }

    /// Waits by polling, so that dropping the future ends the wait.
    pub async fn acquire(path: &Path) -> io::Result<Self> {
        loop {
            match Self::try_acquire(path)? {
                Some(lock) => return Ok(lock),
                None => tokio::time::sleep(Self::POLL).await,
            }
        }
    }

    /// Leaves a note for those who find the lock taken.
    pub fn sign(&self, note: &str) -> io::Result<()> {
        fs::private_file()
            .truncate(true)
            .open(&self.file.0)?
            .write_all(note.as_bytes())
    }

    /// The holder's note.
    pub fn note(path: &Path) -> Option<String> {
        fs_err::read_to_string(path)
            .ok()
            .filter(|note| !note.is_empty())
    }

    /// Removes the files of locks whose holders died.
    pub fn tidy(directory: &Path) -> io::Result<()> {
        fs::children(directory)?
            .into_iter()
            .for_each(|path| drop(RemovedWhenFree(path)));
        Ok(())
    }
}

impl AsFd for NamedLock {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.lock.as_fd()
    }
}

/// A monitor may share the lock and hold it for longer, and then the file has to stay.
#[derive(Debug)]
struct RemovedWhenFree(PathBuf);

impl Drop for RemovedWhenFree {
    fn drop(&mut self) {
        if let Ok(Some(_free)) = Lock::exclusive(&self.0) {
            let _ = fs_err::remove_file(&self.0);
        }
    }
}
