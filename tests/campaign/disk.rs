//! A small file system that can be filled: a tmpfs in a user and mount namespace of its own.

use std::{
    fs::{self, File},
    io::{Read, Write},
    os::unix::fs::{MetadataExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    time::Duration,
};

use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::support::files_under;

pub struct Disk {
    /// Keeps the namespace alive while daemons come and go. It exits when its input closes.
    holder: Child,
    /// The mount point, as it is reached from outside the namespace.
    pub outside: PathBuf,
}

impl Disk {
    pub fn mount(at: &Path) -> Self {
        const SCRIPT: &str = r#"mount -t tmpfs -o size=512m none "$0" && echo && exec cat"#;
        fs::create_dir_all(at).unwrap();
        let mut holder = Command::new("unshare")
            .args(["-Urm", "sh", "-c", SCRIPT])
            .arg(at)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("the campaign needs util-linux");
        let mounted = holder.stdout.take().unwrap().read_exact(&mut [0]);
        mounted.expect("the campaign needs user namespaces");
        Self {
            outside: format!("/proc/{}/root{}", holder.id(), at.display()).into(),
            holder,
        }
    }

    /// The words that run a command inside the namespace.
    pub fn entrance(&self) -> [String; 5] {
        let target = format!("--target={}", self.holder.id());
        ["nsenter", &target, "-U", "-m", "--preserve-credentials"].map(String::from)
    }

    /// Takes all the room but `spare` bytes.
    pub fn fill(&self, spare: u64) {
        let mut options = File::options();
        let mut ballast = options
            .create(true)
            .append(true)
            .open(self.ballast())
            .unwrap();
        let length = |file: &File| file.metadata().unwrap().len();
        let room = statvfs(&self.outside).unwrap();
        let most = room.f_bavail * room.f_frsize * 99 / 100;
        // A build may take some of the room first, and then the writes have more to do.
        let _ = fallocate(&ballast, FallocateFlags::empty(), length(&ballast), most);
        while ballast.write_all(&[0; 1 << 16]).is_ok() {}
        ballast
            .set_len(length(&ballast).saturating_sub(spare))
            .unwrap();
    }

    pub fn make_room(&self) {
        let _ = fs::remove_file(self.ballast());
    }

    /// Makes room if the disk has been full for this long.
    pub fn make_room_after(&self, time: Duration) {
        let filled = self.ballast().metadata().and_then(|it| it.modified());
        if filled.is_ok_and(|at| at.elapsed().unwrap_or_default() > time) {
            self.make_room();
        }
    }

    pub fn wipe(&self) {
        for entry in fs::read_dir(&self.outside).unwrap() {
            provisionerd::internals::fs::remove_all(&entry.unwrap().path()).unwrap();
        }
    }

    /// Cuts a file of the cache or of a run short, or ends it in zeros, as a power cut may.
    /// Returns whether there was one.
    pub fn damage(&self, dice: u32) -> bool {
        let dice = dice as usize;
        let mut files = files_under(&self.outside.join(["cache", "cache", "runs"][dice % 3]));
        files.sort();
        let damage = |path: &PathBuf| {
            let mut content = fs::read(path)?;
            let length = content.len();
            content.truncate(length / 2);
            if dice.is_multiple_of(2) {
                content.resize(length, 0);
            }
            fs::set_permissions(
                path,
                PermissionsExt::from_mode(path.metadata()?.mode() | 0o200),
            )?;
            fs::write(path, content)
        };
        let victim = (dice / 6).checked_rem(files.len());
        victim.is_some_and(|victim| damage(&files[victim]).is_ok())
    }

    fn ballast(&self) -> PathBuf {
        self.outside.join("ballast")
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        // Waiting closes its input.
        let _ = self.holder.wait();
    }
}
