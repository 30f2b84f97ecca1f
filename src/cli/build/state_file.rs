//! The state file of a build: found, claimed against other runs, read and replaced.

use std::{
    collections::HashMap,
    ffi::OsString,
    fmt::Display,
    fs::TryLockError,
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::de::IgnoredAny;

use crate::{
    cli::{failure::Failure, render},
    fs,
    text::Decoded,
};

#[derive(Debug)]
pub struct StateFile(PathBuf);

impl StateFile {
    /// A file that the user has named, in a directory that exists.
    pub fn named(given: &Path) -> Result<Self, Failure> {
        let file = Self::locate(given)?;
        fs_err::metadata(file.0.parent().unwrap_or(&file.0)).map_err(inaccessible)?;
        Ok(file)
    }

    /// A file whose directory is made when it is claimed.
    pub fn locate(given: &Path) -> Result<Self, Failure> {
        let unusable = |error| Self(given.into()).unusable(format!("is unusable: {error}"));
        let file = Self(resolve(given).map_err(unusable)?);
        if file.0.exists() && !file.0.is_file() {
            return Err(file.unusable("is not a regular file"));
        }
        Ok(file)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// `None` if there is no file. An empty one stands for no state.
    pub fn read(&self) -> Result<Option<Vec<u8>>, Failure> {
        let Some(content) = fs::read_optional(&self.0).map_err(inaccessible)? else {
            return Ok(None);
        };
        // Unlike other text, a state must not have a character replaced.
        let decoded = Decoded::new(&content);
        if decoded.lossy {
            return Err(self.unusable("is not UTF-8; save it in that encoding"));
        }
        let state = decoded.text;
        if state.trim_ascii().is_empty() {
            return Ok(Some(Vec::new()));
        }
        match serde_json::from_str::<HashMap<String, IgnoredAny>>(&state) {
            Ok(_) => Ok(Some(state.into_owned().into_bytes())),
            Err(error) => {
                let line = error.line();
                Err(self.unusable(format!("is not a JSON object: see line {line}")))
            }
        }
    }

    /// Waits for other runs on this file, and makes sure that it can be replaced.
    pub fn claim(&self) -> Result<Claim, Failure> {
        let claim = Claim::wait_for(&self.0).and_then(|claim| {
            // Only the real thing finds every obstacle, such as a full disk or a mounted file.
            match fs::read_optional(&self.0)? {
                Some(content) => fs::write_durably(&self.0, &content)?,
                None => io::Write::write_all(&mut &claim.lock, b"\n")?,
            }
            Ok(claim)
        });
        claim.map_err(|error| self.unusable(format!("cannot be written: {error}")))
    }

    fn unusable(&self, problem: impl Display) -> Failure {
        Failure::usage(format!("the state file `{}` {problem}", self.0.display()))
    }
}

/// Resolves links, so that a file has one name, and a link to it is not replaced by a copy. The
/// file need not exist.
pub fn resolve(given: &Path) -> io::Result<PathBuf> {
    let absolute = std::path::absolute(given)?;
    let place = absolute.parent().zip(absolute.file_name());
    match (absolute.canonicalize(), place) {
        (Err(error), Some((dir, name))) if error.kind() == io::ErrorKind::NotFound => {
            match absolute.read_link() {
                Ok(target) => resolve(&dir.join(target)),
                Err(_) => Ok(resolve(dir)?.join(name)),
            }
        }
        (real, _) => real,
    }
}

fn inaccessible(error: io::Error) -> Failure {
    Failure::usage(format!("cannot use the state file: {error}"))
}

/// The sole right to write a state file. The lock is on a file beside it, as it gets replaced.
#[derive(Debug)]
pub struct Claim {
    state: PathBuf,
    lock: fs_err::File,
}

impl Claim {
    fn wait_for(state: &Path) -> io::Result<Self> {
        let mut name = OsString::from(".");
        name.extend([
            state.file_name().unwrap_or_default(),
            ".provisionerd-lock".as_ref(),
        ]);
        let path = state.with_file_name(name);
        fs::create_private_dir(path.parent().unwrap_or(&path))?;
        let mut announced = false;
        loop {
            let lock = fs::private_file().open(&path)?;
            if matches!(lock.file().try_lock(), Err(TryLockError::WouldBlock)) && !announced {
                announced = true;
                render::note(&format!(
                    "Waiting for another run that uses {}",
                    state.display()
                ));
            }
            // Nothing has begun and no signal is caught yet, so Ctrl-C ends this wait.
            lock.file().lock()?;
            // The last holder removes the file, and a lock on a removed file excludes nobody.
            let held = lock.metadata()?.ino();
            if path.metadata().is_ok_and(|named| named.ino() == held) {
                let state = state.to_owned();
                return Ok(Self { state, lock });
            }
        }
    }

    /// Stores a result durably, and says whether it did. No state never replaces some.
    pub fn save(&self, state: &[u8], succeeded: bool) -> io::Result<bool> {
        // A template with a backend returns no state, and leaves an empty file.
        let has_state = self.state.metadata().is_ok_and(|file| file.len() > 0);
        if state.is_empty() && (has_state || !succeeded) {
            return Ok(false);
        }
        fs::write_durably(&self.state, state)?;
        Ok(true)
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        // One that stays behind does no harm.
        let _ = fs_err::remove_file(self.lock.path());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_state_never_replaces_some() {
        let dir = tempfile::tempdir().unwrap();
        let file = StateFile::locate(&dir.path().join("state")).unwrap();
        let claim = file.claim().unwrap();
        assert!(!claim.save(b"", false).unwrap());
        assert_eq!(file.read().unwrap(), None);
        assert!(claim.save(b"{}", false).unwrap());
        assert!(!claim.save(b"", true).unwrap());
        assert_eq!(file.read().unwrap().unwrap(), b"{}");
        drop(claim);
        assert_eq!(
            fs::children(dir.path()).unwrap(),
            [dir.path().join("state")]
        );
    }

    #[test]
    fn a_link_leads_to_the_file_even_before_it_exists() {
        let dir = tempfile::tempdir().unwrap();
        let locate = |name| StateFile::named(&dir.path().join(name)).map(|file| file.0);
        std::os::unix::fs::symlink("real", dir.path().join("link")).unwrap();
        std::os::unix::fs::symlink("loop", dir.path().join("loop")).unwrap();
        assert_eq!(locate("link").unwrap(), locate("real").unwrap());
        assert!(locate("loop").is_err() && locate(".").is_err() && locate("no/dir").is_err());
    }
}
