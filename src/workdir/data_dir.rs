//! Where each thing lies in the data directory.

use std::{
    io,
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
};

use crate::fs;

const WORKSPACE: &str = "Workspace";

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct DataDir(PathBuf);

impl DataDir {
    /// Creates what is missing.
    pub fn open(path: &Path) -> io::Result<Self> {
        let owner = path.join("recovery").metadata().map_or(0, |dir| dir.uid());
        if owner != 0 && rustix::process::geteuid().is_root() {
            return Err(io::Error::other(format!(
                "`{}` is in use by user {owner}, who could not read what root writes there; run this with `sudo -u '#{owner}'`",
                path.display()
            )));
        }
        fs::create_private_dir(path)?;
        let data = Self(fs_err::canonicalize(path)?);
        let shared = fs_err::metadata(path)?.permissions().mode() & 0o1000 != 0;
        if !shared {
            // A mounted volume may belong to someone else. What is inside is private either way.
            let _ = fs_err::set_permissions(path, PermissionsExt::from_mode(0o700));
        }
        let parts = [
            data.pprof_folder(),
            data.sessions(),
            data.locks(),
            data.arrivals(),
            data.recovery(),
            data.runs(),
        ];
        parts
            .iter()
            .try_for_each(|part| fs::create_private_dir(part))?;
        fs::sync_dir(&data.0.join("recovery"))?;
        fs::sync_dir(&data.0)?;
        Ok(data)
    }

    pub fn cache(&self) -> PathBuf {
        self.0.join("cache")
    }

    pub fn engines(&self) -> PathBuf {
        self.0.join("engines")
    }

    /// Where the `coder/coder` provider serves its stacks: `../.coder/pprof` from any template.
    pub fn pprof_socket(&self) -> PathBuf {
        self.pprof_folder().join("pprof")
    }

    pub fn pprof_folder(&self) -> PathBuf {
        self.work().join(".coder")
    }

    /// Where a session's template is unpacked. It stays there unless the session names a workspace.
    pub fn template_of(&self, session_id: &str) -> PathBuf {
        self.work().join(format!("Session{session_id}"))
    }

    /// Where every build of a workspace runs. It belongs to whoever holds that workspace's lock.
    pub fn workspace_dir(&self, key: &str) -> PathBuf {
        self.work().join(format!("{WORKSPACE}{key}"))
    }

    /// The session's or workspace's directory in which a path of `work` lies.
    pub fn template_around(&self, path: &Path) -> PathBuf {
        let depth = self.work().components().count() + 1;
        path.components().take(depth).collect()
    }

    /// The keys of the workspaces that have such a directory.
    pub fn workspaces_at_work(&self) -> io::Result<Vec<String>> {
        let key = |dir: &PathBuf| Some(fs::file_name(dir).strip_prefix(WORKSPACE)?.to_owned());
        Ok(fs::children(&self.work())?.iter().filter_map(key).collect())
    }

    /// What a failure's text ends in if [`Self::is_full`].
    pub const FULL: &str = "; the disk is full";

    /// Whether there is too little room for even a small build.
    pub fn is_full(&self) -> bool {
        rustix::fs::statvfs(&self.0).is_ok_and(|disk| {
            disk.f_bavail.saturating_mul(disk.f_frsize) < 1 << 20
                || (disk.f_files > 0 && disk.f_favail < 4)
        })
    }

    pub fn locks(&self) -> PathBuf {
        self.0.join("run/v1/locks")
    }

    pub fn work(&self) -> PathBuf {
        self.0.join("work")
    }

    pub(super) fn tmp(&self) -> PathBuf {
        self.0.join("tmp")
    }

    pub(super) fn sessions(&self) -> PathBuf {
        self.0.join("run/v1/sessions")
    }

    pub fn arrivals(&self) -> PathBuf {
        self.0.join("run/v1/arrivals")
    }

    pub fn runs(&self) -> PathBuf {
        self.0.join("runs/v1")
    }

    pub fn replicas(&self) -> PathBuf {
        self.0.join("run/v1/replicas")
    }

    pub fn fleet_records(&self) -> PathBuf {
        self.0.join("recovery/fleet-v1")
    }

    pub fn recovery(&self) -> PathBuf {
        self.0.join("recovery/v2")
    }

    pub fn recovery_v1(&self) -> PathBuf {
        self.0.join("recovery/v1")
    }
}
