//! The directories of one session.

use std::{
    env, io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use uuid::Uuid;

use super::{DataDir, Lock};
use crate::fs::{self, file_name};

/// Providers put sockets in `TMPDIR`, and a socket's path is limited to about 100 bytes.
const LONGEST_TMPDIR: usize = 80;

/// Locked for as long as the session or any of its monitors lives.
///
/// It is removed by [`Self::remove`] and never by a destructor, as it may hold the only state.
#[derive(Debug)]
pub struct SessionDir {
    pub id: String,
    /// The unpacked template, where the engine runs.
    pub template: PathBuf,
    /// Our own files, which a template's `fileset` or `archive_file` must not pick up.
    pub private: PathBuf,
    /// The part of those that the engine writes.
    pub scratch: PathBuf,
    pub tmp: PathBuf,
    pub lock: Lock,
}

impl SessionDir {
    pub fn create(data: &DataDir, id: &str) -> io::Result<Self> {
        let dir = Self::at(data, id, Lock::new_dir(&data.sessions().join(id))?);
        fs::create_private_dir(&dir.template)?;
        fs::create_private_dir(&dir.scratch)?;
        Ok(dir)
    }

    /// The sessions of all daemons that have a directory.
    pub fn ids(data: &DataDir) -> io::Result<Vec<String>> {
        Ok(fs::children(&data.sessions())?
            .iter()
            .map(|path| file_name(path))
            .collect())
    }

    /// The directory of a session, if its daemon and monitors are all gone.
    pub fn take_abandoned(data: &DataDir, id: &str) -> io::Result<Option<Self>> {
        Ok(Lock::exclusive(&data.sessions().join(id))?.map(|lock| Self::at(data, id, lock)))
    }

    pub fn exists(data: &DataDir, id: &str) -> io::Result<bool> {
        data.sessions().join(id).try_exists()
    }

    /// Makes the session's `TMPDIR`, and returns a short enough name for it.
    pub fn create_tmp(&self) -> io::Result<PathBuf> {
        let tmp = self.tmp.clone();
        fs::create_private_dir(&tmp)?;
        let fits = |path: &Path| path.as_os_str().len() <= LONGEST_TMPDIR;
        if fits(&tmp) {
            return Ok(tmp);
        }
        let name = format!("provisionerd-{}", self.id);
        let places = [env::temp_dir(), "/tmp".into(), "/dev/shm".into()];
        for alias in places
            .map(|place| place.join(&name))
            .into_iter()
            .filter(|alias| fits(alias))
        {
            // Noted first, so that a crash cannot leave an alias that nobody knows of.
            fs::remove_all(&self.alias_note())?;
            fs_err::os::unix::fs::symlink(&alias, self.alias_note())?;
            if fs_err::os::unix::fs::symlink(&tmp, &alias).is_ok() {
                return Ok(alias);
            }
        }
        Err(io::Error::other(
            "the data directory's path is too long for a socket, and /tmp is not writable",
        ))
    }

    /// Moves the template, in place of whatever an earlier session has left there.
    pub fn move_template(&mut self, place: PathBuf) -> io::Result<()> {
        if place != self.template {
            fs::remove_all(&place)?;
            fs_err::rename(&self.template, &place)?;
            self.template = place;
        }
        Ok(())
    }

    /// Moves what the engine could write to where nothing looks, to be removed with the rest.
    pub fn set_aside(&self) -> io::Result<()> {
        for dir in [&self.template, &self.scratch] {
            // Moving a folder to another takes the right to write to it.
            let _ = fs_err::set_permissions(dir, PermissionsExt::from_mode(0o700));
            match fs_err::rename(dir, self.private.join(Uuid::new_v4().to_string())) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => fs::remove_all(dir)?,
                _ => {}
            }
        }
        Ok(())
    }

    pub fn remove(&self) -> io::Result<()> {
        if let Ok(alias) = fs_err::read_link(self.alias_note()) {
            let _ = fs_err::remove_file(alias);
        }
        self.folders().into_iter().try_for_each(fs::remove_all)
    }

    /// The private one is last, as it is how leftovers are found.
    pub fn folders(&self) -> [&Path; 3] {
        [&self.tmp, &self.template, &self.private]
    }

    fn at(data: &DataDir, id: &str, lock: Lock) -> Self {
        Self {
            id: id.into(),
            template: data.template_of(id),
            private: data.sessions().join(id),
            scratch: data.sessions().join(id).join("scratch"),
            lock,
            tmp: data.tmp().join(id.rsplit('-').next().unwrap_or(id)),
        }
    }

    fn alias_note(&self) -> PathBuf {
        self.private.join("tmp-alias")
    }
}
